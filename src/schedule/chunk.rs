//! How many items to claim at once, and how soon to steal.
//!
//! A claim costs an atomic operation and ends a vectorised loop, so cheap items want long runs. But
//! a run cannot be stolen, and the next items may be far heavier than the last, so runs are kept as
//! short as their overhead allows. Nothing here affects which items run, only how fast.

use std::ops::Range;

use super::forecast::Outlook;
use crate::sync::Moment;

/// No run is shorter than this, in nanoseconds: a claim would cost a tenth of it.
const SHORT_RUN: u64 = 250;
/// A run this long hides the cost of a claim, even if the cursor is in another core's cache.
const FAIR_RUN: u64 = 2_500;
/// Nothing is gained by a run longer than this.
const LONG_RUN: u64 = 20_000;
/// A run may grow to `FAIR_RUN` if that takes no more items than this.
const FEW_ITEMS: usize = 8;
/// A run may grow to `LONG_RUN` if that takes no more than one part in this many of the share.
const RUNS_PER_SHARE: usize = 64;
/// Vectorised items get fewer runs: each claim waits for the loop's stores.
const VECTORISED_RUNS_PER_SHARE: usize = 16;
/// A run is at most this many times as long as the last: a few items say little about the rest.
const GROWTH: usize = 32;
/// Long runs start at multiples of this many items.
const ALIGNMENT: usize = 32;
/// A merging job's run is one part in this many of what is left.
const MERGED_PARTS: usize = 4;
/// Once the length has settled, the clock is read after this many runs.
const RUNS_PER_READING: u32 = 8;

/// How long a thread lets others finish before it steals: in general, and at most among vectorised
/// items, where it is one part in `PATIENT_PART` of the thread's own time.
const PATIENCE: u64 = 1_000;
const VECTORISED_PATIENCE: u64 = 7_000;
const PATIENT_PART: u64 = 8;

/// Items that take no more than a nanosecond each are probably vectorised, and so all alike.
#[inline]
fn are_vectorised(items: usize, nanos: u64) -> bool {
    items as u64 >= nanos
}

/// How long to wait before stealing, after `worked` nanoseconds on a share of about `items`. Looking
/// at a cursor takes it out of its owner's cache, and a stolen item drags its data along, which for
/// vectorised items can take longer than the work.
#[inline]
pub(crate) fn patience(outlook: Outlook, items: usize, worked: u64) -> u64 {
    let usual = match outlook {
        Outlook::Even(_) => PATIENCE,
        _ => PATIENCE.min(worked / 2),
    };
    match are_vectorised(items, worked) {
        true => usual.max(VECTORISED_PATIENCE.min(worked / PATIENT_PART)),
        false => usual,
    }
}

/// Adjusts the `length` of a run so that long ones start at a multiple of `ALIGNMENT`. Vector loads
/// and stores that straddle cache lines would slow an elementwise loop by a tenth.
#[inline]
pub(super) fn aligned(unclaimed: &Range<usize>, length: usize) -> usize {
    match (length < 4 * ALIGNMENT, unclaimed.start % ALIGNMENT) {
        (true, _) => length,
        (false, 0) if length >= unclaimed.len() => length,
        (false, 0) => length - length % ALIGNMENT,
        (false, past) => ALIGNMENT - past,
    }
}

/// One thread's estimate of the right run length in one share. It starts at one item in each
/// share: a thief that kept its length would take a victim's heavy items all at once.
pub(crate) struct ChunkSize {
    length: usize,
    /// The items in the share.
    share: usize,
    /// Items claimed since the clock was read.
    items: usize,
    /// When that was.
    since: Moment,
    runs_until_reading: u32,
    /// While this is not `Unknown`, the clock is not read.
    outlook: Outlook,
}

impl ChunkSize {
    /// For a share of `share` items, in which the first run starts `now`.
    #[inline]
    pub(crate) fn new(outlook: Outlook, share: usize, now: Moment) -> Self {
        Self {
            length: 1,
            share,
            items: 0,
            since: now,
            runs_until_reading: 1,
            outlook,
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
        // The rest is left for thieves.
        let most = if contended {
            left.div_ceil(3)
        } else {
            left.div_ceil(2)
        };
        match self.outlook {
            Outlook::Unknown => (),
            Outlook::Merging if self.items > 0 => return left.div_ceil(MERGED_PARTS),
            Outlook::Merging => (),
            // Another thread has had the time to come here, so the forecast was wrong.
            _ if contended => {
                (self.outlook, self.items, self.since) = (Outlook::Unknown, 0, Moment::now());
                self.runs_until_reading = 1;
            }
            // If the item blocks, it keeps no other from a thread that has no share.
            _ if self.items == 0 => (),
            Outlook::Even(halvings) => {
                let last = self.share.checked_shr(halvings.into()).unwrap_or(0);
                return if left <= last { left } else { most };
            }
            // One short run gives a worker that time, if the items have grown.
            Outlook::Brief if self.items == 1 => return most.min(ALIGNMENT - 1),
            Outlook::Brief => return left,
        }
        if most > 1 && self.items > 0 && (self.runs_until_reading == 0 || contended) {
            let now = Moment::now();
            self.adjust(now.nanos_since(self.since), left, contended);
            self.since = now;
        }
        self.length.min(most)
    }

    /// Sets the length from the time that the items since the last reading took.
    #[inline]
    fn adjust(&mut self, elapsed: u64, left: usize, contended: bool) {
        let in_long_run = (self.items as u64).saturating_mul(LONG_RUN) / elapsed.max(1);
        let within =
            |nanos| usize::try_from(in_long_run / (LONG_RUN / nanos)).unwrap_or(usize::MAX);

        // Where other threads are claiming too, they take over whatever a long run leaves.
        let few = FEW_ITEMS.max(if contended { left / 4 } else { 0 });
        let runs = match are_vectorised(self.items, elapsed) {
            true => VECTORISED_RUNS_PER_SHARE,
            false => RUNS_PER_SHARE,
        };
        let length = within(SHORT_RUN)
            .max(within(FAIR_RUN).min(few))
            .max(within(LONG_RUN).min(self.share / runs));
        let allowed = self.length.saturating_mul(GROWTH);
        // A short time is mostly the overhead of measuring it.
        let settled = length <= allowed && elapsed >= SHORT_RUN * 3 / 4;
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
        let mut pace = ChunkSize::new(Outlook::Unknown, share, Moment::now());
        let step = |_| {
            pace.record(pace.length);
            pace.adjust(pace.items as u64 * picos / 1000, share, contended);
            pace.length
        };
        (0..4).map(step).collect()
    }

    #[test]
    fn runs_of_cheap_items_grow_to_a_slice_of_the_share() {
        assert_eq!(lengths(1 << 19, 2000, false), [32, 1024, 8192, 8192]);
        assert_eq!(lengths(1 << 19, 100, false), [32, 1024, 32768, 32768]);
    }

    #[test]
    fn a_small_share_is_taken_in_short_runs() {
        assert_eq!(lengths(500, 25_000, false), [10; 4]);
        assert_eq!(lengths(32, 500_000, false), [5; 4]);
    }

    #[test]
    fn a_contended_share_is_taken_in_longer_runs() {
        assert_eq!(lengths(4000, 10_000, true), [32, 250, 250, 250]);
    }

    #[test]
    fn a_thief_waits_longer_among_vectorised_items() {
        let waits = [
            (32, 600),
            (32, 48_000),
            (1 << 19, 48_000),
            (1 << 23, 900_000),
        ];
        let waits = waits.map(|(items, worked)| patience(Outlook::Unknown, items, worked));
        assert_eq!(waits, [300, 1000, 6000, 7000]);
        assert_eq!(patience(Outlook::Even(0), 32, 600), 1000);
    }

    #[test]
    fn long_runs_start_aligned() {
        assert_eq!(
            [127, 128].map(|length| aligned(&(1..1000), length)),
            [127, 31]
        );
        assert_eq!(
            [500, 968].map(|length| aligned(&(32..1000), length)),
            [480, 968]
        );
    }

    #[test]
    fn heavy_items_are_taken_one_by_one() {
        assert_eq!(lengths(1 << 19, 30_000_000, true), [1; 4]);
    }

    #[test]
    fn half_of_what_is_left_stays_for_thieves() {
        let mut pace = ChunkSize::new(Outlook::Unknown, 640, Moment::now());
        pace.length = 1000;
        assert_eq!(
            [600, 30, 12].map(|left| pace.length(left, false)),
            [300, 15, 6]
        );
    }

    /// The runs that take a share of 1,000, if another thread comes before run `contended_at`.
    fn runs(outlook: Outlook, contended_at: usize) -> impl Iterator<Item = usize> {
        let (mut pace, mut left) = (ChunkSize::new(outlook, 1000, Moment::now()), 1000);
        (0..).map_while(move |run| {
            let length = pace.length(left, run == contended_at).min(left);
            pace.record(length);
            left -= length;
            (length > 0).then_some(length)
        })
    }

    #[test]
    fn a_brief_job_takes_three_runs() {
        assert!(runs(Outlook::Brief, 99).eq([1, 31, 968]));
    }

    #[test]
    fn an_even_share_is_halved_as_often_as_forecast() {
        assert!(runs(Outlook::Even(0), 99).eq([1, 999]));
        assert!(runs(Outlook::Even(3), 99).eq([1, 500, 250, 125, 124]));
        assert!(runs(Outlook::Even(4), 99).skip(4).eq([62, 62]));
        assert_eq!(runs(Outlook::Even(200), 99).count(), 11);
    }

    #[test]
    fn a_merging_job_takes_a_quarter_at_a_time_whatever_happens() {
        assert!(runs(Outlook::Merging, 2).take(4).eq([1, 250, 188, 141]));
    }

    #[test]
    fn a_forecast_is_dropped_when_another_thread_comes() {
        assert!(runs(Outlook::Brief, 2).take(3).eq([1, 31, 1]));
        assert!(runs(Outlook::Even(3), 2).take(3).eq([1, 500, 1]));
    }
}
