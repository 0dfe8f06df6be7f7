//! What a thread knows about the pool that it works in.
//!
//! This outlasts changes of the thread's `Context`: a rayon task may run forkpool's own loops and pools,
//! and keeps its index meanwhile.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::team::RayonTeam;
use super::turns::{Event, ThreadHandle};
use crate::runtime::context::{process_limit, source_state, Context, Member, OnDrop};
use crate::schedule::tuning::{FOREIGN_STACK_SIZE, TURN_TIMEOUT};
use crate::sync::Instant;
use crate::sys::float::Mode;

/// Whose thread it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The pool's own, with this much room on its stack.
    Worker(usize),
    /// The pool's own, for as long as it has a turn and jobs wait.
    Spare,
    /// An outside caller's, for one call.
    Guest,
    /// That of `use_current_thread`, which has index 0 even outside any call.
    Resident,
}

/// One thread's part in one pool. It lies on that thread's stack, and the thread's record points to it.
pub(super) struct WorkerThread<'a> {
    pub pool: &'a RayonTeam,
    pub handle: &'a Arc<ThreadHandle>,
    pub role: Role,
    /// `None` for a resident between its calls, and for a call that runs inline.
    pub member: Option<&'a Member<'a>>,
    /// Whether a closure that is still running has been told the thread's index, so that the thread has
    /// to keep it.
    is_pinned: Cell<bool>,
    /// How many jobs on the stack were taken although it was nearly full.
    pub overdue_jobs: Cell<u32>,
    /// Whether the next one may be.
    pub is_overdue: Cell<bool>,
}

impl<'a> WorkerThread<'a> {
    #[inline]
    pub(super) fn new(
        pool: &'a RayonTeam,
        handle: &'a Arc<ThreadHandle>,
        role: Role,
        member: Option<&'a Member<'a>>,
    ) -> Self {
        Self {
            pool,
            handle,
            role,
            member,
            is_pinned: Cell::new(false),
            overdue_jobs: Cell::new(0),
            is_overdue: Cell::new(false),
        }
    }

    /// Makes this the current one while `body` runs.
    #[inline]
    pub(super) fn run<R>(&self, body: impl FnOnce() -> R) -> R {
        let outer = source_state().replace(ptr::from_ref(self).cast());
        let _restore = OnDrop(|| {
            self.unpin();
            source_state().set(outer);
        });
        body()
    }

    /// Makes this thread the resident of `pool`, for the rest of its life.
    pub(super) fn settle_in(pool: &'static RayonTeam) {
        let handle = &pool.handles[pool.count() - 1];
        let resident = Box::new(WorkerThread::new(pool, handle, Role::Resident, None));
        source_state().set(ptr::from_ref(Box::leak(resident)).cast());
    }

    #[inline(always)]
    fn with_any<R>(body: impl FnOnce(Option<&WorkerThread<'_>>) -> R) -> R {
        // SAFETY: only `run` and `settle_in` set it, to a value that is further up this thread's stack
        // or has been leaked.
        body(unsafe { source_state().get().cast::<WorkerThread<'_>>().as_ref() })
    }

    /// Calls `body` with the current one. A resident ceases to be one in a forked child.
    #[inline(always)]
    pub(super) fn with_current<R>(body: impl FnOnce(Option<&WorkerThread<'_>>) -> R) -> R {
        WorkerThread::with_any(|current| {
            body(current.filter(|thread| {
                thread.member.is_some() || thread.role != Role::Resident || thread.pool.is_live()
            }))
        })
    }

    /// Calls `body` with the current one and its membership, on a thread that is at work in a live pool.
    #[inline]
    pub(super) fn with_working<R>(body: impl FnOnce(&WorkerThread<'_>, &Member<'_>) -> R) -> R {
        WorkerThread::with_current(|current| {
            let working = current.and_then(|thread| Some((thread, thread.member?)));
            let (thread, member) = working.expect("only a pool's own threads do its work");
            body(thread, member)
        })
    }

    /// Runs `body` on this thread in the place of the last worker of `pool`, which no other has meanwhile.
    #[inline]
    pub(super) fn in_last_place<R>(
        pool: &RayonTeam,
        role: Role,
        body: impl FnOnce(&Member<'_>) -> R,
    ) -> R {
        pool.open_from_outside();
        let _close = OnDrop(|| {
            // A task's forked child may have come this far by returning or unwinding.
            pool.team.guard().check();
            pool.close();
        });
        Member::as_worker(&pool.team, pool.count(), |member| {
            let handle = &pool.handles[pool.count() - 1];
            WorkerThread::new(pool, handle, role, Some(member)).run(|| body(member))
        })
    }

    /// Calls `body` with the thread's membership of its pool, which is live.
    #[inline]
    pub(super) fn with_member<R>(&self, body: impl FnOnce(&Member<'_>) -> R) -> R {
        match self.member {
            Some(member) => body(member),
            None => WorkerThread::in_last_place(self.pool, Role::Resident, body),
        }
    }

    /// Runs one of the user's closures. The index that it is told is its own only until it returns.
    #[inline(always)]
    pub(super) fn run_closure<R>(closure: impl FnOnce() -> R) -> R {
        WorkerThread::with_unpinned(|thread| WorkerThread::unpin_after(thread, closure))
    }

    /// Calls `body` with the current one, unless that is pinned.
    #[inline(always)]
    pub(super) fn with_unpinned<R>(body: impl FnOnce(Option<&WorkerThread<'_>>) -> R) -> R {
        WorkerThread::with_any(|current| body(current.filter(|thread| !thread.is_pinned())))
    }

    /// The rest of `run_closure`, for the `thread` that `with_unpinned` has given.
    #[inline(always)]
    pub(super) fn unpin_after<R>(thread: Option<&Self>, closure: impl FnOnce() -> R) -> R {
        let result = closure();
        if let Some(thread) = thread {
            thread.unpin();
        }
        result
    }

    /// Runs `job`, which came from outside the current task, within the process's limit on threads. It has
    /// the floating-point `mode` if one is given, unless the user has changed this thread's for good.
    #[inline]
    pub(super) fn run_job<R>(&self, mode: Option<Mode>, job: impl FnOnce() -> R) -> R {
        let own = Mode::own();
        let is_changed = own != self.pool.first_mode && self.role != Role::Guest;
        let _mode = is_changed.then_some(own).or(mode).map(Mode::enter);
        Context::with(|context| run_within_limit(self.pool, context, |_| job()))
    }

    #[inline]
    pub(super) fn is_pinned(&self) -> bool {
        self.is_pinned.get()
    }

    /// The thread's index, if it has one. It keeps that until the current closure returns.
    #[inline]
    pub(super) fn try_pin_index(&self) -> Option<usize> {
        if self.is_pinned() {
            return self.handle.index();
        }
        let index = self.handle.pin();
        self.is_pinned.set(index.is_some());
        index
    }

    /// The same, but it waits for one.
    #[inline]
    pub(super) fn pin_index(&self) -> usize {
        self.try_pin_index().unwrap_or_else(|| self.await_index())
    }

    /// The threads that have the turns may all be blocked on this one, so in the end it takes a turn.
    #[cold]
    fn await_index(&self) -> usize {
        let mut patience = Duration::from_nanos(TURN_TIMEOUT);
        // Only a forked child has no one left to give it a turn, and there it is alone.
        while self.pool.is_live() {
            self.await_turn(true, Some(patience));
            self.pool.turns().take(self.handle, &self.pool.handles);
            if let Some(index) = self.try_pin_index() {
                return index;
            }
            patience = patience.saturating_mul(2);
        }
        0
    }

    /// Lets the thread's turn be lent or taken again.
    #[inline]
    fn unpin(&self) {
        if self.is_pinned() {
            self.is_pinned.set(false);
            self.handle.unpin();
        }
    }

    /// Makes sure that the thread has a turn, before it goes on with its tasks.
    ///
    /// A spare that has its turn may be blocked on a lock that this thread holds. The thread that ends a
    /// wait usually hands over its own, but not every thread can. So in the end it goes on without one.
    #[inline]
    pub(super) fn regain_turn(&self) {
        if self.handle.index().is_none() {
            self.await_turn(true, Some(Duration::from_nanos(TURN_TIMEOUT)));
        }
    }

    /// Sleeps until the thread has a turn, which it asks for if it `is_ready`.
    #[cold]
    pub(super) fn await_turn(&self, is_ready: bool, timeout: Option<Duration>) {
        self.pool.turns().set_ready(self.handle, is_ready);
        if is_ready {
            self.pool.announce(Event::Request);
        }
        let start = Instant::now();
        while self.handle.index().is_none() {
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            if left == Some(Duration::ZERO) {
                return;
            }
            self.handle.parker.park(left);
        }
    }

    /// How many quarters of the thread's stack its work in the pool has filled.
    pub(super) fn quarters_of_stack_used(&self) -> usize {
        let room = match self.role {
            Role::Worker(room) => room,
            Role::Spare => self.pool.stack_size,
            Role::Guest | Role::Resident => FOREIGN_STACK_SIZE,
        };
        // This value lies where that work began.
        let used = (ptr::from_ref(self) as usize).abs_diff(ptr::from_ref(&room) as usize);
        used / (room / 4).max(1)
    }
}

/// Runs `body` in `context`, under a cap if the process's limit is less than the count of `pool`.
#[inline]
pub(super) fn run_within_limit<R>(
    pool: &RayonTeam,
    context: Context<'_>,
    body: impl FnOnce(Context<'_>) -> R,
) -> R {
    let limit = Some(process_limit()).filter(|&limit| limit < pool.count());
    context.capped(limit.unwrap_or(usize::MAX), |context| {
        context.run(|| body(context))
    })
}
