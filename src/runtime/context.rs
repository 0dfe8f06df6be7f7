//! The one record of what this thread is doing, which decides how the calls that it makes are run.
//!
//! The record is a thread-local, and refers to things on the thread's stack. This module alone turns
//! those references into pointers and back. It sets each only for the length of a closure, and lends
//! each only to a closure, so none can outlive what it refers to.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::Arc;

use super::cap::{Cap, ThreadKey};
use super::deque::Verdict;
use super::frame::{Ancestor, Ancestors, Env, Frame, FrameRef, Header, Owner, Work};
use super::place::Place;
use super::queue::Order;
use super::team::Team;
use crate::error::MAX_THREADS;
use crate::fork::ForkGuard;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{per_thread, Padded, Parker};
use crate::sys::float::Mode;

/// What kind of code a thread is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    /// The program's own, outside any call.
    Outside,
    /// A detached task with nothing beneath it, so that no call waits for this thread.
    Detached,
    /// Any other task whose calls may use other threads.
    Task,
    /// A loop that does not nest, or the pool's own code. A call from there, such as one in a signal
    /// handler or an allocator, runs inline.
    Serial,
}

/// All that the runtime keeps for a thread. It has no destructor, so it works in other thread-locals'
/// destructors too.
struct Record {
    // A `Context`, field by field: copying it whole would stall on its one byte in every join.
    activity: Cell<Activity>,
    member: Cell<*const Member<'static>>,
    ancestors: Cell<*const Ancestor<'static>>,
    env: Cell<*const Env<'static>>,
    /// The floating-point mode that the current task's last join read, if one has.
    float_mode: Cell<Option<Mode>>,
    /// How many `no_pool` guards the thread holds.
    no_pool_guards: Cell<usize>,
    /// The fork guard and the key that [`Member::enter`] has given the thread. No task runs without a
    /// `Member`, so none runs without the guard, whatever becomes of the context meanwhile.
    membership: Cell<Option<(ForkGuard, ThreadKey)>>,
    /// Whatever a `WorkSource` keeps for this thread. The runtime never follows it.
    source_state: Cell<*const ()>,
}

per_thread!(RECORD: Record = Record {
    activity: Cell::new(Activity::Outside),
    member: Cell::new(ptr::null()),
    ancestors: Cell::new(ptr::null()),
    env: Cell::new(&Env::DEFAULT),
    float_mode: Cell::new(None),
    no_pool_guards: Cell::new(0),
    membership: Cell::new(None),
    source_state: Cell::new(ptr::null()),
});

#[inline]
fn record<'a>() -> &'a Record {
    // SAFETY: it lasts as long as the thread, which a reference to its cells cannot leave.
    unsafe { &*RECORD.with(ptr::from_ref) }
}

/// Calls a closure when it is dropped, also by a panic.
pub(crate) struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}

/// This thread's floating-point mode. If it `may_reuse` the last reading in the same task, it does.
#[inline]
pub(super) fn float_mode(may_reuse: bool) -> Mode {
    let last = &record().float_mode;
    last.get().filter(|_| may_reuse).unwrap_or_else(|| {
        let mode = Mode::current();
        last.set(Some(mode));
        mode
    })
}

/// Makes the next join read the mode again.
#[inline]
pub(super) fn forget_float_mode() {
    record().float_mode.set(None);
}

/// How many `no_pool` guards this thread holds.
#[inline]
pub(crate) fn no_pool_guards() -> &'static Cell<usize> {
    &record().no_pool_guards
}

/// The pointer that a `WorkSource` keeps for this thread. It starts as null.
#[inline]
pub(crate) fn source_state() -> &'static Cell<*const ()> {
    &record().source_state
}

/// Whether this process was forked inside the task that the thread is still in.
#[inline]
pub(crate) fn has_forked() -> bool {
    (record().membership.get()).is_some_and(|(guard, _)| !guard.holds())
}

/// What caps and ancestors know this thread by.
#[inline]
pub(crate) fn thread_key() -> ThreadKey {
    let record = record();
    (record.membership.get()).map_or(ThreadKey::of(record), |(_, key)| key)
}

/// Makes this thread's calls run inline for the rest of its life, its destructors included.
pub(crate) fn stay_serial() {
    record().activity.set(Activity::Serial);
}

/// Relaxed: it publishes nothing. Every call reads it, so it has its cache line to itself.
static PROCESS_LIMIT: Padded<AtomicUsize> = Padded(AtomicUsize::new(usize::MAX));

/// The most threads that any call may use, on any pool and from any thread.
#[inline]
pub(crate) fn process_limit() -> usize {
    PROCESS_LIMIT.load(Relaxed)
}

/// `threads` is at least 1, and `usize::MAX` for no limit. Running calls keep their threads.
pub(crate) fn set_process_limit(threads: usize) {
    PROCESS_LIMIT.store(threads, Relaxed);
}

/// A thread's membership of a team: a worker's for life, and a caller's for one call.
///
/// It is the proof that this thread alone pushes and pops in its place.
pub(crate) struct Member<'a> {
    pub team: &'a Team,
    pub(super) place: &'a Place,
    /// The thread's number, which is 0 for a caller.
    pub(super) worker: usize,
    pub(super) owner: Owner<'a>,
    on_this_thread: PhantomData<*const ()>,
}

impl<'a> Member<'a> {
    /// Runs `body` as a thread that has `place` in `team`.
    ///
    /// # Panics
    ///
    /// If another thread has that place.
    #[inline]
    pub(super) fn enter<R>(
        team: &Team,
        place: &Place,
        (worker, key): (usize, ThreadKey),
        body: impl FnOnce(&Member<'_>) -> R,
    ) -> R {
        // Acquire: pairs with the store below, by the last thread that had the place.
        let was_taken = place.thread.is_taken.swap(true, Acquire);
        assert!(!was_taken, "a place has one thread");
        let outer = record().membership.replace(Some((team.guard(), key)));
        let _leave = OnDrop(|| {
            record().membership.set(outer);
            // Release: pairs with the swap above.
            place.thread.is_taken.store(false, Release);
        });
        body(&Member {
            team,
            place,
            worker,
            owner: Owner {
                key,
                parker: &place.thread.parker,
                team: team.address(),
                guard: team.guard(),
            },
            on_this_thread: PhantomData,
        })
    }

    /// Runs `body` as the worker with that number, which no other thread may be meanwhile.
    #[inline]
    pub(crate) fn as_worker<R>(
        team: &Team,
        worker: usize,
        body: impl FnOnce(&Member<'_>) -> R,
    ) -> R {
        // A worker is known by its place, so that a cap can be asked about it while it sleeps.
        Member::enter(
            team,
            team.sleep.place(worker),
            (worker, team.key_of(worker)),
            body,
        )
    }

    #[inline]
    pub(crate) fn guard(&self) -> ForkGuard {
        self.owner.guard
    }

    #[inline]
    pub(crate) fn key(&self) -> ThreadKey {
        self.owner.key
    }

    /// What the thread sleeps on.
    #[inline]
    pub(crate) fn parker(&self) -> &'a Arc<Parker> {
        self.owner.parker
    }

    /// A frame that this thread owns, whose tasks inherit `context` and `float_mode`.
    #[inline]
    pub(super) fn new_frame<'f, W: Work>(
        &'f self,
        context: Context<'f>,
        float_mode: Mode,
        work: W,
    ) -> Frame<'f, W> {
        let (inherited, stamp) = ((context.env, context.ancestors), self.place.queue.stamp());
        Frame::new(&self.owner, inherited, stamp, float_mode, work)
    }

    /// Shows `examine` this thread's own frames that have work, from the newest.
    pub(super) fn search_own_frames<T>(
        &self,
        examine: impl FnMut(FrameRef<'_>) -> Verdict<T>,
    ) -> Option<T> {
        // SAFETY: a member owns its place's deque.
        unsafe { self.place.deque.search_own(examine) }
    }

    /// Queues a task that no one waits for. `task` does not unwind.
    pub(crate) fn spawn(&self, order: Order, task: impl FnOnce() + Send + 'static) {
        if self.place.queue.push(None, order, Box::new(task)) {
            self.team.announce(None, 1);
        }
    }
}

/// What the code that a thread is running has inherited.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub activity: Activity,
    /// The membership through which its calls share their work, if they need no lease.
    pub member: Option<&'a Member<'a>>,
    pub ancestors: Ancestors<'a>,
    pub env: &'a Env<'a>,
}

impl<'a> Context<'a> {
    /// Calls `body` with this thread's context.
    #[inline(always)]
    pub(crate) fn with<R>(body: impl FnOnce(Context<'_>) -> R) -> R {
        let record = record();
        // SAFETY: each pointer is null, static, or set by a call of `run` that encloses this one.
        body(unsafe {
            Context {
                activity: record.activity.get(),
                member: record.member.get().as_ref(),
                ancestors: record.ancestors.get().as_ref(),
                env: &*record.env.get(),
            }
        })
    }

    /// Makes this the thread's context while `body` runs.
    #[inline(always)]
    pub(crate) fn run<R>(self, body: impl FnOnce() -> R) -> R {
        Context::with(|outer| {
            let _restore = OnDrop(move || outer.store());
            self.store();
            body()
        })
    }

    /// Writes this context to the thread's record. The new task has not read its floating-point mode yet.
    #[inline]
    fn store(self) {
        let record = record();
        let member = self.member.map_or(ptr::null(), ptr::from_ref);
        record.member.set(member.cast());
        record.activity.set(self.activity);
        let ancestors = self.ancestors.map_or(ptr::null(), ptr::from_ref);
        record.ancestors.set(ancestors.cast());
        record.env.set(ptr::from_ref(self.env).cast());
        record.float_mode.set(None);
    }

    /// The context of a task with no ancestors, on `member`'s thread.
    #[inline]
    pub(crate) fn root(member: &'a Member<'a>) -> Self {
        Self {
            activity: Activity::Task,
            member: Some(member),
            ancestors: None,
            env: &Env::DEFAULT,
        }
    }

    /// Runs `body` as a task of `frame`, on `member`'s thread. Its calls run inline if it `is_serial`.
    pub(super) fn run_in_frame(
        member: &Member<'_>,
        frame: &Header<'_>,
        is_serial: bool,
        body: &mut dyn FnMut(),
    ) {
        frame.with_ancestors_on(member.key(), &mut |ancestors| {
            let task = Context {
                ancestors,
                env: frame.env,
                ..Context::root(member)
            };
            if is_serial { task.serial() } else { task }.run(&mut *body);
        });
    }

    /// Whether the thread is running a task or the pool's own code.
    #[inline]
    pub(crate) fn is_inside(&self) -> bool {
        self.activity != Activity::Outside
    }

    /// The most threads that a call made here may use.
    #[inline]
    pub(crate) fn thread_limit(&self) -> usize {
        if self.activity == Activity::Serial || no_pool_guards().get() > 0 || has_forked() {
            1
        } else {
            self.env.max_threads.min(process_limit())
        }
    }

    /// The membership, unless a guard or a fork keeps the calls made here on this thread.
    #[inline]
    pub(crate) fn usable_member(&self) -> Option<&'a Member<'a>> {
        (self.member).filter(|member| no_pool_guards().get() == 0 && member.guard().holds())
    }

    /// The context of a task whose calls run inline, and of the pool's own code.
    #[inline]
    pub(crate) fn serial(self) -> Self {
        Self {
            activity: Activity::Serial,
            member: None,
            ..self
        }
    }

    /// The context of a task that has this thread to itself, but whose calls may use other threads.
    #[inline]
    pub(crate) fn inside(mut self) -> Self {
        if self.activity != Activity::Serial {
            self.activity = Activity::Task;
        }
        self
    }

    /// This context, with an `env` that names another pool. The thread is just one more caller of
    /// that, whatever team it belongs to.
    #[inline]
    pub(crate) fn in_other_pool(self, env: &'a Env<'a>) -> Self {
        Self {
            member: None,
            env,
            ..self
        }
    }

    /// Calls `body` with this context, under a cap of `threads` unless it has one that is as low. The
    /// cap holds for all the tasks that start from there, on any pool.
    #[inline]
    pub(crate) fn capped<R>(self, threads: usize, body: impl FnOnce(Context<'_>) -> R) -> R {
        if threads >= self.env.cap.map_or(MAX_THREADS, Cap::size) {
            return body(self);
        }
        let (mut body, mut result) = (Some(body), None);
        Cap::with(self.env.cap, threads, thread_key(), &mut |cap| {
            let env = &Env {
                cap: Some(cap),
                ..*self.env
            };
            result = body.take().map(|body| body(Context { env, ..self }));
        });
        result.expect("the cap has run its body")
    }
}

/// Runs `body` as the pool's own code, so that calls inside it run inline.
#[inline]
pub(crate) fn run_serially<R>(body: impl FnOnce() -> R) -> R {
    Context::with(|context| context.serial().run(body))
}

/// Runs `body`, in which each call, with all of its tasks, uses at most `threads` threads.
pub(crate) fn with_max_threads<R>(threads: usize, body: impl FnOnce() -> R) -> R {
    Context::with(|outer| {
        let env = &Env {
            max_threads: outer.env.max_threads.min(threads),
            ..*outer.env
        };
        if outer.member.is_some() && env.max_threads > 1 {
            // The thread is in a call already, so there is no later moment at which to set the cap.
            Context { env, ..outer }.capped(env.max_threads, |capped| capped.run(body))
        } else {
            outer.in_other_pool(env).run(body)
        }
    })
}
