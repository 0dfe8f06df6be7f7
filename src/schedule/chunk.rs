//! How many items to claim at once.
//!
//! A claim costs an atomic operation and ends a vectorised loop, so cheap items want long runs. But
//! a run cannot be stolen, and the next items may be far dearer than the last.

use std::ops::Range;

use super::tuning::{
    ALIGNMENT, GROWTH, LAST_PART, LONGEST_RUN, MEASURABLE, RUNS_PER_SHARE, RUN_TIME,
};
use super::Cost;
use crate::sync::Moment;

/// One thread's run length in one share.
///
/// A run is `RUN_TIME` of work, at the expected cost or at the cost just measured, whichever is
/// higher. It never takes more than a fair part of what is left, so a wrong estimate still leaves
/// work for thieves.
pub(crate) struct ChunkSize {
    length: usize,
    /// The length at the expected cost.
    expected: Option<usize>,
    /// The length that cuts the share into `RUNS_PER_SHARE`.
    coarse: usize,
    /// When no more items than this are left, one run may take them all.
    last: usize,
    /// The items that have run since the clock was read, and when that was.
    items: usize,
    since: Moment,
    /// The clock is read again when `items` reaches this.
    due: usize,
}

impl ChunkSize {
    /// Whether a share of `items` is worth the clock readings: not if it is only a few runs long.
    #[inline]
    pub(crate) fn is_worth_timing(items: usize, expected: Option<Cost>) -> bool {
        expected.map_or(true, |cost| {
            cost.time_for(items) > LAST_PART as u64 * RUN_TIME
        })
    }

    /// For a share of `items`, whose first starts `now`. Without that the clock is never read, and
    /// runs are as long as is fair.
    #[inline]
    pub(crate) fn new(items: usize, expected: Option<Cost>, now: Option<Moment>) -> Self {
        let expected = now.and(expected).map(|cost| cost.items_in(RUN_TIME));
        let length = now.map_or(usize::MAX, |_| expected.unwrap_or(1));
        Self {
            length,
            expected,
            coarse: items / RUNS_PER_SHARE,
            last: items.min(length) / LAST_PART,
            items: 0,
            since: now.unwrap_or(Moment::NEVER),
            due: if now.is_some() { 1 } else { usize::MAX },
        }
    }

    /// Notes that a run of `items` has ended. Returns their cost, if that has just been measured.
    #[inline]
    pub(crate) fn record(&mut self, items: usize) -> Option<Cost> {
        self.items += items;
        if self.items < self.due {
            return None;
        }
        let now = Moment::now();
        let nanos = now.nanos_since(std::mem::replace(&mut self.since, now));
        self.adjust(nanos)
    }

    #[inline]
    fn adjust(&mut self, nanos: u64) -> Option<Cost> {
        let items = std::mem::take(&mut self.items);
        let measured = (nanos >= MEASURABLE).then(|| Cost::of(items, nanos));
        let grown = items.saturating_mul(GROWTH as usize);
        self.length = match (measured, self.expected) {
            (Some(cost), expected) => {
                let fine = cost.items_in(RUN_TIME).min(expected.unwrap_or(usize::MAX));
                // Items that cost less than the least are being skipped, as after an error.
                let longest = match cost {
                    Cost::LEAST => grown.max(cost.items_in(LONGEST_RUN)),
                    _ => cost.items_in(LONGEST_RUN),
                };
                fine.max(longest.min(self.coarse))
            }
            (None, Some(expected)) => expected.max(grown.min(self.coarse)),
            (None, None) => grown,
        };
        self.due = self.length / 2 + 1;
        measured
    }

    /// The length of the next run, which takes at most one of `parts` of the `unclaimed` items.
    #[inline]
    pub(crate) fn next(&self, unclaimed: &Range<usize>, parts: usize) -> usize {
        // The usual case is spared a division.
        let fair = match parts {
            2 => unclaimed.len().div_ceil(2),
            _ => unclaimed.len().div_ceil(parts),
        };
        let length = self.length.min(fair.max(self.last.min(unclaimed.len())));
        match (length < 4 * ALIGNMENT, unclaimed.start % ALIGNMENT) {
            (true, _) => length.max(1),
            (false, 0) => length - length % ALIGNMENT,
            (false, past) => ALIGNMENT - past,
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// The first runs in a share of `items` that each take `nanos`, when `expected` was the guess.
    fn lengths(items: usize, expected: Option<u64>, nanos: u64) -> [usize; 4] {
        let mut chunk = ChunkSize::new(
            items,
            expected.map(|nanos| Cost::of(1, nanos)),
            Some(Moment::now()),
        );
        let mut length = 1;
        [(); 4].map(|()| {
            chunk.items = length;
            chunk.adjust(length as u64 * nanos);
            length = chunk.next(&(0..items), 2);
            length
        })
    }

    #[test]
    fn a_run_takes_the_run_time_at_the_expected_cost() {
        assert_eq!(lengths(1000, Some(25), 25), [120; 4]);
    }

    #[test]
    fn runs_of_an_unknown_loop_grow_until_they_can_be_timed() {
        assert_eq!(lengths(1000, None, 25), [8, 64, 120, 120]);
    }

    #[test]
    fn cheap_items_in_a_dear_loop_get_short_runs_and_so_do_dear_items_in_a_cheap_one() {
        assert_eq!(lengths(500, Some(500), 25), [6; 4]);
        assert_eq!(lengths(100, Some(2), 30_000), [1; 4]);
    }

    #[test]
    fn a_large_share_gets_long_runs_but_not_endless_ones() {
        assert_eq!(lengths(32 * RUNS_PER_SHARE, Some(1000), 1000), [32; 4]);
        assert_eq!(lengths(1 << 30, Some(1000), 1000), [64; 4]);
    }

    #[test]
    fn one_quick_item_does_not_make_the_next_run_endless() {
        assert_eq!(lengths(usize::MAX, Some(25), 25), [120, 2560, 2560, 2560]);
    }

    #[test]
    fn an_endless_loop_whose_items_are_skipped_ends_on_a_slow_machine_too() {
        let mut chunk = ChunkSize::new(usize::MAX, None, Some(Moment::now()));
        let mut unclaimed = 1..usize::MAX;
        for _ in 0..1000 {
            let length = chunk.next(&unclaimed, 2).min(unclaimed.len());
            (unclaimed.start, chunk.items) = (unclaimed.start + length, length);
            chunk.adjust(RUN_TIME);
        }
        assert!(unclaimed.is_empty(), "{unclaimed:?}");
    }

    #[test]
    fn a_fair_part_of_what_is_left_stays_for_thieves() {
        let chunk = ChunkSize::new(0, None, None);
        assert_eq!(
            [100, 3, 1].map(|left| chunk.next(&(0..left), 2)),
            [50, 2, 1]
        );
        assert_eq!(chunk.next(&(0..100), 5), 20);
    }

    #[test]
    fn a_short_share_is_taken_in_three_runs() {
        assert!(!ChunkSize::is_worth_timing(
            100,
            Some(Cost::of(100, 10_000))
        ));
        let chunk = ChunkSize::new(100, None, None);
        assert_eq!(
            [0, 50, 75].map(|start| chunk.next(&(start..100), 2)),
            [50, 25, 25]
        );
    }

    #[test]
    fn long_runs_start_aligned() {
        let chunk = ChunkSize::new(0, None, None);
        assert_eq!(
            [1, 32].map(|start| chunk.next(&(start..1000), 2)),
            [31, 480]
        );
    }
}
