//! Which workers are asleep. Whoever takes a worker off the list must wake it.

use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use crate::sync::{AtomicU64, Padded};

const BITS: usize = u64::BITS as usize;

/// A bit for each worker. It changes only when one sleeps or wakes, so reading it is nearly free.
pub(super) struct Sleepers(Box<[Padded<AtomicU64>]>);

impl Sleepers {
    pub(super) fn new(threads: usize) -> Self {
        Self(
            (0..threads.div_ceil(BITS))
                .map(|_| Padded::default())
                .collect(),
        )
    }

    fn bit(&self, worker: usize) -> (&AtomicU64, u64) {
        (&self.0[worker / BITS], 1 << (worker % BITS))
    }

    /// Puts `worker` on the list. If it has a thread, that must look for work again before it sleeps.
    pub(super) fn enlist(&self, worker: usize) {
        let (word, bit) = self.bit(worker);
        word.fetch_or(bit, Relaxed);
        // SeqCst: pairs with the fences in `JobTable`, which also order the line above.
        fence(SeqCst);
    }

    pub(super) fn contains(&self, worker: usize) -> bool {
        let (word, bit) = self.bit(worker);
        // Acquire: pairs with `remove` in the waker, whose job the worker must then see.
        word.load(Acquire) & bit != 0
    }

    /// Takes `worker` off the list. False if someone else already has.
    pub(super) fn remove(&self, worker: usize) -> bool {
        let (word, bit) = self.bit(worker);
        // Release: pairs with `contains`, and with Acquire here in a worker that removes itself.
        word.fetch_and(!bit, AcqRel) & bit != 0
    }

    /// The lowest sleeper, if its number is at most `highest`.
    #[inline]
    pub(super) fn lowest(&self, highest: usize) -> Option<usize> {
        let mut words = self.0.iter().take(highest / BITS + 1).enumerate();
        // Relaxed: the fences in `JobTable` and `enlist` order it.
        let lowest = words.find_map(|(index, word)| match word.load(Relaxed) {
            0 => None,
            bits => Some(index * BITS + bits.trailing_zeros() as usize),
        });
        lowest.filter(|&worker| worker <= highest)
    }
}
