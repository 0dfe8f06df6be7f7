//! One set of workers: publishing a job, joining it, sleeping and waking. This layer knows no
//! forks. `docs/architecture.md` states the protocol, and why it loses no wake-up.
#![allow(unsafe_code)]

mod board;
mod config;
#[cfg(all(test, loom))]
pub(crate) mod models;
mod shift;
mod sleepers;
mod slot;
mod staff;
mod task;
mod worker;

use std::sync::Arc;

pub(crate) use board::SLOTS;
pub(crate) use config::{Config, Errand, Lifeline, Spin, Staffing};
pub(crate) use slot::Panic;
pub(crate) use task::Task;
pub use task::Thread;

use shift::Shift;
use staff::Staff;

/// A loop to run on a team.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub task: Task<'a>,
    pub items: usize,
    /// The most threads that may take part: at least 2, and at most `items` and the team's size.
    pub width: usize,
    /// Whether workers spin for the next job after this one.
    pub spin_after: bool,
}

/// Workers, and the jobs that they serve. They start with the first job, and a drop joins them.
pub(crate) struct Team(Arc<Staff>);

impl Team {
    pub(crate) fn new(config: Config) -> Self {
        Self(Arc::new(Staff::new(config)))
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
        let staff = &self.0;
        let shares = request.width.min(staff.config.cores);
        // SAFETY: the slot is ours. `lead` does not unwind, and returns only when each item has
        // finished or been cancelled.
        let posting = unsafe { staff.board.post(slot, &request, shares) };
        let shift = Shift::new(posting.slot(), &posting.job, 0, &staff.config);
        let result = shift.lead(request.items, || Staff::call_for_help(staff));
        if staff.board.withdraw(posting) {
            Staff::rouse(staff, 1);
        }
        result
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.0.dismiss();
    }
}
