//! Leaving bad samples out of their batch, and reporting them.

use std::fmt;

use super::dataset::{DatasetResult, Key};
use super::fetcher::attempt;
use super::protocol::BatchError;
use crate::process::{Codec, Decoder, Encoder, MessageError};

/// A stream that fails this often in a row is taken to be broken, and its error is delivered.
const MAX_CONSECUTIVE: usize = 1000;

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

    /// The text of its error and of that error's sources, or of its panic.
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
}

impl SkipList {
    /// Makes one sample, or gives `None` if it is left out.
    pub(super) fn sample<T>(
        &mut self,
        key: Key,
        get: impl FnOnce() -> DatasetResult<T>,
    ) -> DatasetResult<Option<T>> {
        match self.is_enabled {
            true => Ok(self.try_sample(key, get)),
            false => get().map(Some).map_err(|error| key.annotate(&error)),
        }
    }

    fn try_sample<T>(&mut self, key: Key, get: impl FnOnce() -> DatasetResult<T>) -> Option<T> {
        let note = |error| self.samples.push((Some(key.index), text(error)));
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
        good.retain(|&key| self.try_sample(key, || get(&[key])).is_some());
        self.check_not_all(keys)?;
        get(&good)
    }

    /// An error if all of `keys` were left out, so that no empty batch is made in their place.
    pub(super) fn check_not_all(&mut self, keys: &[Key]) -> DatasetResult<()> {
        match self.samples.first() {
            Some((_, first)) if self.samples.len() == keys.len() => {
                self.is_whole_batch = true;
                Err(format!("every sample was skipped, the first for: {first}").into())
            }
            _ => Ok(()),
        }
    }

    /// Gives a stream's item, or `None` if it is left out. `consecutive` counts the bad ones.
    pub(super) fn item<T>(
        &mut self,
        item: DatasetResult<T>,
        consecutive: &mut usize,
    ) -> DatasetResult<Option<T>> {
        *consecutive = if item.is_ok() { 0 } else { *consecutive + 1 };
        if !self.is_enabled || *consecutive > MAX_CONSECUTIVE {
            return item.map(Some);
        }
        let note = |error| self.samples.push((None, text(error)));
        Ok(attempt(|| item).map_err(note).ok())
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
        })
    }
}
