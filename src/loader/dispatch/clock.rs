//! The clock of the loader's timeouts, which runs only while the consumer waits.

use std::time::Duration;

use super::slot::WorkerSlot;
use crate::process::{Wake, Worker};

/// The total time for which the consumer has been waiting under a timeout, less any for which it
/// was stopped.
#[derive(Debug, Default)]
pub(super) struct WaitClock {
    now: Duration,
}

impl WaitClock {
    pub(super) fn now(&self) -> Duration {
        self.now
    }

    /// Runs `wait`, which finds the worker of slot `id` overdue when this clock reads `deadline`.
    pub(super) fn run(
        &mut self,
        slots: &mut [WorkerSlot],
        (id, deadline): (usize, Option<Duration>),
        wait: impl FnOnce(&mut [WorkerSlot]) -> Wake,
    ) -> Wake {
        let Some(given) = deadline.map(|deadline| deadline.saturating_sub(self.now)) else {
            return wait(slots);
        };
        if let Some(worker) = slots[id].worker() {
            worker.set_timeout(Some(given));
        }
        let wake = wait(slots);
        self.now += match (&wake, slots[id].worker().and_then(Worker::take_timeout)) {
            (Wake::Overdue(_), _) => given,
            (_, left) => given.saturating_sub(left.unwrap_or(given)),
        };
        wake
    }
}
