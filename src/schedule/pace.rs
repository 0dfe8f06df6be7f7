//! How many items to claim at once.
//!
//! A claim costs an atomic operation and ends a vectorised loop, so cheap items want long runs. But
//! a run cannot be stolen, and the next items may be far heavier than the last, so runs are kept as
//! short as their overhead allows. Nothing here affects which items run, only how fast.

use crate::sync::Moment;

/// A run this long, in nanoseconds, hides the cost of a claim on a cursor that no one else moves.
const SHORT_RUN: u64 = 250;
/// A run this long hides the cost of fetching the cursor from another core.
const CONTENDED_RUN: u64 = 3_000;
/// Nothing is gained by a run longer than this.
const LONG_RUN: u64 = 20_000;
/// Between `SHORT_RUN` and `LONG_RUN`, a share is taken in this many runs.
const RUNS_PER_SHARE: usize = 64;
/// A run is at most this many times as long as the last: a few items say little about the rest.
const GROWTH: usize = 16;
/// Once the length has settled, the clock is read after this many runs.
const RUNS_PER_READING: u32 = 8;

/// One thread's estimate of the right run length in one share. It starts at one item in each
/// share: a thief that kept its length would take a victim's heavy items all at once.
pub(crate) struct Pace {
    length: usize,
    /// The share's size over `RUNS_PER_SHARE`.
    slice: usize,
    /// Items claimed since the clock was read.
    items: usize,
    since: Moment,
    runs_until_reading: u32,
}

impl Pace {
    /// `now` is when the first run starts.
    #[inline]
    pub(crate) fn new(share: usize, now: Moment) -> Self {
        Self {
            length: 1,
            slice: share / RUNS_PER_SHARE,
            items: 0,
            since: now,
            runs_until_reading: 1,
        }
    }

    /// Notes that a run of `items` is about to start.
    #[inline]
    pub(crate) fn record(&mut self, items: usize) {
        self.items += items;
        self.runs_until_reading = self.runs_until_reading.saturating_sub(1);
    }

    /// The length of the next run, when `left` items are unclaimed.
    #[inline]
    pub(super) fn length(&mut self, left: usize, contended: bool) -> usize {
        // Half is left for thieves, until what is left is too little to matter.
        let most = (left / 2).max(self.slice);
        if most > 1 && (self.runs_until_reading == 0 || contended && self.items > 0) {
            let now = Moment::now();
            self.adjust(now.nanos_since(self.since), left, contended);
            self.since = now;
        }
        self.length.min(most)
    }

    /// Sets the length from the time that the items since the last reading took.
    #[inline]
    fn adjust(&mut self, elapsed: u64, left: usize, contended: bool) {
        let (items, elapsed) = (self.items as u64, elapsed.max(1));
        let in_long_run = items.saturating_mul(LONG_RUN) / elapsed;
        let within =
            |nanos| usize::try_from(in_long_run / (LONG_RUN / nanos)).unwrap_or(usize::MAX);

        let mut length = within(SHORT_RUN).max(within(LONG_RUN).min(self.slice));
        if contended {
            length = length.max(within(CONTENDED_RUN).min(left / 4));
        }
        let allowed = self.length.saturating_mul(GROWTH);
        let settled = length / 2 < self.length;
        self.runs_until_reading = if settled { RUNS_PER_READING } else { 1 };
        self.length = length.clamp(1, allowed);
        self.items = 0;
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// The lengths chosen after each reading, in a share whose items each take `picos`.
    fn lengths(share: usize, picos: u64, contended: bool) -> Vec<usize> {
        let mut pace = Pace::new(share, Moment::now());
        let step = |_| {
            pace.record(pace.length);
            pace.adjust(pace.items as u64 * picos / 1000, share, contended);
            pace.length
        };
        (0..5).map(step).collect()
    }

    #[test]
    fn runs_of_cheap_items_grow_to_a_slice_of_the_share() {
        assert_eq!(lengths(1 << 19, 100, false), [16, 256, 4096, 8192, 8192]);
    }

    #[test]
    fn a_small_share_is_taken_in_short_runs() {
        assert_eq!(lengths(500, 25_000, false), [10; 5]);
    }

    #[test]
    fn a_contended_share_is_taken_in_longer_runs() {
        assert_eq!(lengths(4000, 10_000, true), [16, 256, 333, 333, 333]);
    }

    #[test]
    fn heavy_items_are_taken_one_by_one() {
        assert_eq!(lengths(1 << 19, 30_000_000, true), [1; 5]);
    }

    #[test]
    fn half_of_what_is_left_stays_for_thieves() {
        let mut pace = Pace::new(640, Moment::now());
        pace.length = 1000;
        assert_eq!(
            [600, 30, 12].map(|left| pace.length(left, false)),
            [300, 15, 10]
        );
    }
}
