//! One set of workers: publishing a job, joining it, sleeping and waking. This layer knows no
//! forks. `docs/architecture.md` states the protocol, and why it loses no wake-up.
#![allow(unsafe_code)]

mod config;
mod executor;
#[cfg(test)]
mod fixtures;
#[cfg(test)]
mod forecast_tests;
mod job_table;
#[cfg(all(test, loom))]
pub(crate) mod models;
mod participant;
mod shared;
mod sleep;
mod slot;
mod task;
mod worker;

use std::sync::Arc;

pub(crate) use config::{Config, ForkGuard, Spin, ThreadConfig, ThreadSource};
pub(crate) use executor::ExecutorTask;
pub(crate) use job_table::SLOTS;
pub(crate) use slot::Panic;
pub(crate) use task::Task;
pub use task::Thread;

use crate::schedule::{Outcome, Outlook};
use crate::sync::Moment;
use participant::Participant;
use shared::Shared;

/// A loop to run on a team.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub task: Task<'a>,
    pub items: usize,
    /// The most threads that may take part: at least 2, and at most `items` and the team's size.
    pub width: usize,
    /// Whether workers spin for the next job after this one.
    pub spin_after: bool,
    /// Whether the task treats a run as one piece of work.
    pub merges: bool,
}

/// Workers, and the jobs that they serve. They start with the first job, and a drop dismisses them.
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
    pub(crate) fn strength(&self) -> usize {
        self.size() - self.0.missing()
    }

    pub(crate) fn workers(&self) -> Workers {
        Workers(self.0.clone())
    }

    /// Runs each item once, on this thread and the workers, and returns when no task is running.
    /// `slot` is one of the fixed `SLOTS`; without one, the job gets a slot on the heap.
    ///
    /// # Safety
    ///
    /// No other call on this team may be using `slot`, and the last one that did must happen before
    /// this one.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        slot: Option<usize>,
        request: Request<'_>,
    ) -> Result<(), Panic> {
        let shared = &self.0;
        let place = shared.board.place(slot, &request);
        let mut forecast = place.forecasts().get(request.task.code(), request.items);
        let timed = forecast.wants_timing().then(Moment::now);
        let shares = request.width.min(shared.config.cores);
        let (outlook, shares) = match forecast.outlook() {
            // A worker that has to be woken comes too late to show that the forecast was wrong.
            Outlook::Brief if shared.are_awake(request.width) => (Outlook::Brief, 1),
            _ if request.merges => (Outlook::Merging, shares),
            even @ Outlook::Even(_) => (even, shares),
            _ => (Outlook::Unknown, shares),
        };
        let split = forecast.split(request.items, shares);

        // SAFETY: the slot is ours. `lead` does not unwind, and returns only when each item has
        // finished or been cancelled.
        let posting = unsafe { shared.board.post(place, &request, split, outlook) };
        let slot = posting.slot();
        let shift = Participant::new(slot, &posting.job, 0, &shared.config);
        let effort = shift.lead(request.items, || Shared::call_for_help(shared));

        slot.forecasts().put(forecast.after(Outcome {
            nanos: timed.map(|started| Moment::now().nanos_since(started)),
            helped: slot.had_help(),
            effort,
        }));
        let result = slot.take_panic().map_or(Ok(()), Err);
        if shared.board.withdraw(posting) {
            Shared::rouse(shared, 1);
        }
        result
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.0.dismiss();
    }
}

/// A team's threads, which outlive it.
pub(crate) struct Workers(Arc<Shared>);

impl Workers {
    /// Waits for them to end, which they do once the team has been dropped.
    pub(crate) fn join(&self) {
        self.0.join();
    }
}
