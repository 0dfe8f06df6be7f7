//! Leaving bad samples out of their batch, and reporting them.

use std::fmt;

use super::failure::{attempt, BatchError, DatasetResult};
use super::key::Key;
use crate::process::{Codec, Decoder, Encoder, MessageError, Progress};

/// A sample that [`skip_bad_samples`](super::LoaderBuilder::skip_bad_samples) left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SkippedSample {
    pub(super) epoch: u64,
    pub(super) index: Option<usize>,
    pub(super) message: String,
}

impl SkippedSample {
    /// The epoch in which it was drawn.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Its index, or `None` in a stream.
    pub fn index(&self) -> Option<usize> {
        self.index
    }

    /// The text of its error and of that error's sources, or of its panic, its crash or its timeout.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for SkippedSample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index {
            Some(index) => write!(f, "sample {index}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// The samples that were left out of one batch.
#[derive(Debug, Default)]
pub(super) struct SkipList {
    /// Whether samples may be left out. Otherwise a bad one fails its batch.
    pub(super) is_enabled: bool,
    /// The index, which a stream lacks, and the error of each.
    pub(super) samples: Vec<(Option<usize>, String)>,
    /// Whether no good sample remained.
    pub(super) is_whole_batch: bool,
    /// Holds the index of the sample that is being made, for the parent to name after a crash.
    pub(super) progress: Progress,
}

impl SkipList {
    /// Makes one sample, or gives `None` if it is left out.
    pub(super) fn sample<T>(
        &mut self,
        key: Key,
        get: impl FnOnce() -> DatasetResult<T>,
    ) -> DatasetResult<Option<T>> {
        self.progress.set(Some(key.index));
        let sample = if self.is_enabled {
            Ok(self.try_sample(Some(key.index), get))
        } else {
            get().map(Some).map_err(|error| key.annotate(&error))
        };
        self.progress.set(None);
        sample
    }

    /// Makes the sample with this index, which a stream's lacks, and notes it if it fails.
    pub(super) fn try_sample<T>(
        &mut self,
        index: Option<usize>,
        get: impl FnOnce() -> DatasetResult<T>,
    ) -> Option<T> {
        let note = |error| self.samples.push((index, text(error)));
        attempt(get).map_err(note).ok()
    }

    /// Makes a whole batch. If that fails, each key is tried alone, and the batch is made again
    /// from the good ones.
    pub(super) fn batch<B>(
        &mut self,
        keys: &[Key],
        get: &mut impl FnMut(&[Key]) -> DatasetResult<B>,
    ) -> DatasetResult<B> {
        if !self.is_enabled {
            return get(keys);
        }
        if let Ok(batch) = attempt(|| get(keys)) {
            return Ok(batch);
        }
        let mut good = keys.to_vec();
        good.retain(|&key| self.try_sample(Some(key.index), || get(&[key])).is_some());
        self.check_not_all(keys.len())?;
        get(&good)
    }

    /// An error if all `count` samples were left out, so that no empty batch is made in their place.
    pub(super) fn check_not_all(&mut self, count: usize) -> DatasetResult<()> {
        match self.samples.first() {
            Some((_, first)) if self.samples.len() == count => {
                self.is_whole_batch = true;
                Err(format!("every sample was skipped, the first for: {first}").into())
            }
            _ => Ok(()),
        }
    }
}

fn text(error: BatchError) -> String {
    match error {
        BatchError::Failed(message) => message,
        BatchError::Panicked(panic) => format!("panicked: {}", panic.message),
        BatchError::Undelivered(error) => error.to_string(),
    }
}

impl Codec for SkipList {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        encoder.put(&self.samples)?;
        encoder.put(&self.is_whole_batch)
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        let (samples, is_whole_batch) = decoder.get()?;
        Ok(Self {
            is_enabled: true,
            samples,
            is_whole_batch,
            progress: Progress::default(),
        })
    }
}
