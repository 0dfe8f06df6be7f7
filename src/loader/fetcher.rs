//! Runs the user's dataset, in the same way in a worker and in the caller.

use super::dataset::{describe, Dataset, DatasetError, DatasetKind, Key, StreamRequest};
use super::info::WorkerInfo;
use super::protocol::{BatchError, BatchReply, BatchTask, FetchConfig};
use crate::process::{catch, clip};

/// The longest error text that reaches the consumer.
const MAX_MESSAGE: usize = 64 << 10;

/// Runs the user's code, and turns its error or panic into a value.
pub(super) fn attempt<T>(body: impl FnOnce() -> Result<T, DatasetError>) -> Result<T, BatchError> {
    catch(|| body().map_err(|error| BatchError::Failed(clip(describe(&error), MAX_MESSAGE))))
        .unwrap_or_else(|panic| Err(BatchError::Panicked(panic)))
}

pub(super) struct Fetcher<B> {
    /// An error if the dataset could not be built, or a start hook failed.
    source: Result<DatasetKind<B>, BatchError>,
    config: FetchConfig,
}

impl<B> Fetcher<B> {
    /// Runs the start hooks, unless there was no dataset to begin with.
    pub(super) fn new(dataset: Result<Dataset<B>, BatchError>, config: FetchConfig) -> Self {
        let source = dataset.and_then(|Dataset { source, hooks }| {
            attempt(|| hooks.into_iter().try_for_each(|hook| hook(config.info)))?;
            Ok(source)
        });
        Self { source, config }
    }

    pub(super) fn has_started(&self) -> bool {
        self.source.is_ok()
    }

    /// Moves on to `epoch`, and returns this worker's info for it.
    pub(super) fn enter(&mut self, epoch: u64) -> WorkerInfo {
        self.config.info.seeds.epoch = epoch;
        self.config.info
    }

    pub(super) fn reply(&mut self, task: &BatchTask) -> BatchReply<B> {
        let FetchConfig {
            info,
            batch_size,
            drop_last,
        } = self.config;
        match (&mut self.source, task) {
            (Err(_), BatchTask::Pull { is_first: false }) => Ok(None),
            (Err(error), _) => Err(error.clone()),
            (Ok(DatasetKind::Indexed(len, get)), BatchTask::Fetch(indices)) => attempt(|| {
                if let Some(index) = indices.iter().find(|&index| index >= len) {
                    return Err(format!("index {index} is past the dataset's {len} samples").into());
                }
                let key = |&index| Key {
                    index,
                    seed: info.seeds.of_sample(index),
                };
                get(&indices.iter().map(key).collect::<Vec<_>>()).map(Some)
            }),
            (Ok(DatasetKind::Stream(next)), BatchTask::Pull { is_first }) => attempt(|| {
                next(StreamRequest {
                    open: is_first.then_some(info),
                    size: batch_size,
                    drop_last,
                })
            }),
            // The parent learns of this from the dataset's length, before it reads the answer.
            (Ok(_), _) => Err(BatchError::Failed(
                "the dataset is of the other kind".into(),
            )),
        }
    }
}
