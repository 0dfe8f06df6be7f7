//! Runs the user's dataset, in the same way in a worker and in the caller.

use super::dataset::{describe, Dataset, DatasetError, DatasetKind, Key, StreamRequest};
use super::info::WorkerInfo;
use super::memory::making_batch;
use super::protocol::{BatchError, BatchReply, BatchRequest, FetchConfig};
use super::skip::SkipList;
use crate::process::{catch, clip};

/// The longest error text that reaches the consumer.
const MAX_MESSAGE: usize = 64 << 10;

/// Runs the user's code, and turns its error or panic into a value.
pub(super) fn attempt<T>(body: impl FnOnce() -> Result<T, DatasetError>) -> Result<T, BatchError> {
    catch(|| body().map_err(|error| BatchError::Failed(clip(describe(&error), MAX_MESSAGE))))
        .unwrap_or_else(|panic| Err(BatchError::Panicked(panic)))
}

/// A dataset that has been built, and the settings with which it makes batches.
pub(super) struct Fetcher<B> {
    /// An error if the dataset could not be built, or a start hook failed.
    dataset: Result<DatasetKind<B>, BatchError>,
    pub(super) config: FetchConfig,
}

impl<B> Fetcher<B> {
    /// Runs the start hooks, unless there was no dataset to begin with.
    pub(super) fn new(dataset: Result<Dataset<B>, BatchError>, config: FetchConfig) -> Self {
        let dataset = dataset.and_then(|Dataset { kind, hooks }| {
            attempt(|| hooks.into_iter().try_for_each(|hook| hook(config.info)))?;
            Ok(kind)
        });
        Self { dataset, config }
    }

    pub(super) fn has_started(&self) -> bool {
        self.dataset.is_ok()
    }

    /// This worker's info in `epoch`.
    pub(super) fn info(&self, epoch: u64) -> WorkerInfo {
        let mut info = self.config.info;
        info.seeds.epoch = epoch;
        info
    }

    /// Makes a batch, and says which samples it left out. `untimed` runs each drop of a stream.
    pub(super) fn fetch(
        &mut self,
        request: &BatchRequest,
        untimed: impl Fn(&mut dyn FnMut()),
    ) -> (BatchReply<B>, SkipList) {
        let (info, config) = (self.info(request.epoch), self.config);
        let mut skips = SkipList {
            is_enabled: config.skips_bad_samples,
            ..SkipList::default()
        };
        let reply = making_batch(|| match (&mut self.dataset, &request.batch) {
            (Err(_), None) if !request.is_first => Ok(None),
            (Err(error), _) => Err(error.clone()),
            (Ok(DatasetKind::Indexed(len, get)), Some((number, indices))) => attempt(|| {
                if let Some(index) = indices.iter().find(|&index| index >= len) {
                    return Err(format!("index {index} is past the dataset's {len} samples").into());
                }
                get(&keys(info, *number, indices), &mut skips).map(Some)
            }),
            (Ok(DatasetKind::Stream(next)), None) => {
                let mut pull = |request| attempt(|| next(request, &mut skips));
                let close = |pull: &mut dyn FnMut(StreamRequest) -> BatchReply<B>| {
                    let mut reply = Ok(None);
                    untimed(&mut || reply = pull(StreamRequest::Close));
                    reply
                };
                if request.is_first {
                    // The epoch before may have been dropped halfway.
                    close(&mut pull)?;
                }
                let batch = pull(StreamRequest::Next {
                    open: request.is_first.then_some(info),
                    size: config.batch_size,
                    drop_last: config.drop_last,
                })?;
                batch.map_or_else(|| close(&mut pull), |batch| Ok(Some(batch)))
            }
            // The parent learns of this from the dataset's length, before it reads the reply.
            (Ok(_), _) => Err(BatchError::Failed(
                "the dataset is of the other kind".into(),
            )),
        });
        (reply, skips)
    }
}

fn keys(info: WorkerInfo, number: usize, indices: &[usize]) -> Vec<Key> {
    let draw_seed = info.seeds.of_draws(info.shard, number);
    let key = |(place, &index)| Key {
        index,
        seed: info.seeds.of_sample(index),
        draw_seed: draw_seed(place),
    };
    indices.iter().enumerate().map(key).collect()
}
