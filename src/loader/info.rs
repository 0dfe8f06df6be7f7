//! What a worker knows about itself.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBox;

use super::seeds::Seeds;

/// The worker's id, count and base seed, which never change. It is set only in a worker.
static FIRST: OnceBox<WorkerInfo> = OnceBox::new();
/// Relaxed: it publishes nothing, and changes only between batches.
static EPOCH: AtomicU64 = AtomicU64::new(0);

/// A worker's place in its loader, and its seed for one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WorkerInfo {
    pub(super) id: u32,
    pub(super) count: u32,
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

    /// The epoch that the worker is loading.
    pub fn epoch(&self) -> u64 {
        self.seeds.epoch
    }

    /// A seed for this worker in this epoch: the first half of [`state`](Self::state).
    pub fn seed(&self) -> u64 {
        let [low, high, ..] = self.state();
        u64::from(high) << 32 | u64::from(low)
    }

    /// A wider seed. In epoch 0 it is [`worker_state`](super::worker_state) of the loader's seed.
    pub fn state(&self) -> [u32; 4] {
        self.seeds.of_worker(self.id)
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
