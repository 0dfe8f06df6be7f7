//! A loader's settings, and which of them go together.

use std::time::Duration;

use super::error::LoadError;
use super::info::WorkerInfo;
use super::memory::SharedMemory;
use super::protocol::FetchConfig;
use super::seeds::Seeds;
use super::shard::{Shard, ShardRemainder};
use crate::process::SpawnOptions;

const MAX_WORKERS: usize = 4096;
const MAX_PREFETCH: usize = 4096;
/// With `MAX_WORKERS` in each rank, the count of all workers still fits in 32 bits.
const MAX_WORLD: usize = 1_000_000;
const MAX_BATCH_SIZE: usize = 1 << 28;

#[derive(Clone, Debug)]
pub(super) struct LoaderSettings {
    pub(super) batch_size: Option<usize>,
    pub(super) is_unbatched: bool,
    pub(super) has_sampler: bool,
    pub(super) shuffle: bool,
    pub(super) drop_last: bool,
    pub(super) seed: u64,
    pub(super) shard: Shard,
    pub(super) remainder: ShardRemainder,
    pub(super) skips_bad_samples: bool,
    pub(super) workers: usize,
    pub(super) prefetch: usize,
    pub(super) in_order: bool,
    pub(super) persistent: bool,
    pub(super) retries: u32,
    pub(super) timeout: Option<Duration>,
    pub(super) start_timeout: Option<Duration>,
    pub(super) shared_memory: SharedMemory,
    pub(super) budget: Option<u64>,
    pub(super) process: SpawnOptions,
}

impl Default for LoaderSettings {
    fn default() -> Self {
        Self {
            batch_size: None,
            is_unbatched: false,
            has_sampler: false,
            shuffle: false,
            drop_last: false,
            seed: 0,
            shard: Shard { rank: 0, world: 1 },
            remainder: ShardRemainder::default(),
            skips_bad_samples: false,
            workers: 0,
            prefetch: 2,
            in_order: true,
            persistent: false,
            retries: 0,
            timeout: None,
            start_timeout: None,
            shared_memory: SharedMemory::default(),
            budget: None,
            process: SpawnOptions {
                // A batch that leaves shared memory must still arrive, whatever its size.
                message_limit: isize::MAX as usize,
                runs_ahead: true,
                ..SpawnOptions::default()
            },
        }
    }
}

impl LoaderSettings {
    pub(super) fn batch_size(&self) -> usize {
        self.batch_size.unwrap_or(1)
    }

    /// How many batches this rank gets of `len` samples.
    pub(super) fn batch_count(&self, len: usize) -> usize {
        let len = self.shard.len(len, self.remainder);
        if self.drop_last {
            len / self.batch_size()
        } else {
            len.div_ceil(self.batch_size())
        }
    }

    /// Whether other ranks count on this one to get as many batches as they do.
    pub(super) fn is_in_lockstep(&self) -> bool {
        self.shard.world > 1 && self.remainder != ShardRemainder::Exact
    }

    /// Whether batches are sure to arrive in order, as those of a lone worker do.
    pub(super) fn keeps_order(&self) -> bool {
        self.in_order || self.workers <= 1
    }

    /// Whether a sample that crashes or hangs a worker is searched for, and left out.
    pub(super) fn skips_fatal_samples(&self) -> bool {
        self.skips_bad_samples && self.retries > 0
    }

    /// Whether workers tell when they drop things, which only a timeout needs to know.
    pub(super) fn reports_drops(&self) -> bool {
        self.timeout.is_some()
    }

    pub(super) fn seeds(&self, epoch: u64) -> Seeds {
        let base = self.seed;
        Seeds { base, epoch }
    }

    /// With no workers, the caller stands in as worker 0 of 1.
    pub(super) fn config(&self, id: u32, epoch: u64) -> FetchConfig {
        FetchConfig {
            info: WorkerInfo {
                id,
                count: self.workers.max(1) as u32,
                shard: self.shard,
                seeds: self.seeds(epoch),
            },
            batch_size: self.batch_size(),
            drop_last: self.drop_last,
            skips_bad_samples: self.skips_bad_samples,
            reports_drops: self.reports_drops(),
        }
    }

    /// Refuses what is wrong for any dataset.
    pub(super) fn check(&self) -> Result<(), LoadError> {
        for (name, value, least, most) in [
            ("`batch_size`", self.batch_size(), 1, MAX_BATCH_SIZE),
            ("`prefetch`", self.prefetch, 1, MAX_PREFETCH),
            ("`workers`", self.workers, 0, MAX_WORKERS),
            ("`world`", self.shard.world, 1, MAX_WORLD),
            (
                "`rank`",
                self.shard.rank,
                0,
                self.shard.world.saturating_sub(1),
            ),
        ] {
            if !(least..=most).contains(&value) {
                let reason = format!("{name} is {value}, and must be from {least} to {most}");
                return Err(LoadError::setting(reason));
            }
        }
        if [self.timeout, self.start_timeout].contains(&Some(Duration::ZERO)) {
            return Err(LoadError::setting(
                "a timeout is 0; leave it unset to wait for ever",
            ));
        }
        let size = ("`batch_size`", self.batch_size.is_some());
        let drop_last = ("`drop_last`", self.drop_last);
        if self.is_unbatched {
            refuse("`unbatched`", [size, drop_last, self.sampler()])?;
        }
        if self.has_sampler {
            refuse(self.sampler().0, [size, drop_last, self.shuffle()])?;
        }
        Ok(())
    }

    /// Refuses what only an indexed dataset can do.
    pub(super) fn check_for_stream(&self) -> Result<(), LoadError> {
        let retries = ("`retries`", self.retries > 0);
        refuse("a stream", [self.shuffle(), self.sampler(), retries])
    }

    fn shuffle(&self) -> (&'static str, bool) {
        ("`shuffle`", self.shuffle)
    }

    fn sampler(&self) -> (&'static str, bool) {
        ("`batch_sampler`", self.has_sampler)
    }
}

/// An error if any of the named settings is in use.
fn refuse(subject: &str, settings: [(&str, bool); 3]) -> Result<(), LoadError> {
    match settings.into_iter().find(|&(_, is_set)| is_set) {
        Some((name, _)) => Err(LoadError::setting(format!(
            "{name} does not go with {subject}"
        ))),
        None => Ok(()),
    }
}
