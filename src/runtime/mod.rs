//! One set of workers, and the two kinds of work that they do: loops and tasks.
//! `docs/internals/scheduler.md` states the protocols, and why they lose no wake-up.
//!
//! A module uses only those in the rows above its own:
//!
//! | Modules | Job |
//! |---|---|
//! | `config`, `spin`, `panic`, `latch`, `members`, `loop_body` | Small parts. |
//! | `frame`, `deque`, `place` | Work that lies on a thread's stack, and where others find it. |
//! | `job_table`, `sleep`, `job_queues`, `shared` | A team's shared state. |
//! | `context`, `steal`, `wait`, `watch` | What one thread is doing, and how it finds work or waits. |
//! | `loop_job`, `tasks` | The work itself. |
//! | `worker`, `spawn`, `executor`, `caller` | The threads. |
//! | `rayon` | What rayon's interface needs besides. |
#![allow(unsafe_code)]

mod caller;
mod config;
pub(crate) mod context;
mod deque;
mod executor;
mod frame;
mod job_queues;
mod job_table;
mod latch;
mod loop_body;
mod loop_job;
mod members;
mod panic;
mod place;
#[cfg_attr(all(test, loom), allow(dead_code, unused_imports))]
pub(crate) mod rayon;
mod shared;
mod sleep;
mod spawn;
mod spin;
mod steal;
pub(crate) mod tasks;
#[cfg(all(test, loom))]
pub(crate) mod tests;
mod wait;
mod watch;
mod worker;

use std::sync::Arc;

pub(crate) use config::{Config, Executor, SpinTime, ThreadConfig, ThreadSource};
pub(crate) use frame::Env;
pub(crate) use job_table::FIXED_SLOTS;
pub(crate) use loop_body::LoopBody;
pub use loop_body::Thread;
pub(crate) use loop_job::{run_in_task, LoopOptions, LoopRequest, LoopResult};

use caller::Caller;
use context::{Context, Member};
use shared::Shared;

/// Workers, and the calls that they serve. They start with the first call, and a drop stops them.
pub(crate) struct Team(Arc<Shared>);

impl Team {
    pub(crate) fn new(config: Config) -> Self {
        Self(Arc::new(Shared::new(config)))
    }

    /// The number of threads asked for, with the caller.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.0.config.threads
    }

    /// The same, less those that the system refused to start.
    pub(crate) fn live_threads(&self) -> usize {
        self.0.live_threads()
    }

    pub(crate) fn threads(&self) -> TeamThreads {
        TeamThreads(self.0.clone())
    }

    /// A slot for a caller that found none of the `FIXED_SLOTS` free.
    pub(crate) fn lease_extra_slot(&self) -> usize {
        self.0.slots.lease_extra()
    }

    pub(crate) fn release_extra_slot(&self, slot: usize) {
        self.0.slots.release_extra(slot);
    }

    /// Runs each item once, on this thread and the workers, and returns when none is running. The
    /// loop was started in the `outer` context; the thread's own is serial.
    ///
    /// # Safety
    ///
    /// No other call on this team is using `slot`, and the last one that did happens before this one.
    #[inline]
    pub(crate) unsafe fn run_loop(
        &self,
        slot: usize,
        request: &LoopRequest<'_>,
        outer: &Context,
    ) -> LoopResult {
        // SAFETY: the conditions are the same.
        let caller = unsafe { Caller::new(&self.0, slot) };
        loop_job::run_as_caller(&caller, request, outer)
    }

    /// Runs `body` on this thread as a task of the team, which has at least two threads.
    ///
    /// # Safety
    ///
    /// As for [`run_loop`](Self::run_loop).
    #[inline]
    pub(crate) unsafe fn run_tasks<R>(
        &self,
        slot: usize,
        outer: &Context,
        body: impl FnOnce(&Member<'_>, &Context) -> R,
    ) -> R {
        // SAFETY: the conditions are the same.
        let caller = unsafe { Caller::new(&self.0, slot) };
        caller.with_tasks(outer, |context| body(&caller.member, context))
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// A team's threads, which outlive it.
pub(crate) struct TeamThreads(Arc<Shared>);

impl TeamThreads {
    /// Waits for them to end, which they do once the team has been dropped.
    pub(crate) fn join(&self) {
        spawn::join(&self.0);
    }
}
