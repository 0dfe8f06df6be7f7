//! What a worker knows about itself.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBox;

use super::seeds::Seeds;
use super::shard::Shard;

/// The worker's id, count and base seed, which never change. It is set only in a worker.
static FIRST: OnceBox<WorkerInfo> = OnceBox::new();
/// Relaxed: it publishes nothing, and changes only between batches.
static EPOCH: AtomicU64 = AtomicU64::new(0);

/// A worker's place in its loader, and its seed for one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WorkerInfo {
    pub(super) id: u32,
    pub(super) count: u32,
    pub(super) shard: Shard,
    pub(super) seeds: Seeds,
}

impl WorkerInfo {
    /// The worker's number, from 0.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// How many workers the loader has.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The loader's [rank](super::LoaderBuilder::shard), which is 0 unless it is sharded.
    pub fn rank(&self) -> usize {
        self.shard.rank
    }

    /// The number of ranks, which is 1 unless the loader is sharded.
    pub fn world(&self) -> usize {
        self.shard.world
    }

    /// The worker's number among those of all ranks: `rank × count + id`.
    pub fn global_id(&self) -> usize {
        self.shard.rank * self.count as usize + self.id as usize
    }

    /// How many workers all the ranks have, if each has as many as this one: `world × count`.
    pub fn global_count(&self) -> usize {
        self.shard.world * self.count as usize
    }

    /// The epoch that the worker is loading.
    pub fn epoch(&self) -> u64 {
        self.seeds.epoch
    }

    /// A seed for this worker in this epoch: the first half of [`state`](Self::state).
    pub fn seed(&self) -> u64 {
        let [low, high, ..] = self.state();
        u64::from(high) << 32 | u64::from(low)
    }

    /// A wider seed. In epoch 0 it is [`worker_state`](super::worker_state) of the loader's seed and
    /// [`global_id`](Self::global_id).
    pub fn state(&self) -> [u32; 4] {
        self.seeds.of_worker(self.global_id() as u32)
    }

    /// Makes this what [`worker_info`] gives.
    pub(super) fn publish(self) {
        EPOCH.store(self.seeds.epoch, Relaxed);
        FIRST.get_or_init(|| Box::new(self));
    }
}

/// In a loader's worker, on any thread, its id, the worker count and its seed. Elsewhere `None`,
/// also while a loader with no workers runs its dataset.
#[must_use]
pub fn worker_info() -> Option<WorkerInfo> {
    let mut info = *FIRST.get()?;
    info.seeds.epoch = EPOCH.load(Relaxed);
    Some(info)
}
