//! How a job's items are cut into shares, and which tickets stand for them.
//!
//! Cursors hold *tickets*, which only ever grow: an item's ticket is its number plus the job's
//! base, and each job's base lies above the last job's tickets. So a new job resets nothing, and a
//! thread that still holds an old partition can claim nothing.

use std::ops::Range;

/// One job's division into equal shares, which is the same for any loop of its length and width, so
/// that each thread meets the same data again. No cursor offers item 0: it is the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Partition {
    /// The ticket of item 0. It is never zero, and identifies the job.
    pub base: u64,
    pub items: usize,
    /// At least 2, and at most `items`.
    pub shares: usize,
}

impl Partition {
    /// The base of the first job on new cursors.
    pub(crate) const FIRST_BASE: u64 = 1;
    /// A job's number of items fits in this many bits.
    pub(crate) const ITEM_BITS: u32 = 44;

    #[inline]
    pub(crate) fn new(base: u64, items: usize, shares: usize) -> Self {
        Self {
            base,
            items,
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

    /// How many items each share has at least, and how many shares have one more.
    #[inline]
    pub(crate) fn share_size(&self) -> (usize, usize) {
        match self.shares {
            // The usual case is spared a division.
            2 => (self.items / 2, self.items % 2),
            shares => (self.items / shares, self.items % shares),
        }
    }

    /// The items that the thread with `index` starts with. From `shares` up there are none.
    #[inline]
    pub(crate) fn share(&self, index: usize) -> Range<usize> {
        let (least, longer) = self.share_size();
        let start = |index: usize| least * index + index.min(longer);
        match index < self.shares {
            true => start(index).max(1)..start(index + 1),
            false => 0..0,
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn shares_cover_every_item_but_the_first_once_and_no_worker_has_none() {
        for items in [2, 3, 7, 9, 64, 1000, u32::MAX as usize] {
            for shares in 2..=items.min(9) {
                let partition = Partition::new(Partition::FIRST_BASE, items, shares);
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
    fn a_job_that_fits_cannot_wrap_the_tickets() {
        assert!(Partition::fits(Partition::FIRST_BASE, u32::MAX as usize));
        for base in [1, (1 << 63) - 1, 1 << 63, u64::MAX - 5] {
            for items in [6, u32::MAX as usize, usize::MAX] {
                assert!(!Partition::fits(base, items) || base.checked_add(items as u64).is_some());
            }
        }
    }
}
