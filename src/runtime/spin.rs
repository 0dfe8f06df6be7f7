//! The pauses of a thread that polls.

use crate::schedule::tuning::PAUSES_PER_READING;
use crate::sync::{spin_loop, yield_now, Moment, HAS_CLOCK};

/// Pauses between one thread's polls, and keeps track of the time that they have taken.
#[derive(Default)]
pub(crate) struct Spinner {
    pauses: u32,
    /// The clock is not read for a wait that is over within a few pauses.
    started: Option<Moment>,
    elapsed: u64,
    last_yield: u64,
}

impl Spinner {
    /// About how many nanoseconds it has spun for.
    #[inline]
    pub(super) fn elapsed(&self) -> u64 {
        self.elapsed
    }

    /// Pauses for a moment. It returns false, without a pause, once `limit` nanoseconds have passed.
    /// It offers the core to other threads after every `yield_interval`.
    #[inline]
    pub(crate) fn pause(&mut self, limit: u64, yield_interval: u64) -> bool {
        if !HAS_CLOCK || self.elapsed >= limit {
            return false;
        }
        self.pauses = (self.pauses + 1) % PAUSES_PER_READING;
        if self.pauses != 0 {
            spin_loop();
            return true;
        }
        let started = *self.started.get_or_insert_with(Moment::now);
        let is_due = self.elapsed.saturating_sub(self.last_yield) >= yield_interval;
        if is_due {
            yield_now();
        }
        self.elapsed = Moment::now().nanos_since(started);
        if is_due {
            self.last_yield = self.elapsed;
        }
        true
    }
}
