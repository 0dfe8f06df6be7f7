//! The iterator that borrows a loader for one epoch.

use std::fmt;
use std::iter::FusedIterator;

use super::cursor::{EpochCursor, Next};
use crate::loader::error::LoadError;
use crate::loader::handle::Loader;
use crate::loader::position::Position;

impl<B> Loader<B> {
    /// Begins epoch number `epoch`, and has the workers start on its first batches.
    ///
    /// The number chooses the shuffle order and the seeds, so the same one gives the same batches.
    pub fn epoch(&mut self, epoch: u64) -> Epoch<'_, B> {
        self.resume(epoch, 0)
    }

    /// Begins an epoch at its batch number `batch`, with what [`epoch`](Self::epoch) would give from
    /// there on, in order.
    ///
    /// An indexed dataset is not asked for the earlier batches. A stream's are made and dropped,
    /// unless it [can seek](crate::loader::Dataset::seekable_stream). The numbers are those of a
    /// [bare](Position::new) position, so nothing checks that they were counted with these settings.
    pub fn resume(&mut self, epoch: u64, batch: usize) -> Epoch<'_, B> {
        let position = Position::new(epoch, batch);
        Epoch {
            cursor: EpochCursor::new(position, self.begin(position)),
            loader: self,
        }
    }
}

/// The batches of one epoch. Each kind of [`LoadError`] says whether the epoch goes on after it.
///
/// Dropping it halfway discards the batches in flight, and waits for none of them.
#[must_use = "an epoch gives its batches only when it is iterated"]
pub struct Epoch<'a, B> {
    loader: &'a mut Loader<B>,
    cursor: EpochCursor,
}

impl<B> Iterator for Epoch<'_, B> {
    type Item = Result<B, LoadError>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.cursor.next(self.loader, None) {
            Next::Batch(batch) => Some(batch),
            _ => None,
        }
    }
}

impl<B> FusedIterator for Epoch<'_, B> {}

impl<B> Drop for Epoch<'_, B> {
    fn drop(&mut self) {
        self.loader.abandon_epoch();
    }
}

impl<B> fmt::Debug for Epoch<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Epoch"))
            .field("loader", &self.loader)
            .field("cursor", &self.cursor)
            .finish_non_exhaustive()
    }
}
