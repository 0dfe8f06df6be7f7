//! Cutting a stream's items into batches.

use super::failure::{DatasetError, DatasetResult};
use super::info::WorkerInfo;
use super::skip::SkipList;

/// A stream that fails this often in a row is taken to be broken, and its errors are delivered.
const MAX_CONSECUTIVE: usize = 1000;

pub(super) enum StreamRequest {
    /// Make the next batch.
    Next {
        /// Set at the start of an epoch: the worker, and how many of its items are done.
        opening: Option<(WorkerInfo, usize)>,
        size: usize,
        drop_last: bool,
    },
    /// Drop the iterator and any samples that are left. It is a step of its own, so that the
    /// timeout can leave it out.
    Close,
}

/// One worker's iterator in one epoch, and the batch that is being filled from it.
pub(super) struct StreamReader<I, S> {
    items: Option<I>,
    has_ended: bool,
    samples: Vec<S>,
    /// How many bad items have come in a row.
    failures: usize,
}

impl<I, S> Default for StreamReader<I, S> {
    fn default() -> Self {
        Self {
            items: None,
            has_ended: true,
            samples: Vec::new(),
            failures: 0,
        }
    }
}

impl<I: Iterator<Item = DatasetResult<S>>, S> StreamReader<I, S> {
    pub(super) fn open(&mut self, items: I) {
        (self.items, self.has_ended) = (Some(items), false);
    }

    /// Drops the iterator, and gives what a drained stream does.
    pub(super) fn close(&mut self) -> Option<Vec<S>> {
        drop(std::mem::take(self));
        None
    }

    /// A batch of `size` good samples. After an error, those that it has go into the next batch.
    pub(super) fn next_samples(
        &mut self,
        size: usize,
        drop_last: bool,
        skips: &mut SkipList,
    ) -> DatasetResult<Option<Vec<S>>> {
        self.failures = 0;
        while self.samples.len() < size && self.read(skips)? {}
        let least = if drop_last { size } else { 1 };
        Ok((self.samples.len() >= least).then(|| std::mem::take(&mut self.samples)))
    }

    /// A batch of the good samples among the next `size` items, all of which it takes.
    pub(super) fn next_items(
        &mut self,
        size: usize,
        drop_last: bool,
        skips: &mut SkipList,
    ) -> DatasetResult<Option<Vec<S>>> {
        // A panic leaves the samples of the batch that it failed.
        self.samples.clear();
        let (mut taken, mut first_error) = (0, None::<DatasetError>);
        while taken < size {
            match self.read(skips) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => first_error = first_error.or(Some(error)),
            }
            taken += 1;
        }
        if let Some(error) = first_error {
            return Err(error);
        }
        if taken < if drop_last { size } else { 1 } {
            return Ok(None);
        }
        skips.check_not_all(taken)?;
        Ok(Some(std::mem::take(&mut self.samples)))
    }

    /// Adds the next item to the samples, or to `skips`. False at the end of the stream.
    fn read(&mut self, skips: &mut SkipList) -> DatasetResult<bool> {
        let Some(items) = self.items.as_mut().filter(|_| !self.has_ended) else {
            return Ok(false);
        };
        // Set meanwhile, so that an iterator that ends or panics is not asked again.
        self.has_ended = true;
        let Some(item) = items.next() else {
            return Ok(false);
        };
        self.has_ended = false;
        self.failures = if item.is_ok() { 0 } else { self.failures + 1 };
        if skips.is_enabled && self.failures <= MAX_CONSECUTIVE {
            self.samples.extend(skips.try_sample(None, || item));
        } else {
            self.samples.push(item?);
        }
        Ok(true)
    }
}
