//! How a job's items are cut into shares, and which tickets stand for them.
//!
//! Cursors count *tickets*, which only ever grow: each job on a set of cursors starts at a higher
//! ticket than the last one ended on. So a new job resets nothing, and a thread that still holds an
//! old plan finds each of its shares used up.

use std::ops::Range;

/// How to cut a job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Split {
    /// At least 1.
    pub shares: u16,
    /// The items in the first share: at least 1, and all of them if there is no other.
    pub callers: usize,
}

impl Split {
    #[inline]
    pub(crate) fn whole(items: usize) -> Self {
        Self {
            shares: 1,
            callers: items,
        }
    }
}

/// One job's division into shares. Item 0 counts toward the first, but no ticket stands for it: it
/// is the caller's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Partition {
    /// The first ticket of every share. It is never zero, and identifies the job.
    pub base: u64,
    /// The number of items in the first share.
    pub callers: usize,
    /// The number of items in each of the others, at least.
    pub least: usize,
    /// How many of those, from the second share on, have one item more.
    pub longer: u16,
    pub shares: u16,
}

/// A stretch of items, and the tickets that stand for them.
#[derive(Clone, Debug)]
pub(super) struct Share {
    pub tickets: Range<u64>,
    pub first_item: usize,
}

impl Partition {
    /// The base of the first job on new cursors. Any number of items fits after it.
    pub(crate) const FIRST_BASE: u64 = 1;

    #[inline]
    pub(crate) fn new(base: u64, items: usize, Split { shares, callers }: Split) -> Self {
        let rest = items - callers;
        let (least, longer) = match usize::from(shares) - 1 {
            0 | 1 => (rest, 0),
            others => (rest / others, (rest % others) as u16),
        };
        Self {
            base,
            callers,
            least,
            longer,
            shares,
        }
    }

    /// Whether cursors that have reached `base` may be used for `items` more. Tickets must never
    /// wrap; a job so large that it would use up a noticeable part of them gets cursors of its own.
    #[inline]
    pub(crate) fn fits(base: u64, items: usize) -> bool {
        base < 1 << 63 && (items as u64) < 1 << 44
    }

    /// The base for the job after this one.
    #[inline]
    pub(crate) fn next_base(&self) -> u64 {
        (self.base + 1).saturating_add(self.least.max(self.callers) as u64)
    }

    #[inline]
    pub(super) fn share(&self, index: usize) -> Share {
        let longer = usize::from(self.longer);
        let (first_item, items) = match index.checked_sub(1) {
            None => (1, self.callers - 1),
            Some(before) => (
                self.callers + self.least * before + before.min(longer),
                self.least + usize::from(before < longer),
            ),
        };
        Share {
            tickets: self.base..self.base + items as u64,
            first_item,
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn shares_cover_every_item_but_the_first_once() {
        for items in [1, 2, 3, 7, 64, 1000, usize::MAX - 1, usize::MAX] {
            let splits = (2..=9).flat_map(|shares| {
                [1, items.div_ceil(shares.into()), items].map(|callers| Split { shares, callers })
            });
            for split in splits.chain([Split::whole(items)]) {
                let plan = Partition::new(Partition::FIRST_BASE, items, split);
                let mut next = 1;
                for share in (0..split.shares).map(|index| plan.share(index.into())) {
                    assert_eq!(share.first_item, next);
                    assert!(share.tickets.end <= plan.next_base());
                    next += (share.tickets.end - share.tickets.start) as usize;
                }
                assert_eq!(next, items);
                assert!(plan.next_base() > plan.base);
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
