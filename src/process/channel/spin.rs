//! A brief spin before blocking. Waking a sleeping core costs more than a whole short call.

use std::time::{Duration, Instant};

/// How long to spin: long enough for a peer that had blocked to wake up and answer.
const SPIN: Duration = Duration::from_micros(100);
/// After spins that failed, at most this many waits go without one.
const MAX_PAUSE: u32 = 256;

/// Spins while spinning pays, and backs off when answers are slow or the cores are busy.
#[derive(Debug, Default)]
pub(crate) struct ChannelSpinner {
    /// How many of the next waits go without a spin.
    skip: u32,
    /// What `skip` becomes if the next spin fails.
    pause: u32,
}

impl ChannelSpinner {
    /// Repeats `attempt` for a moment, and returns its first answer. It may not try at all.
    pub(crate) fn spin<T>(&mut self, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }
        let started = Instant::now();
        while started.elapsed() < SPIN {
            if let Some(answer) = attempt() {
                self.pause /= 2;
                return Some(answer);
            }
            // Yield, because the peer may be waiting to run on this core.
            std::thread::yield_now();
        }
        self.skip = self.pause;
        self.pause = (self.pause * 2 + 1).min(MAX_PAUSE);
        None
    }
}
