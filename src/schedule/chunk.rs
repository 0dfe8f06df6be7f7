//! How many items to claim at once.
//!
//! A claim costs an atomic operation and ends a vectorised loop, so cheap items want long runs. But
//! a run cannot be stolen, and the next items may be far dearer than the last.

use std::ops::Range;

use super::tuning::{
    ALIGNMENT, GROWTH, LAST_PART, LONGEST_RUN, MEASURABLE, RUNS_PER_SHARE, RUN_TIME,
    WORK_PER_THREAD,
};
use super::Cost;
use crate::sync::Moment;

/// One thread's run length in one share.
///
/// The first few items are a *probe*, which is timed before any long run is claimed. From then on a run
/// is `RUN_TIME` of work, at the expected cost or at the cost just measured, whichever is higher. It
/// never takes more than a fair part of what is left, so a wrong estimate still leaves work for thieves.
pub(crate) struct ChunkSize {
    length: usize,
    expected: Option<Cost>,
    /// Whether the body treats a run as one piece of work, and so wants the longest that are fair.
    merges: bool,
    /// The length that cuts the share into `RUNS_PER_SHARE`.
    coarse: usize,
    /// When no more items than this are left, one run may take them all.
    last: usize,
    /// The items that have run since the last measurement, and when that was.
    items: usize,
    since: Moment,
    /// The clock is read again when `items` reaches this.
    due: usize,
}

impl ChunkSize {
    /// For a share of `items`, whose first starts `now`, as a run of its own.
    #[inline]
    pub(crate) fn new(items: usize, expected: Option<Cost>, merges: bool, now: Moment) -> Self {
        // Where little or nothing is expected, other threads may be waiting for the first measurement.
        let is_long = |cost: &Cost| !merges && cost.time_for(items) > MEASURABLE;
        let probe = (expected.filter(is_long)).map_or(1, |cost| {
            cost.items_in(MEASURABLE).min(items / (2 * LAST_PART))
        });
        Self {
            length: probe.saturating_sub(1),
            expected,
            merges,
            coarse: items / RUNS_PER_SHARE,
            last: items / LAST_PART,
            items: 0,
            since: now,
            due: probe,
        }
    }

    /// Notes that a run of `items` has ended, and that `left` are unclaimed. Returns the cost of an item,
    /// if that has just been measured.
    #[inline]
    pub(crate) fn record(&mut self, items: usize, left: usize) -> Option<Cost> {
        self.items += items;
        if self.items < self.due || left <= 1 {
            return None;
        }
        let now = Moment::now();
        let measured = self.adjust(now.nanos_since(self.since), left);
        if measured.is_some() {
            self.since = now;
        }
        measured
    }

    /// Sets the next length, given that the items since the last measurement took `nanos`.
    #[inline]
    fn adjust(&mut self, nanos: u64, left: usize) -> Option<Cost> {
        // A time that is too short to measure only shows how dear an item can be at most.
        let cost = Cost::of(self.items, nanos);
        // The items that made the last call dear may be yet to come.
        let feared = cost.max(self.expected.unwrap_or(cost));
        let grown = self.items.saturating_mul(GROWTH as usize);
        if self.merges || feared.time_for(left) < WORK_PER_THREAD && self.last <= grown {
            (self.length, self.due) = (usize::MAX, usize::MAX);
            if !self.merges {
                // Two more runs will do.
                self.last = left / 2;
            }
            return None;
        }
        let fine = feared.items_in(RUN_TIME);
        if nanos < MEASURABLE {
            // The probe goes on.
            self.length = (cost.items_in(MEASURABLE).min(grown)).min(fine.max(self.coarse));
            return None;
        }
        let mut longest = cost.items_in(LONGEST_RUN);
        // Items that cost less than the least are being skipped, as after an error.
        if cost == Cost::LEAST {
            longest = longest.max(grown);
        }
        self.length = fine.max(longest.min(self.coarse));
        // A reading is not worth its cost when only a few runs are left.
        let is_nearly_done = left / LAST_PART < self.length;
        self.due = if is_nearly_done {
            usize::MAX
        } else {
            self.length / 2 + 1
        };
        (self.items, self.last) = (0, self.last.min(self.length / 2));
        Some(cost)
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
        if length < 4 * ALIGNMENT || length == unclaimed.len() {
            return length.max(1);
        }
        match unclaimed.start % ALIGNMENT {
            0 => length - length % ALIGNMENT,
            past => ALIGNMENT - past,
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// The runs in a share of `items` that each take `nanos`, when `expected` was the guess; and how often
    /// the clock was read.
    fn runs(
        items: usize,
        expected: Option<u64>,
        nanos: impl Fn(usize) -> u64,
    ) -> (Vec<usize>, usize) {
        let expected = expected.map(|nanos| Cost::of(1, nanos));
        let mut chunk = ChunkSize::new(items, expected, false, Moment::now());
        let (mut runs, mut done, mut elapsed, mut readings) = (Vec::new(), 0, 0, 0);
        while done < items && runs.len() < 1000 {
            let length = if done == 0 {
                1
            } else {
                chunk.next(&(done..items), 2)
            };
            elapsed += nanos(done) * length as u64;
            (done, chunk.items) = (done + length, chunk.items + length);
            runs.push(length);
            if chunk.items >= chunk.due && items - done > 1 {
                readings += 1;
                if chunk.adjust(elapsed, items - done).is_some() {
                    elapsed = 0;
                }
            }
        }
        (runs, readings)
    }

    fn longest(items: usize, expected: Option<u64>, nanos: u64) -> usize {
        runs(items, expected, |_| nanos)
            .0
            .into_iter()
            .max()
            .unwrap()
    }

    #[test]
    fn a_run_after_the_probe_takes_the_run_time_whatever_was_expected_of_the_items() {
        for expected in [None, Some(1), Some(100)] {
            let (runs, _) = runs(1000, expected, |_| 100);
            assert!(runs[0] + runs[1] <= 1000 / 8, "{runs:?}");
            assert_eq!(runs[2..].iter().max(), Some(&(RUN_TIME as usize / 100)));
        }
    }

    #[test]
    fn cheap_items_in_a_dear_loop_get_short_runs_and_so_do_dear_items_in_a_cheap_one() {
        assert!(longest(500, Some(500), 100) <= RUN_TIME as usize / 500);
        let (runs, _) = runs(128, Some(2), |_| 30_000);
        assert!(
            runs[1] < 128 / 8 && runs[2..].iter().all(|&run| run == 1),
            "{runs:?}"
        );
    }

    #[test]
    fn dear_items_get_short_runs_wherever_they_lie_among_cheap_ones() {
        for start in (0..=480).step_by(20) {
            let is_dear = |item| (start..start + 20).contains(&item);
            let (runs, _) = runs(
                500,
                Some(500),
                |item| if is_dear(item) { 24_000 } else { 20 },
            );
            assert!(runs.iter().all(|&run| run <= 6), "{start}: {runs:?}");
        }
    }

    #[test]
    fn a_short_loop_takes_few_readings_and_few_runs() {
        for items in [3, 9, 64, 500] {
            let (runs, readings) = runs(items, Some(1), |_| 1);
            assert!(runs.len() <= 7 && readings <= 2, "{runs:?} {readings}");
        }
    }

    #[test]
    fn a_large_share_gets_long_runs_but_not_endless_ones() {
        assert_eq!(longest(32 * RUNS_PER_SHARE, Some(1000), 1000), 32);
        assert_eq!(longest(1 << 30, Some(1000), 1000), 64);
    }

    #[test]
    fn one_quick_item_does_not_make_the_next_run_endless() {
        let (runs, _) = runs(usize::MAX, None, |item| if item == 0 { 0 } else { 25 });
        assert!(runs.iter().all(|&run| run < 3000), "{runs:?}");
    }

    #[test]
    fn an_endless_loop_whose_items_are_skipped_ends_on_a_slow_machine_too() {
        let mut chunk = ChunkSize::new(usize::MAX, None, false, Moment::now());
        let mut unclaimed = 1..usize::MAX;
        for _ in 0..1000 {
            let length = chunk.next(&unclaimed, 2).min(unclaimed.len());
            (unclaimed.start, chunk.items) = (unclaimed.start + length, length);
            chunk.adjust(RUN_TIME, unclaimed.len());
        }
        assert!(unclaimed.is_empty(), "{unclaimed:?}");
    }

    /// One whose runs are as long as is fair.
    fn untimed() -> ChunkSize {
        let mut chunk = ChunkSize::new(0, None, true, Moment::now());
        chunk.record(1, 2);
        chunk
    }

    #[test]
    fn a_fair_part_of_what_is_left_stays_for_thieves() {
        let chunk = untimed();
        assert_eq!(
            [100, 3, 1].map(|left| chunk.next(&(0..left), 2)),
            [50, 2, 1]
        );
        assert_eq!(chunk.next(&(0..100), 5), 20);
    }

    #[test]
    fn long_runs_start_aligned() {
        assert_eq!(
            [1, 32].map(|start| untimed().next(&(start..1000), 2)),
            [31, 480]
        );
    }
}
