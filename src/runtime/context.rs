//! What this thread is in the middle of, which decides how the calls that it makes are run.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::frame::{Env, Frame, FrameKind};
use super::latch::Latch;
use super::members::Members;
use super::place::Place;
use super::shared::Shared;
use crate::fork::ForkGuard;
use crate::sync::{per_thread, AtomicBool, Padded};
use crate::sys::float::Mode;

/// A thread's membership of a team: a worker's for life, and a caller's for one call.
pub(crate) struct Member<'a> {
    pub(super) shared: &'a Shared,
    pub(super) place: &'a Place,
    /// 0 for a caller.
    pub(super) worker: usize,
    pub(super) guard: ForkGuard,
}

impl<'a> Member<'a> {
    #[inline]
    pub(super) fn new(shared: &'a Shared, place: &'a Place, worker: usize) -> Self {
        Self {
            shared,
            place,
            worker,
            guard: shared.config.guard,
        }
    }

    /// The number of threads that the team was asked for.
    #[inline]
    pub(crate) fn team_size(&self) -> usize {
        let queues = self.shared.queues.as_ref();
        queues.map_or(self.shared.config.threads, |queues| queues.indices())
    }

    /// The same, less those that the system refused.
    pub(crate) fn live_threads(&self) -> usize {
        self.shared.live_threads()
    }

    /// A frame that this thread owns, made in `context`.
    #[inline]
    pub(super) fn new_frame(&self, kind: &'static FrameKind, context: &Context) -> Frame {
        self.new_frame_in(Mode::current(), kind, context)
    }

    /// The same, for a thread that knows its floating-point mode.
    #[inline]
    pub(super) fn new_frame_in(
        &self,
        float_mode: Mode,
        kind: &'static FrameKind,
        context: &Context,
    ) -> Frame {
        Frame {
            kind,
            ancestor: context.ancestor,
            env: context.env,
            parker: &self.place.parker,
            latch: Latch::default(),
            float_mode,
            visited: AtomicBool::new(false),
        }
    }
}

/// The state of one thread. Its pointers are valid until the guard that set them is dropped, and a
/// copy is not kept beyond the call that took it.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    /// Set while the thread runs a task or the pool's own code.
    pub is_inside: bool,
    /// Set in a loop that does not nest, and in the pool's own code: a call from there, such as one
    /// in a signal handler or an allocator, runs inline.
    pub is_serial: bool,
    /// Null unless the thread is in a task whose calls go to its own deque.
    pub(super) member: *const Member<'static>,
    /// The innermost frame whose task this thread is running, or null.
    pub(super) ancestor: *const Frame,
    pub(super) env: *const Env,
}

/// A [`Context`], field by field: copying it whole would stall on its two bytes in every join.
struct State {
    is_inside: Cell<bool>,
    is_serial: Cell<bool>,
    member: Cell<*const Member<'static>>,
    ancestor: Cell<*const Frame>,
    env: Cell<*const Env>,
    /// The floating-point mode that the current task's last join read, if one has.
    float_mode: Cell<Option<Mode>>,
    /// How many `no_pool` guards the thread holds.
    guards: Cell<usize>,
    /// The `env` of the rayon job that this thread took while it was idle, or null.
    outermost_job: Cell<*const Env>,
}

// It has no destructor, so it works in other thread-locals' destructors too.
per_thread!(STATE: State = State {
    is_inside: Cell::new(false),
    is_serial: Cell::new(false),
    member: Cell::new(ptr::null()),
    ancestor: Cell::new(ptr::null()),
    env: Cell::new(&Env::DEFAULT),
    float_mode: Cell::new(None),
    guards: Cell::new(0),
    outermost_job: Cell::new(ptr::null()),
});

#[inline]
fn state<'a>() -> &'a State {
    // SAFETY: it lasts as long as the thread, which a reference to its cells cannot leave.
    unsafe { &*STATE.with(ptr::from_ref) }
}

/// This thread's floating-point mode. If it `may_reuse` the last reading, which it keeps until the
/// context changes, it does.
#[inline]
pub(super) fn float_mode(may_reuse: bool) -> Mode {
    let last = &state().float_mode;
    last.get().filter(|_| may_reuse).unwrap_or_else(|| {
        let mode = Mode::current();
        last.set(Some(mode));
        mode
    })
}

/// How many `no_pool` guards this thread holds.
#[inline]
pub(crate) fn guards() -> usize {
    state().guards.get()
}

pub(crate) fn set_guards(count: usize) {
    state().guards.set(count);
}

/// Names the rayon job that has no other call below it on this thread, or with null, none.
pub(super) fn set_outermost_job(env: *const Env) {
    state().outermost_job.set(env);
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

impl Context {
    #[inline]
    pub(crate) fn current() -> Self {
        let state = state();
        Self {
            is_inside: state.is_inside.get(),
            is_serial: state.is_serial.get(),
            member: state.member.get(),
            ancestor: state.ancestor.get(),
            env: state.env.get(),
        }
    }

    #[inline]
    fn make_current(&self) {
        let state = state();
        state.member.set(self.member);
        state.is_inside.set(self.is_inside);
        state.is_serial.set(self.is_serial);
        state.ancestor.set(self.ancestor);
        state.env.set(self.env);
        state.float_mode.set(None);
    }

    /// A number that no other live thread has.
    #[inline]
    pub(super) fn thread_id() -> usize {
        ptr::from_ref(state()) as usize
    }

    #[inline]
    pub(crate) fn env(&self) -> &Env {
        // SAFETY: the guard that set it is further up this thread's stack.
        unsafe { &*self.env }
    }

    /// Whether this thread is free for an executor's work: it is in no task, or only in a rayon job
    /// that it took while it was idle.
    pub(super) fn can_lend_thread(&self) -> bool {
        !self.is_inside || !self.is_serial && ptr::eq(self.env, state().outermost_job.get())
    }

    /// Whether this process was forked inside the task that the thread is still in.
    #[inline]
    pub(crate) fn has_forked(&self) -> bool {
        self.env().guard.is_some_and(|guard| !guard.holds())
    }

    /// The most threads that a call made here may use.
    #[inline]
    pub(crate) fn thread_limit(&self) -> usize {
        match self.is_serial || guards() > 0 || self.has_forked() {
            true => 1,
            false => self.env().cap.min(process_limit()),
        }
    }

    /// The membership through which a call made here shares its work, if it needs no lease.
    #[inline]
    pub(crate) fn member(&self) -> Option<&Member<'_>> {
        // SAFETY: as in `env`.
        let member = unsafe { self.member.as_ref() }?;
        (guards() == 0 && member.guard.holds()).then_some(member)
    }

    /// The context of a task whose calls run inline, and of the pool's own code.
    #[inline]
    pub(crate) fn serial(self) -> Self {
        Self {
            is_inside: true,
            is_serial: true,
            member: ptr::null(),
            ..self
        }
    }

    /// The context of a task that has this thread to itself, but whose calls may use other threads.
    #[inline]
    pub(crate) fn inside(self) -> Self {
        Self {
            is_inside: true,
            ..self
        }
    }

    /// This context, with an `env` that names another pool. The thread is just one more caller of
    /// that, whatever team it belongs to.
    #[inline]
    pub(crate) fn in_other_pool(self, env: &Env) -> Self {
        Self {
            member: ptr::null(),
            env,
            ..self
        }
    }

    /// The context of a task of `frame`, on `member`'s thread.
    #[inline]
    pub(super) fn of_task(member: &Member<'_>, frame: *const Frame, env: *const Env) -> Self {
        Self {
            is_inside: true,
            is_serial: false,
            member: ptr::from_ref(member).cast(),
            ancestor: frame,
            env,
        }
    }

    /// Makes this the thread's context until the guard is dropped.
    ///
    /// # Safety
    ///
    /// What it points to outlives the guard, which is dropped before any older one.
    #[inline]
    pub(crate) unsafe fn enter(self) -> ContextGuard {
        let previous = ContextGuard(Self::current());
        self.make_current();
        previous
    }
}

/// Restores the context that [`Context::enter`] replaced.
#[must_use]
pub(crate) struct ContextGuard(Context);

impl Drop for ContextGuard {
    #[inline]
    fn drop(&mut self) {
        self.0.make_current();
    }
}

/// Runs `body` as the pool's own code, so that calls inside it run inline.
#[inline]
pub(crate) fn run_serially<R>(body: impl FnOnce() -> R) -> R {
    // SAFETY: it points to nothing new.
    let _serial = unsafe { Context::current().serial().enter() };
    body()
}

/// Runs `body` with `pool` as the one that the free functions use.
#[inline]
pub(crate) fn with_pool<R>(pool: *const (), body: impl FnOnce() -> R) -> R {
    let context = Context::current();
    if context.env().pool == pool {
        return body();
    }
    let env = context.env().with_pool(pool);
    // SAFETY: `env` is dropped after the guard.
    let _changed = unsafe { context.in_other_pool(&env).enter() };
    body()
}

/// Runs `body`, in which each call, with all of its tasks, uses at most `threads` threads.
pub(crate) fn with_cap<R>(threads: usize, body: impl FnOnce() -> R) -> R {
    let mut context = Context::current();
    let mut env = *context.env();
    env.cap = env.cap.min(threads);
    let (outer, members) = (context, &mut None);
    // SAFETY: as in `Context::env`.
    match unsafe { context.member.as_ref() } {
        Some(member) if env.cap > 1 => {
            let inner = Members::new(outer.env().members(), env.cap, member.worker);
            env.members = ptr::from_ref(members.insert(inner)).cast();
        }
        _ => context.member = ptr::null(),
    }
    context.env = &env;
    // SAFETY: `env` is dropped after the guard.
    let _changed = unsafe { context.enter() };
    body()
}
