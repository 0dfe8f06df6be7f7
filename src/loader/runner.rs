//! Runs the user's dataset, in the same way in a worker and in the caller.

use super::dataset::{describe, Dataset, DatasetError, Key, Pull, Source};
use super::info::WorkerInfo;
use super::protocol::{Answer, Brief, Fault, Job};
use crate::process::{catch, clip};

/// The longest error text that reaches the consumer.
const MAX_MESSAGE: usize = 64 << 10;

/// Runs the user's code, and turns its error or panic into a value.
pub(super) fn attempt<T>(body: impl FnOnce() -> Result<T, DatasetError>) -> Result<T, Fault> {
    catch(|| body().map_err(|error| Fault::Failed(clip(describe(&error), MAX_MESSAGE))))
        .unwrap_or_else(|panic| Err(Fault::Panicked(panic)))
}

pub(super) struct Runner<B> {
    /// An error if the dataset could not be built, or a start hook failed.
    source: Result<Source<B>, Fault>,
    brief: Brief,
}

impl<B> Runner<B> {
    /// Runs the start hooks, unless there was no dataset to begin with.
    pub(super) fn new(dataset: Result<Dataset<B>, Fault>, brief: Brief) -> Self {
        let source = dataset.and_then(|Dataset { source, hooks }| {
            attempt(|| hooks.into_iter().try_for_each(|hook| hook(brief.info)))?;
            Ok(source)
        });
        Self { source, brief }
    }

    pub(super) fn has_started(&self) -> bool {
        self.source.is_ok()
    }

    /// Moves on to `epoch`, and says who this worker is there.
    pub(super) fn enter(&mut self, epoch: u64) -> WorkerInfo {
        self.brief.info.seeds.epoch = epoch;
        self.brief.info
    }

    pub(super) fn answer(&mut self, job: &Job) -> Answer<B> {
        let Brief {
            info,
            batch_size,
            drop_last,
        } = self.brief;
        match (&mut self.source, job) {
            (Err(_), Job::Pull { is_first: false }) => Ok(None),
            (Err(fault), _) => Err(fault.clone()),
            (Ok(Source::Indexed(len, get)), Job::Fetch(indices)) => attempt(|| {
                if let Some(index) = indices.iter().find(|&index| index >= len) {
                    return Err(format!("index {index} is past the dataset's {len} samples").into());
                }
                let key = |&index| Key {
                    index,
                    seed: info.seeds.of_sample(index),
                };
                get(&indices.iter().map(key).collect::<Vec<_>>()).map(Some)
            }),
            (Ok(Source::Stream(next)), Job::Pull { is_first }) => attempt(|| {
                next(Pull {
                    open: is_first.then_some(info),
                    size: batch_size,
                    drop_last,
                })
            }),
            // The parent learns of this from the dataset's length, before it reads the answer.
            (Ok(_), _) => Err(Fault::Failed("the dataset is of the other kind".into())),
        }
    }
}
