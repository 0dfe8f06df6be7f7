//! How a job's items are cut into shares, and which tickets stand for them.
//!
//! Cursors hold *tickets*, which only ever grow: an item's ticket is its number plus the job's
//! base, and each job's base lies above the last job's tickets. So a new job resets nothing, and a
//! thread that still holds an old partition can claim nothing.

use std::ops::Range;

use super::tuning::HEAD_START;
use super::Cost;

/// One job's division into shares. Item 0 is in none of them: it is the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Partition {
    /// The ticket of item 0. It is never zero, and identifies the job.
    pub base: u64,
    pub items: usize,
    /// Where the caller's share ends. The other shares divide the rest evenly.
    pub callers_end: usize,
    /// At least 2, and at most `items`.
    pub shares: usize,
}

impl Partition {
    /// The base of the first job on new cursors.
    pub(crate) const FIRST_BASE: u64 = 1;
    /// A job's number of items fits in this many bits.
    pub(crate) const ITEM_BITS: u32 = 44;

    #[inline]
    pub(crate) fn new(base: u64, items: usize, shares: usize, cost: Option<Cost>) -> Self {
        let head_start = cost.map_or(0, |cost| cost.items_in(HEAD_START));
        let others = (items.saturating_sub(head_start) / shares).max(1);
        // The remainder is spread over the other shares too, so that none is much the longest.
        let spare = items - others * shares;
        Self {
            base,
            items,
            callers_end: others + spare.min(head_start.max(1)),
            shares,
        }
    }

    /// Whether cursors that have reached `base` may be used for `items` more. Tickets must never
    /// wrap, so one job may not use up a noticeable part of them.
    #[inline]
    pub(crate) fn fits(base: u64, items: usize) -> bool {
        base < 1 << 63 && (items as u64) < 1 << Self::ITEM_BITS
    }

    /// The base for the job after this one.
    #[inline]
    pub(crate) fn next_base(&self) -> u64 {
        self.base + self.items as u64
    }

    /// The items that the thread with `index` starts with. From `shares` up there are none.
    #[inline]
    pub(crate) fn share(&self, index: usize) -> Range<usize> {
        match index.checked_sub(1) {
            None => 1..self.callers_end,
            Some(_) if index >= self.shares => 0..0,
            Some(_) if self.shares == 2 => self.callers_end..self.items,
            Some(before) => {
                let (rest, others) = (self.items - self.callers_end, self.shares - 1);
                let (least, longer) = (rest / others, rest % others);
                let start = self.callers_end + least * before + before.min(longer);
                start..start + least + usize::from(before < longer)
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn shares_cover_every_item_but_the_first_once_and_no_worker_has_none() {
        let costs = [None, Some(Cost::LEAST), Some(Cost::of(1, 20))];
        for items in [2, 3, 7, 9, 64, 1000, u32::MAX as usize] {
            for (shares, cost) in (2..=items.min(9)).flat_map(|n| costs.map(|cost| (n, cost))) {
                let partition = Partition::new(Partition::FIRST_BASE, items, shares, cost);
                let mut next = 1;
                for index in 0..shares {
                    let share = partition.share(index);
                    assert!(share.start == next && (index == 0 || !share.is_empty()));
                    next = share.end;
                }
                assert!(next == items && partition.share(shares).is_empty());
            }
        }
    }

    #[test]
    fn dear_items_are_shared_evenly_and_cheap_ones_give_the_caller_a_head_start() {
        let lengths = |items, nanos| {
            let partition = Partition::new(1, items, 4, Some(Cost::of(1, nanos)));
            [0, 1, 2, 3].map(|index| partition.share(index).len() + usize::from(index == 0))
        };
        assert_eq!(lengths(7, 9_000), [2, 2, 2, 1]);
        assert_eq!(lengths(430, HEAD_START / 30), [130, 100, 100, 100]);
    }

    #[test]
    fn a_job_that_fits_cannot_wrap_the_tickets() {
        assert!(Partition::fits(Partition::FIRST_BASE, u32::MAX as usize));
        for base in [1, (1 << 63) - 1, 1 << 63, u64::MAX - 5] {
            for items in [6, u32::MAX as usize, usize::MAX] {
                assert!(!Partition::fits(base, items) || base.checked_add(items as u64).is_some());
            }
        }
    }
}
