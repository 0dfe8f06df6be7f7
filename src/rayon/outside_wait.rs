//! How a thread waits for work that it has given to a pool from outside.
//!
//! It offers its core at every turn, because one of the pool's threads may share that core. That saves
//! both wake-ups. But if a stranger takes the core, it keeps it for a whole time slice, whereas a
//! sleeper would be woken at once. So after a caller has come back late, callers sleep for a while.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::runtime::SpinTime;
use crate::schedule::tuning::{LATE_RETURN, LATE_RETURN_PENALTY, STALL_TIME};
use crate::sync::{Moment, Padded};

/// Its times are nanoseconds since `epoch`. They are Relaxed, since they are only hints.
pub(super) struct OutsideWait {
    spin: SpinTime,
    epoch: Moment,
    /// When the last task from outside ended.
    ended_at: Padded<AtomicU64>,
    /// Until when callers do not spin.
    crowded_until: AtomicU64,
}

impl OutsideWait {
    pub(super) fn new(spin: SpinTime) -> Self {
        Self {
            spin,
            epoch: Moment::now(),
            ended_at: Padded::default(),
            crowded_until: AtomicU64::new(0),
        }
    }

    #[inline]
    fn now(&self) -> u64 {
        Moment::now().nanos_since(self.epoch)
    }

    /// Notes that one of the pool's threads has finished a task that came from outside.
    #[inline]
    pub(super) fn note_end(&self) {
        self.ended_at.store(self.now(), Relaxed);
    }

    /// Calls `wait` with the way in which it should spin.
    #[inline]
    pub(super) fn run(&self, wait: impl FnOnce(&SpinTime)) {
        let start = self.now();
        if start < self.crowded_until.load(Relaxed) {
            return wait(&self.spin.fixed(0));
        }
        wait(&self.spin);
        let end = self.now();
        if end.saturating_sub(start) > LATE_RETURN {
            let delay = end.saturating_sub(self.ended_at.load(Relaxed));
            if delay > LATE_RETURN {
                let penalty = delay.saturating_mul(LATE_RETURN_PENALTY).min(STALL_TIME);
                (self.crowded_until).store(end.saturating_add(penalty), Relaxed);
            }
        }
    }
}
