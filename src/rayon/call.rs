//! How a call gets onto one of a pool's threads, and what it can ask for there.

use std::sync::Arc;

use super::jobs::JobKind;
use super::scope::RayonScope;
use super::standby::Standby;
use super::team::RayonTeam;
use super::thread::{Role, WorkerThread};
use crate::runtime::context::{Context, Member, OnDrop};
use crate::runtime::{self, Occasion, Order, Reach, Spinner, Task, Thief};
use crate::schedule::tuning::YIELD_INTERVAL;
use crate::sys::float::Mode;

/// Whose work a thread that yields may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum YieldTo {
    /// What it has queued itself, and the broadcasts to it.
    Local,
    /// Anyone's.
    Pool,
}

/// `task` as a closure that can be erased without a box. It stores the result, and runs at most once.
#[inline]
fn erasable<'a, T, R: Send>(
    task: impl FnOnce(T) -> R + Send + 'a,
    result: &'a mut Option<R>,
) -> impl FnMut(T) + Send + 'a {
    let mut task = Some(task);
    move |argument| *result = task.take().map(|task| task(argument))
}

const RAN: &str = "a call that returns has run its task";

impl RayonTeam {
    /// Calls `body` with the pool that this thread works in, if any.
    #[inline(always)]
    pub fn with_current<R>(body: impl FnOnce(Option<&Self>) -> R) -> R {
        WorkerThread::with_current(|current| body(current.map(|thread| thread.pool)))
    }

    /// This thread's index, if it works in this pool.
    #[inline]
    pub fn current_index(&self) -> Option<usize> {
        self.with_own_thread(|thread| thread.map(WorkerThread::pin_index))
    }

    /// Runs `task` on a thread that has one of this pool's indices: this one, if it has or can get one.
    #[inline]
    pub fn enter<R: Send>(&self, task: impl FnOnce() -> R + Send) -> R {
        if Context::with(|context| self.member_in(&context).is_some()) {
            task()
        } else {
            self.enter_from_elsewhere(task)
        }
    }

    /// Out of line, so that its variables take no room in each frame of a recursion.
    #[inline(never)]
    fn enter_from_elsewhere<R: Send>(&self, task: impl FnOnce() -> R + Send) -> R {
        let mut result = None;
        self.enter_erased(&mut erasable(|()| task(), &mut result));
        result.expect(RAN)
    }

    /// Chooses how the task gets there: inline, on this thread as a worker or a guest, or by a hand-over.
    fn enter_erased(&self, task: &mut (dyn FnMut(()) + Send)) {
        if !self.is_live() {
            return self.run_inline(&mut || task(()));
        }
        WorkerThread::with_current(|current| {
            let mut run = |member: &Member<'_>| self.run_as(member, &mut |_| task(()));
            match (current, self.standby()) {
                (Some(thread), _) if std::ptr::eq(thread.pool, self) => thread.with_member(run),
                (None, Some(standby)) if self.take_guest_place(standby) => {
                    let _leave = OnDrop(|| {
                        standby.leave_place();
                        if self.jobs().is_open() {
                            standby.call();
                        }
                    });
                    WorkerThread::in_last_place(self, Role::Guest, &mut run);
                }
                _ => self.hand_over(task),
            }
        });
    }

    /// Has one of the pool's threads run `task`, and waits. This thread is not one of them.
    fn hand_over(&self, task: &mut (dyn FnMut(()) + Send)) {
        let mut task = Some(task);
        self.scope_erased(Order::NewestFirst, &mut |scope| {
            if let Some(task) = task.take() {
                let call = scope.bind(move |scope| scope.run_job(|_| task(())));
                self.inject(call, JobKind::Call);
            }
        });
    }

    /// A guest must not overtake a job. The standby is often about to leave, so this waits a little for
    /// that: no longer than handing the call over would take.
    #[inline]
    fn take_guest_place(&self, standby: &Standby) -> bool {
        let mut spinner = Spinner::default();
        while !self.jobs().is_open() && !self.jobs().has_broadcast() {
            if standby.try_take_place() {
                return true;
            }
            if !spinner.pause(2 * YIELD_INTERVAL, YIELD_INTERVAL) {
                break;
            }
        }
        false
    }

    /// Opens a job that no one waits for. The result has to be run on one of this pool's threads.
    fn detach(&self, task: impl FnOnce() + Send + 'static) -> impl FnOnce() + Send + 'static {
        self.jobs().open();
        let mode = Mode::current();
        move || {
            WorkerThread::with_working(|thread, _| {
                thread.run_job(Some(mode), || thread.pool.catch(task));
                thread.pool.close();
            });
        }
    }

    /// Queues `task`, and does not wait. Where the pool has no threads, it runs now.
    pub fn spawn(&self, order: Order, task: impl FnOnce() + Send + 'static) {
        if !self.is_live() {
            let mut task = Some(task);
            return self
                .run_inline(&mut || task.take().into_iter().for_each(|task| self.catch(task)));
        }
        let job = self.detach(task);
        self.with_own_thread(|thread| match thread {
            Some(thread) => thread.with_member(|member| member.spawn(self.effective(order), job)),
            None => self.inject(Task::detached(job), JobKind::Spawned),
        });
    }

    /// Like [`spawn`](Self::spawn), for every thread. `task` gets the index and the count.
    pub fn spawn_broadcast(&self, task: impl Fn(usize, usize) + Send + Sync + 'static) {
        let (task, count) = (Arc::new(task), self.count());
        if !self.is_live() {
            return self.run_inline(&mut || {
                (0..count).for_each(|index| self.catch(|| task(index, count)))
            });
        }
        self.inject_broadcast(|index| {
            let task = task.clone();
            Task::detached(self.detach(move || task(index, count)))
        });
    }

    /// The same, but it waits. One of the pool's threads first runs the work that it has queued itself.
    pub fn broadcast(&self, task: impl Fn(usize, usize) + Sync) {
        let task = &task;
        self.in_place_scope(Order::NewestFirst, |scope: &RayonScope<'_>| {
            scope.add_broadcast(move |_, index, count| task(index, count));
            while !scope.is_done() && self.run_one(YieldTo::Local) == Some(true) {}
        });
    }

    /// Calls `body` if this thread works in this pool. The answer is false if the pool is not live.
    fn with_live_member(
        &self,
        body: impl FnOnce(&WorkerThread<'_>, &Member<'_>) -> bool,
    ) -> Option<bool> {
        self.with_own_thread(|thread| {
            let thread = thread?;
            Some(self.is_live() && thread.with_member(|_| WorkerThread::with_working(body)))
        })
    }

    /// Runs one piece of waiting work, and says whether there was any. `None` outside this pool.
    pub fn run_one(&self, reach: YieldTo) -> Option<bool> {
        self.with_live_member(|thread, member| {
            let mut task = Thief::new(member, Reach::Any).take_newest();
            if task.is_none() && thread.run_broadcast(member, Occasion::Interrupting) {
                return true;
            }
            if task.is_none() && reach == YieldTo::Pool {
                task = thread.take_from_others(member);
            }
            let Some(task) = task else {
                return false;
            };
            task.run(member, Occasion::Interrupting);
            true
        })
    }

    /// Whether work that this thread has queued is waiting. `None` outside this pool.
    pub fn has_local_jobs(&self) -> Option<bool> {
        self.with_live_member(|_, member| Thief::new(member, Reach::Any).would_find_own())
    }
}

/// The membership of `context`, if that is of a rayon pool in this process.
#[inline]
fn rayon_member<'a>(context: &Context<'a>) -> Option<&'a Member<'a>> {
    (context.member).filter(|member| member.team.source().is_some() && member.guard().holds())
}

/// Runs both closures in this thread's pool, or else in the `global` one. Each is told whether it was
/// stolen or came from outside the pool.
#[inline]
pub fn join<RA: Send, RB: Send>(
    global: fn() -> &'static RayonTeam,
    a: impl FnOnce(bool) -> RA + Send,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    Context::with(|context| match rayon_member(&context) {
        Some(member) => join_as(member, context, move || a(false), b),
        None => enter_and_join(global, a, b),
    })
}

/// A join on a thread that already works in the pool. Each closure keeps an index only while it runs.
#[inline(always)]
fn join_as<RA, RB: Send>(
    member: &Member<'_>,
    context: Context<'_>,
    a: impl FnOnce() -> RA,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    // A thief runs `b` as a closure of its own.
    WorkerThread::with_unpinned(|thread| {
        let a = move || WorkerThread::unpin_after(thread, a);
        WorkerThread::unpin_after(thread, || runtime::join(member, context, a, b))
    })
}

/// Out of line, so that its variables take no room in each frame of a recursion.
#[inline(never)]
fn enter_and_join<RA: Send, RB: Send>(
    global: fn() -> &'static RayonTeam,
    a: impl FnOnce(bool) -> RA + Send,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    let (mut first, mut second) = (None, None);
    join_erased(
        global,
        &mut erasable(a, &mut first),
        &mut erasable(b, &mut second),
    );
    first.zip(second).expect(RAN)
}

/// A join from anywhere else. It is not generic, so the slow path is compiled once.
fn join_erased(
    global: fn() -> &'static RayonTeam,
    a: &mut (dyn FnMut(bool) + Send),
    b: &mut (dyn FnMut(bool) + Send),
) {
    RayonTeam::with_current(|current| {
        let is_outside = current.is_none();
        current.unwrap_or_else(|| global()).enter_erased(&mut |()| {
            let (a, b) = (|| a(is_outside), |stolen| b(stolen || is_outside));
            Context::with(|context| match rayon_member(&context) {
                Some(member) => join_as(member, context, a, b),
                None => runtime::join_serially(a, b),
            });
        });
    });
}
