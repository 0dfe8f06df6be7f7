//! Runs the user's dataset, in the same way in a worker and in the caller.

use super::dataset::{Dataset, DatasetKind, Fetch};
use super::failure::{attempt, BatchError, DatasetResult};
use super::info::WorkerInfo;
use super::key::Key;
use super::memory::making_batch;
use super::protocol::{BatchReply, BatchRequest, FetchConfig, PlannedBatch, Probe};
use super::skip::SkipList;
use super::stream::StreamRequest;
use crate::process::Progress;

/// What happens on the way to a batch, of which a worker tells its parent.
pub(super) enum FetchStep {
    Dropping,
    Dropped,
    Probing(usize),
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

    /// Makes a batch, and says which samples it left out.
    pub(super) fn fetch(
        &mut self,
        request: &BatchRequest,
        progress: &Progress,
        tell: impl Fn(FetchStep),
    ) -> (BatchReply<B>, SkipList) {
        let (info, config) = (self.info(request.epoch), self.config);
        let mut skips = SkipList {
            is_enabled: config.skips_bad_samples,
            progress: progress.clone(),
            ..SkipList::default()
        };
        let reply = making_batch(|| match (&mut self.dataset, &request.batch) {
            (Err(_), None) if !request.is_first => Ok(None),
            (Err(error), _) => Err(error.clone()),
            (Ok(DatasetKind::Indexed(len, get)), Some(batch)) => attempt(|| {
                if let Some(index) = batch.indices.iter().find(|&index| index >= len) {
                    return Err(format!("index {index} is past the dataset's {len} samples").into());
                }
                let keys = keys(info, batch);
                match &request.probe {
                    None => get(&keys, &mut skips).map(Some),
                    Some(probe) => run_probe(get, keys, probe, &mut skips, &tell).map(Some),
                }
            }),
            (Ok(DatasetKind::Stream { next, can_seek }), None)
                if *can_seek || request.batches_done == 0 =>
            {
                let mut pull = |request| attempt(|| next(request, &mut skips));
                let close = |pull: &mut dyn FnMut(StreamRequest) -> BatchReply<B>| {
                    tell(FetchStep::Dropping);
                    let reply = pull(StreamRequest::Close);
                    tell(FetchStep::Dropped);
                    reply
                };
                if request.is_first {
                    // The epoch before may have been dropped halfway.
                    close(&mut pull)?;
                }
                let done = request.batches_done.saturating_mul(config.batch_size);
                let batch = pull(StreamRequest::Next {
                    opening: request.is_first.then_some((info, done)),
                    size: config.batch_size,
                    drop_last: config.drop_last,
                })?;
                batch.map_or_else(|| close(&mut pull), |batch| Ok(Some(batch)))
            }
            (Ok(_), _) => Err(BatchError::Failed(
                "the dataset is of another kind than it was at first".into(),
            )),
        });
        // A sample that panics leaves its index there.
        progress.set(None);
        (reply, skips)
    }
}

/// Makes each sample alone that `probe` has yet to judge, and then the batch without the fatal ones.
fn run_probe<B>(
    get: &mut Fetch<B>,
    mut keys: Vec<Key>,
    probe: &Probe,
    skips: &mut SkipList,
    tell: impl Fn(FetchStep),
) -> DatasetResult<B> {
    let count = keys.len();
    for (place, &key) in keys.iter().enumerate().skip(probe.next) {
        tell(FetchStep::Probing(place));
        // An error comes again when the batch is made.
        let _ = attempt(|| get(&[key], &mut SkipList::default()).map(drop));
    }
    tell(FetchStep::Probing(count));

    let mut fatal = Vec::new();
    for (place, reason) in probe.fatal.iter().rev() {
        fatal.push((Some(keys.remove(*place).index), reason.clone()));
    }
    fatal.reverse();
    if keys.is_empty() {
        skips.samples.append(&mut fatal);
        skips.check_not_all(count)?;
    }
    // They join the list only afterwards, since `get` counts it to see if any sample is left.
    let batch = get(&keys, skips);
    skips.samples.splice(..0, fatal);
    batch
}

fn keys(info: WorkerInfo, batch: &PlannedBatch) -> Vec<Key> {
    let draw_seed = info.seeds.of_draws(info.shard, batch.number);
    let key = |(place, &index)| Key {
        index,
        seed: info.seeds.of_sample(index),
        draw_seed: draw_seed(place),
    };
    batch.indices.iter().enumerate().map(key).collect()
}
