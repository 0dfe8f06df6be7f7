//! Claiming runs of items from a share.

use std::ops::Range;

use super::chunk::{aligned, ChunkSize};
use super::partition::{Partition, Share};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::AtomicU64;

// Every ordering here is Relaxed. A claim only has to be unique, which any read-modify-write is.
// The job's data is published with the plan, and its results with the count of finished items.

/// The next unclaimed ticket of one share. A value below a plan's base means that the share is
/// untouched.
#[derive(Default)]
pub(crate) struct Cursor(AtomicU64);

impl Cursor {
    /// Whether share `index` has unclaimed items.
    #[inline]
    pub(crate) fn has_items(&self, plan: &Partition, index: usize) -> bool {
        let tickets = plan.share(index).tickets;
        !tickets.is_empty() && self.0.load(Relaxed) < tickets.end
    }

    /// Starts claiming from share `index`.
    #[inline]
    pub(crate) fn claims(&self, plan: &Partition, index: usize) -> Claims<'_> {
        let share = plan.share(index);
        // An empty share is known to be so without fetching its cursor from another core.
        let seen = match share.tickets.is_empty() {
            true => share.tickets.end,
            false => self.0.load(Relaxed),
        };
        Claims {
            cursor: self,
            contended: seen > share.tickets.start,
            share,
            seen,
        }
    }
}

/// One thread's view of one share.
pub(crate) struct Claims<'a> {
    cursor: &'a Cursor,
    share: Share,
    /// A value that the cursor has had.
    seen: u64,
    /// Whether another thread moved it there.
    contended: bool,
}

impl Claims<'_> {
    /// How many items were unclaimed when this thread last looked.
    #[inline]
    pub(crate) fn left(&self) -> usize {
        let Range { start, end } = self.share.tickets;
        end.saturating_sub(self.seen.max(start)) as usize
    }

    /// The number of items in the share, claimed or not.
    #[inline]
    pub(crate) fn total(&self) -> usize {
        (self.share.tickets.end - self.share.tickets.start) as usize
    }

    /// Claims the next run, as long as `pace` advises.
    #[inline]
    pub(crate) fn next(&mut self, pace: &mut ChunkSize) -> Option<Range<usize>> {
        let run = self.claim(|unclaimed, contended| {
            aligned(&unclaimed, pace.length(unclaimed.len(), contended))
        })?;
        pace.record(run.len());
        Some(run)
    }

    /// Claims all that is left, and returns how many items that was.
    pub(crate) fn rest(&mut self) -> usize {
        self.claim(|unclaimed, _| unclaimed.len())
            .map_or(0, |run| run.len())
    }

    /// `length` gets the unclaimed items, and whether another thread has just taken some.
    #[inline]
    fn claim(
        &mut self,
        mut length: impl FnMut(Range<usize>, bool) -> usize,
    ) -> Option<Range<usize>> {
        loop {
            let left = self.left();
            if left == 0 {
                return None;
            }
            let start = self.share.tickets.end - left as u64;
            let first = self.share.first_item + (start - self.share.tickets.start) as usize;
            let length = length(first..first + left, self.contended).clamp(1, left);
            let end = start + length as u64;
            match self
                .cursor
                .0
                .compare_exchange(self.seen, end, Relaxed, Relaxed)
            {
                Ok(_) => {
                    (self.seen, self.contended) = (end, false);
                    return Some(first..first + length);
                }
                Err(found) => (self.seen, self.contended) = (found, true),
            }
        }
    }
}
