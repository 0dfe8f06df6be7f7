//! Any number of tasks, which all end before their scope does.
//!
//! A scope has its own queue. So a task can be added from any thread, and from inside any other call,
//! without coming to lie in a deque above work that does not descend from it.

use std::collections::VecDeque;
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::ptr;

use crate::runtime::context::{Context, Member};
use crate::runtime::frame::{Frame, FrameKind};
use crate::runtime::latch::Latch;
use crate::runtime::panic::{discard, run_task, FirstPanic};
use crate::runtime::wait::{wait_for_visitors, wait_until, Awaited};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{lock, AtomicBool, AtomicUsize, Mutex};

/// Which of the tasks that a thread has added it runs first. Other threads take the oldest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Last in, first out.
    NewestFirst,
    /// First in, first out.
    OldestFirst,
}

type Task<'a> = Box<dyn FnOnce(&TaskScope) + Send + 'a>;

struct Queued {
    task: Task<'static>,
    /// Tells the thread that added it from others.
    thread: usize,
}

#[repr(C)]
pub(crate) struct TaskScope {
    /// Its latch counts the unfinished tasks too. It is not used if there is no `owner`.
    frame: Frame,
    /// Null for a scope that runs on one thread.
    owner: *const Member<'static>,
    /// Where the frame is in the owner's deque. Relaxed: it is set before any task can be added.
    position: AtomicUsize,
    order: Order,
    queue: Mutex<VecDeque<Queued>>,
    /// Whether the queue has any. Relaxed: it is written under the lock, and `Deque::reopen` orders it.
    has_queued: AtomicBool,
    panic: FirstPanic,
}

// SAFETY: the tasks are `Send`. The pointers are to things that outlive the scope, of which other
// threads use only the parts that are made to be shared.
unsafe impl Sync for TaskScope {}
// SAFETY: a scope only ever moves before it is used.
unsafe impl Send for TaskScope {}

/// A static, so that its address tells a scope from other frames.
static KIND: FrameKind = FrameKind {
    has_work: |frame| {
        // SAFETY: the pointer is to a live `TaskScope`.
        let scope = unsafe { &*frame.cast::<TaskScope>() };
        scope.has_queued.load(Relaxed)
    },
    // SAFETY: likewise.
    run: |frame| _ = unsafe { &*frame.cast::<TaskScope>() }.run_queued(false),
};

impl TaskScope {
    /// Runs `body`, and then waits for all the tasks that are added meanwhile. Without a `member`,
    /// which is that of this thread's `context`, it runs them itself. If the body or tasks panic, the
    /// other tasks still run, and then one panic goes on.
    pub(crate) fn run<R>(
        member: Option<&Member<'_>>,
        context: &Context,
        order: Order,
        body: impl FnOnce(&Self) -> R,
    ) -> R {
        let scope = Self {
            frame: member.map_or_else(Frame::unused, |member| member.new_frame(&KIND, context)),
            owner: member.map_or(ptr::null(), |member| ptr::from_ref(member).cast()),
            position: AtomicUsize::new(0),
            order,
            queue: Mutex::default(),
            has_queued: AtomicBool::new(false),
            panic: FirstPanic::default(),
        };
        scope.open();
        let result = scope.catch(|| body(&scope));
        scope.close();
        debug_assert!(
            member.is_none() || scope.frame.latch.is_done(),
            "a visitor outlives its scope"
        );
        match (scope.panic.take(), result) {
            (Ok(()), Some(result)) => result,
            (panic, result) => {
                discard(result);
                resume_unwind(panic.expect_err("a body with no result has panicked"))
            }
        }
    }

    fn owner(&self) -> Option<&Member<'_>> {
        // SAFETY: the member outlives the scope.
        unsafe { self.owner.as_ref() }
    }

    fn open(&self) {
        if let Some(owner) = self.owner() {
            // SAFETY: this is the owner's thread, and `close` follows, whatever the body does.
            let (position, _) = unsafe { owner.place.deque.push(ptr::from_ref(self).cast()) };
            self.position.store(position, Relaxed);
        }
    }

    fn close(&self) {
        // SAFETY: the scope was opened in this mode, which its visitors take too.
        let _mode = unsafe { self.frame.float_mode.enter() };
        let Some(owner) = self.owner() else {
            self.run_queued(true);
            return;
        };
        let context = Context::of_task(owner, ptr::from_ref(self).cast(), self.frame.env);
        // SAFETY: all that it points to outlives the scope.
        let _context = unsafe { context.enter() };
        wait_until(owner, Some(&self.frame), &mut &*self, 0);
        // SAFETY: this is the owner's thread, and the frames of the body and the tasks are gone.
        unsafe { owner.place.deque.pop(self.position.load(Relaxed)) };
        // A visitor may have come just as the last task was taken.
        wait_for_visitors(owner, &self.frame);
    }

    /// Adds a task.
    ///
    /// # Safety
    ///
    /// All that it borrows outlives the call of [`run`](Self::run) that made this scope.
    pub(crate) unsafe fn spawn(&self, task: Task<'_>) {
        let owner = self.owner();
        // In a task's forked child the lock may be held, and no one would run the queue.
        if owner.is_some_and(|owner| !owner.guard.holds()) {
            return task(self);
        }
        let queued = Queued {
            // SAFETY: it runs, or is dropped, before `run` returns.
            task: unsafe { std::mem::transmute::<Task<'_>, Task<'static>>(task) },
            thread: Context::thread_id(),
        };
        // The body or a task is still running, since this thread can borrow the scope.
        self.frame.latch.increment();
        let mut queue = lock(&self.queue);
        queue.push_back(queued);
        if queue.len() > 1 {
            return;
        }
        self.has_queued.store(true, Relaxed);
        drop(queue);
        if let Some(owner) = owner {
            owner.place.deque.reopen(self.position.load(Relaxed));
            owner.shared.notify(&self.frame);
        }
    }

    /// Runs tasks until the queue is empty, and says whether there were any. A visitor starts with the
    /// oldest, which is likely to lead to the most work.
    fn run_queued(&self, is_owner: bool) -> bool {
        let mut has_run = false;
        while let Some(task) = self.take(is_owner || has_run, is_owner) {
            has_run = true;
            self.run_taken(task);
        }
        has_run
    }

    /// Visits `frame` for a thread that yields, which runs only one of a scope's tasks.
    ///
    /// # Safety
    ///
    /// As for the frame's own `run`.
    pub(in crate::runtime) unsafe fn visit_once(frame: *const Frame, member: &Member<'_>) {
        // SAFETY: the frame is alive, and its kind says what it is part of.
        let scope = unsafe {
            if !ptr::eq((*frame).kind, &KIND) {
                return ((*frame).kind.run)(frame);
            }
            &*frame.cast::<Self>()
        };
        if let Some(task) = scope.take(true, ptr::eq(scope.owner.cast(), member)) {
            scope.run_taken(task);
        }
    }

    /// Its latch can count work that is queued elsewhere too.
    pub(in crate::runtime) fn frame(&self) -> &Frame {
        &self.frame
    }

    #[inline]
    fn run_taken(&self, task: Task<'_>) {
        self.catch(|| task(self));
        if self.owner().is_some() {
            // SAFETY: the task was counted, and the owner's parker is the team's.
            unsafe { Latch::decrement(&self.frame.latch, &*self.frame.parker) };
        }
    }

    fn take(&self, may_take_newest: bool, is_owner: bool) -> Option<Task<'static>> {
        if !self.has_queued.load(Relaxed) {
            return None;
        }
        let mut queue = lock(&self.queue);
        let is_own = |newest: &Queued| is_owner || newest.thread == Context::thread_id();
        let newest =
            self.order == Order::NewestFirst && may_take_newest && queue.back().is_some_and(is_own);
        let queued = if newest {
            queue.pop_back()
        } else {
            queue.pop_front()
        };
        if queue.is_empty() {
            self.has_queued.store(false, Relaxed);
        }
        Some(queued?.task)
    }

    fn catch<R>(&self, task: impl FnOnce() -> R) -> Option<R> {
        let result = match self.owner() {
            Some(owner) => run_task(owner.guard, task),
            None => catch_unwind(AssertUnwindSafe(task)),
        };
        result.map_err(|panic| self.panic.set(panic)).ok()
    }
}

impl Awaited for &TaskScope {
    fn is_done(&self) -> bool {
        self.frame.latch.is_done()
    }

    fn help(&mut self, _thorough: bool) -> bool {
        self.run_queued(true)
    }
}
