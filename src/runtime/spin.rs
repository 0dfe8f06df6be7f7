//! How a waiting thread passes the time: first by spinning, and then in timed sleeps.

use std::time::Duration;

use crate::schedule::tuning::{NAP_TIMES, PAUSES_PER_READING, YIELD_INTERVAL};
use crate::sync::{spin_loop, yield_now, Moment, HAS_CLOCK};

/// The pauses between one thread's polls, and the time that they have taken.
pub(super) struct Spinner {
    pauses: u32,
    /// Not read for a wait that is over within a few pauses.
    started: Option<Moment>,
    elapsed: u64,
    next_yield: u64,
}

impl Spinner {
    #[inline]
    pub(super) fn new() -> Self {
        Self {
            pauses: 0,
            started: None,
            elapsed: 0,
            next_yield: YIELD_INTERVAL,
        }
    }

    /// About how many nanoseconds it has spun for.
    #[inline]
    pub(super) fn elapsed(&self) -> u64 {
        self.elapsed
    }

    #[inline]
    pub(super) fn has_paused(&self) -> bool {
        self.pauses > 0 || self.started.is_some()
    }

    /// Pauses for a moment. False, without a pause, once `limit` nanoseconds have passed.
    #[inline]
    pub(super) fn pause(&mut self, limit: u64) -> bool {
        if !HAS_CLOCK || self.elapsed >= limit {
            return false;
        }
        self.pauses = (self.pauses + 1) % PAUSES_PER_READING;
        if self.pauses != 0 {
            spin_loop();
            return true;
        }
        if self.elapsed >= self.next_yield {
            yield_now();
            self.next_yield = self.elapsed.saturating_add(YIELD_INTERVAL);
        }
        let now = Moment::now();
        self.elapsed = now.nanos_since(*self.started.get_or_insert(now));
        true
    }
}

/// The lengths of a thread's timed sleeps, which double while nothing needs it.
pub(super) struct Naps(u64);

impl Naps {
    pub(super) fn new() -> Self {
        Self(NAP_TIMES[0])
    }

    pub(super) fn next(&mut self) -> Duration {
        let longer = NAP_TIMES[1].min(2 * self.0);
        Duration::from_nanos(std::mem::replace(&mut self.0, longer))
    }
}
