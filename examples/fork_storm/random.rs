//! Random choices and pauses.

use std::ops::RangeInclusive;
use std::time::Duration;

/// A xorshift generator.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1)
    }

    pub fn pick(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        range.start() + (self.0 >> 32) as usize % (range.end() - range.start() + 1)
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.pick(1..=times) == 1
    }

    /// A time of `mean_micros` on average.
    pub fn time(&mut self, mean_micros: usize) -> Duration {
        Duration::from_micros(self.pick(0..=2 * mean_micros) as u64)
    }

    pub fn nap(&mut self, mean_micros: usize) {
        std::thread::sleep(self.time(mean_micros));
    }
}
