//! Waiting for the event of any slot, on a clock that runs only while the consumer waits.

use std::time::{Duration, Instant};

use super::slot::WorkerSlot;
use crate::process::{poll_event, wait, Wake, WorkerProcess};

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
        self.now += match (
            &wake,
            slots[id].worker().and_then(WorkerProcess::take_timeout),
        ) {
            (Wake::Overdue(_), _) => given,
            (_, left) => given.saturating_sub(left.unwrap_or(given)),
        };
        wake
    }
}

/// Like [`wait`], but the events that were deferred come first.
pub(super) fn next_event(slots: &mut [WorkerSlot], deadline: Option<Instant>) -> Wake {
    take_deferred(slots).unwrap_or_else(|| wait_for_any(slots, deadline))
}

/// The next event that needs no waiting.
pub(super) fn ready_event(slots: &mut [WorkerSlot]) -> Option<Wake> {
    take_deferred(slots).or_else(|| with_workers(slots, |workers| poll_event(workers)))
}

pub(super) fn wait_for_any(slots: &mut [WorkerSlot], deadline: Option<Instant>) -> Wake {
    with_workers(slots, |workers| Some(wait(workers, deadline, None))).unwrap_or(Wake::Deadline)
}

/// Runs `look` on the workers that there are, and turns the index that it gives into a slot's id.
fn with_workers(
    slots: &mut [WorkerSlot],
    look: impl FnOnce(&mut [&mut WorkerProcess]) -> Option<Wake>,
) -> Option<Wake> {
    let mut workers = Vec::with_capacity(slots.len());
    workers.extend(slots.iter_mut().filter_map(WorkerSlot::worker));
    let mut wake = look(&mut workers)?;
    if let Wake::Event(index, _) | Wake::Overdue(index) = &mut wake {
        let mut ids = (0..slots.len()).filter(|&id| slots[id].worker().is_some());
        *index = ids.nth(*index).expect("each worker has a slot");
    }
    Some(wake)
}

fn take_deferred(slots: &mut [WorkerSlot]) -> Option<Wake> {
    (slots.iter_mut().enumerate())
        .find_map(|(id, slot)| Some(Wake::Event(id, slot.deferred.pop_front()?)))
}
