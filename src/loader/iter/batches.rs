//! The iterator that owns a loader, and runs through many epochs.

use std::fmt;
use std::time::{Duration, Instant};

use super::cursor::{EpochCursor, Next};
use crate::loader::error::LoadError;
use crate::loader::handle::Loader;
use crate::loader::position::Position;

impl<B> Loader<B> {
    /// Gives the batches from `start` to the end of epoch `epochs - 1`, in an iterator that owns
    /// the loader. The workers start on them at once.
    ///
    /// If this loader [cannot resume](Position#what-may-change-on-resuming) from `start`, the first
    /// item is the error, and the last.
    pub fn into_batches(self, start: Position, epochs: u64) -> Batches<B> {
        let mut batches = Batches {
            loader: self,
            epochs,
            stage: BatchesStage::Between(start),
        };
        batches.seek(start);
        batches
    }
}

/// The batches of several epochs, as [`Loader::epoch`] would give them one epoch after another.
///
/// It prefetches across the end of an epoch. Workers that are not
/// [persistent](crate::loader::LoaderBuilder::persistent_workers) are started for the next epoch
/// while the last `prefetch × workers` batches of this one are taken, and for that time both sets
/// exist. If the system has no room for both, the new ones start once the old ones are gone.
///
/// An error that ends an epoch ends the iterator too, until you [`seek`](Self::seek).
///
/// ```
/// use forkpool::loader::{Dataset, DatasetError, Loader, Position};
///
/// forkpool::dataset_fn! {
///     fn numbers() -> Result<Dataset<Vec<usize>>, DatasetError> {
///         Ok(Dataset::indexed(10, |key| Ok(key.index())))
///     }
/// }
///
/// let build = || Loader::builder(numbers, &()).batch_size(4).shuffle(true).workers(2).build();
/// let mut batches = build()?.into_batches(Position::default(), 3);
/// batches.nth(3);
/// let checkpoint = batches.checkpoint();
/// assert_eq!((checkpoint.epoch(), checkpoint.batch()), (1, 1));
///
/// let resumed = build()?.into_batches(checkpoint.to_string().parse()?, 3);
/// assert!(resumed.map(Result::unwrap).eq(batches.map(Result::unwrap)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "it gives its batches only when it is iterated"]
pub struct Batches<B> {
    loader: Loader<B>,
    epochs: u64,
    stage: BatchesStage,
}

#[derive(Debug)]
enum BatchesStage {
    Within {
        cursor: Box<EpochCursor>,
        /// Whether the workers have been given the next epoch.
        has_prefetched: bool,
    },
    /// The epoch at this position begins at the next call, if it is one of ours.
    Between(Position),
}

impl BatchesStage {
    fn within(position: Position, begun: Result<Position, LoadError>) -> Self {
        Self::Within {
            cursor: Box::new(EpochCursor::new(position, begun)),
            has_prefetched: false,
        }
    }
}

impl<B> Batches<B> {
    /// Its position: where to start so as to get the batches that are yet to come. It knows
    /// this loader's settings, so store it whole, [as text](Position).
    ///
    /// If batches are not taken [in order](crate::loader::LoaderBuilder::in_order), it is the place
    /// of the earliest that is missing, so an indexed dataset repeats some but loses none. A stream
    /// with several workers then resumes only at the start of an epoch.
    // Through `&mut`, `Iterator::position` would hide a method of that name.
    #[doc(alias = "position")]
    pub fn checkpoint(&self) -> Position {
        match &self.stage {
            BatchesStage::Within { cursor, .. } => cursor.position(),
            BatchesStage::Between(position) => *position,
        }
    }

    /// Discards what has been prefetched, and goes on from `position`.
    pub fn seek(&mut self, position: Position) {
        // The workers that `build` started are kept for the first epoch.
        if self.loader.has_begun() {
            self.loader.abandon_epoch();
        }
        self.stage = if position.epoch() < self.epochs {
            BatchesStage::within(position, self.loader.begin(position))
        } else {
            BatchesStage::Between(position)
        };
    }

    /// Waits for at most about `timeout`, and tells the ends of epochs too. Running out of time
    /// harms no worker, so a binding can look for Ctrl-C between calls.
    ///
    /// The loader's own [`timeout`](crate::loader::LoaderBuilder::timeout) adds up the waits for
    /// one batch. This does not cut short a batch of a loader with no workers, the 2 s that
    /// workers may take to drop their datasets, or your logger's time for the records of batches
    /// that have been made.
    pub fn next_timeout(&mut self, timeout: Duration) -> Next<B> {
        self.step(Instant::now().checked_add(timeout))
    }

    /// The loader, for its counts.
    pub fn loader(&self) -> &Loader<B> {
        &self.loader
    }

    /// Discards what has been prefetched, and gives the loader back.
    pub fn into_loader(mut self) -> Loader<B> {
        self.loader.abandon_epoch();
        self.loader
    }

    fn step(&mut self, until: Option<Instant>) -> Next<B> {
        if let BatchesStage::Between(position) = self.stage {
            if position.epoch() < self.epochs {
                let begun = self.loader.begin_next(position.epoch());
                self.stage = BatchesStage::within(position, begun);
            }
        }
        let BatchesStage::Within {
            cursor,
            has_prefetched,
        } = &mut self.stage
        else {
            return Next::Finished;
        };
        let next = cursor.next(&mut self.loader, until);
        let following = cursor.position().epoch() + 1;
        match next {
            Next::EpochEnd(_) => self.stage = BatchesStage::Between(Position::new(following, 0)),
            Next::Batch(_) if following < self.epochs => {
                *has_prefetched = self.loader.prefetch_epoch(following, *has_prefetched);
            }
            _ => {}
        }
        next
    }
}

impl<B> Iterator for Batches<B> {
    type Item = Result<B, LoadError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.step(None) {
                Next::Batch(batch) => return Some(batch),
                Next::Finished => return None,
                Next::EpochEnd(_) | Next::Pending => {}
            }
        }
    }
}

impl<B> fmt::Debug for Batches<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Batches"))
            .field("loader", &self.loader)
            .field("epochs", &self.epochs)
            .field("stage", &self.stage)
            .finish()
    }
}
