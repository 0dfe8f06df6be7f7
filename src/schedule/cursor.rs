//! Claiming runs of items from a share.

use std::ops::Range;

use super::Partition;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::AtomicU64;

/// The unclaimed items of one thread's share.
///
/// A claim is one exchange on `next`. No value of it comes twice, save the mark of an empty share,
/// because each claim uses up the item that it names. So an exchange that succeeds also proves that
/// `end` has not changed, and that the job is still open.
#[derive(Default)]
pub(crate) struct Cursor {
    /// The first unclaimed ticket. Below the job's base the share is untouched, and at it, empty.
    next: AtomicU64,
    /// The ticket after the last, if the share has been refilled in this job.
    end: AtomicU64,
}

impl Cursor {
    /// Looks at the share of the thread with `index`, to claim from it.
    #[inline]
    pub(crate) fn claims(&self, partition: &Partition, index: usize) -> Claims<'_> {
        let mut claims = Claims {
            cursor: self,
            base: partition.base,
            items: partition.items,
            seen: 0,
            unclaimed: partition.share(index),
        };
        // Acquire: pairs with the store in `refill`, which publishes `end`.
        claims.update(self.next.load(Acquire));
        claims
    }

    /// Offers `items`, which this thread has stolen, as its own share.
    ///
    /// Only the cursor's own thread calls it, once it has found the share empty. It has kept the
    /// stolen item before these, which is what keeps `next` from repeating a value.
    #[inline]
    pub(crate) fn refill(&self, partition: &Partition, items: Range<usize>) {
        if !items.is_empty() {
            let ticket = |item| partition.base + item as u64;
            self.end.store(ticket(items.end), Relaxed);
            // Release: pairs with every load and exchange of `next`.
            self.next.store(ticket(items.start), Release);
        }
    }
}

/// One thread's view of one share.
pub(crate) struct Claims<'a> {
    cursor: &'a Cursor,
    base: u64,
    items: usize,
    /// A value that `next` has had.
    seen: u64,
    /// The items that were unclaimed then.
    unclaimed: Range<usize>,
}

impl Claims<'_> {
    /// How many items were unclaimed when this thread last looked.
    #[inline]
    pub(crate) fn left(&self) -> usize {
        self.unclaimed.len()
    }

    /// Whether nothing had been claimed then.
    #[inline]
    pub(crate) fn is_untouched(&self) -> bool {
        self.seen < self.base
    }

    /// Claims the first items, as many as `length` says when it is shown the unclaimed ones.
    #[inline]
    pub(crate) fn claim(
        &mut self,
        length: impl Fn(&Range<usize>) -> usize,
    ) -> Option<Range<usize>> {
        while !self.unclaimed.is_empty() {
            let start = self.unclaimed.start;
            let end = start + length(&self.unclaimed).clamp(1, self.left());
            let next = self.base
                + if end < self.unclaimed.end {
                    end as u64
                } else {
                    0
                };
            // Acquire: as in `claims`. Release: pairs with the owner's finding the share empty, so
            // that this thread has not read the `end` of a later refill.
            // No model for AcqRel: loom never lets a load see a later store, which is all that the
            // release forbids. The acquire repeats the one that read `seen`.
            match (self.cursor.next).compare_exchange(self.seen, next, AcqRel, Acquire) {
                Ok(_) => {
                    (self.seen, self.unclaimed.start) = (next, end);
                    return Some(start..end);
                }
                Err(found) => self.update(found),
            }
        }
        None
    }

    #[inline]
    fn update(&mut self, next: u64) {
        self.seen = next;
        let Some(start) = next.checked_sub(self.base) else {
            return;
        };
        // A ticket past the items is a later job's.
        if start == 0 || start >= self.items as u64 {
            self.unclaimed = 0..0;
            return;
        }
        self.unclaimed.start = start as usize;
        // Relaxed: acquiring `next` orders it.
        let end = self.cursor.end.load(Relaxed).saturating_sub(self.base);
        if end != 0 {
            self.unclaimed.end = end.min(self.items as u64) as usize;
        }
    }
}

#[cfg(all(test, loom))]
mod models;
