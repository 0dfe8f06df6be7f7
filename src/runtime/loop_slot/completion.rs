//! How a loop's caller learns that the workers have finished the items that they claimed.

use crate::schedule::tuning::GROUP_SIZE;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{AtomicBool, AtomicU64, Padded};

/// Counts finished items over all of a slot's jobs. The sums wrap.
///
/// It counts items and not threads, so the caller never waits for a worker that claimed nothing.
pub(in crate::runtime) struct Completion {
    /// One for each group of thread indices, so that no word is written by all threads.
    counters: Box<[Padded<AtomicU64>]>,
    caller_sleeps: AtomicBool,
    /// The total that the sleeping caller waits for.
    awaited: AtomicU64,
}

impl Completion {
    pub(super) fn new(threads: usize) -> Self {
        let counters = 0..threads.div_ceil(GROUP_SIZE);
        Self {
            counters: counters.map(|_| Padded::default()).collect(),
            caller_sleeps: AtomicBool::new(false),
            awaited: AtomicU64::new(0),
        }
    }

    /// Counts `items` as finished by the thread with `index`, which must not touch the loop's body
    /// after this. It returns true if they were the last, and the caller has to be woken.
    #[inline]
    pub(in crate::runtime) fn report(&self, index: usize, items: usize) -> bool {
        // Release: pairs with the loads in `total`. It publishes what the items wrote.
        self.counters[index / GROUP_SIZE].fetch_add(items as u64, Release);
        // SeqCst: pairs with the fence in `wake_at`, and with this one in other workers. The thread
        // whose fence comes last sees every counter and the flag.
        fence(SeqCst);
        self.caller_sleeps.load(Relaxed) && self.total() == self.awaited.load(Relaxed)
    }

    /// The items that workers have finished in all of the slot's jobs.
    #[inline]
    pub(in crate::runtime) fn total(&self) -> u64 {
        // Acquire: pairs with the addition in `report`.
        let counts = self.counters.iter().map(|counter| counter.load(Acquire));
        counts.fold(0, u64::wrapping_add)
    }

    /// Asks to be woken when `total` is reached. The caller must look again before it parks.
    pub(in crate::runtime) fn wake_at(&self, total: u64) {
        self.awaited.store(total, Relaxed);
        self.caller_sleeps.store(true, Relaxed);
        // SeqCst: pairs with the fence in `report`.
        fence(SeqCst);
    }

    pub(in crate::runtime) fn cancel_wake(&self) {
        // Relaxed: a worker that misses it causes one needless wake-up.
        self.caller_sleeps.store(false, Relaxed);
    }
}
