//! Deadlines that leave out the time for which this process did not run.
//!
//! Nothing tells a process that it was stopped or frozen. So a wait with a deadline sleeps in
//! slices, and takes a slice that lasted much longer than it should have for a suspension.

use std::time::{Duration, Instant};

/// The longest slice. Up to one slice of a suspension goes unnoticed.
const LONGEST_SLICE: Duration = Duration::from_millis(50);
/// Slices shrink as the deadline nears, down to this.
const SHORTEST_SLICE: Duration = Duration::from_millis(2);
/// A slice that overruns by less than this was only scheduled late.
const SHORTEST_SUSPENSION: Duration = Duration::from_millis(2);
/// A shorter absence is not worth a system call for each worker.
pub(super) const SHORTEST_ABSENCE: Duration = Duration::from_millis(1);

/// When a worker's time is up, if ever.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Deadline(Option<Instant>);

impl Deadline {
    pub(super) fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    pub(super) fn instant(self) -> Option<Instant> {
        self.0
    }

    pub(super) fn has_passed(self, now: Instant) -> bool {
        self.0.is_some_and(|deadline| now >= deadline)
    }

    pub(super) fn postpone(&mut self, time: Duration) {
        self.0 = self.0.and_then(|deadline| deadline.checked_add(time));
    }

    /// When a sleep that starts `now` should end, on the way to this deadline.
    pub(super) fn end_of_slice(self, now: Instant) -> Option<Instant> {
        let left = self.0?.saturating_duration_since(now);
        Some(now + (left / 4).clamp(SHORTEST_SLICE, LONGEST_SLICE).min(left))
    }
}

/// For how long this process did not run, given that a slice was to end at `planned`.
pub(super) fn suspension(planned: Option<Instant>) -> Option<Duration> {
    let overrun = Instant::now().saturating_duration_since(planned?);
    (overrun >= SHORTEST_SUSPENSION).then_some(overrun)
}
