//! A fair mutex, for callers that each keep all the cores busy while they hold it.
//!
//! Under a plain mutex, a thread that calls back to back wakes a waiter at every unlock. The waiter
//! takes a core from the next loop, finds the lock taken again, and may starve. Here the first
//! waiter gets the lock next. Those behind it back off first, so that a holder can make several
//! calls in a row.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long a waiter that was not the first sleeps between its tries, before it reserves the lock.
/// The times double, so the lock is never left idle for much longer than that thread has waited.
const BACKOFF_MICROS: [u64; 4] = [100, 200, 400, 800];

/// A mutex that starves no waiter. Every call writes to it, so it is aligned to share no cache line
/// with data that workers read.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct FairMutex<T> {
    value: Mutex<T>,
    /// Waiters queue here. The one that holds it is the only thread that waits for `value`.
    queue: Mutex<()>,
    /// Whether that thread is to get the lock next, ahead of any new caller.
    /// Relaxed: it only decides who goes first.
    reserved: AtomicBool,
}

impl<T> FairMutex<T> {
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        match self.reserved.load(Relaxed) {
            false => self.try_lock().unwrap_or_else(|| self.wait(false)),
            true => self.wait(true),
        }
    }

    /// The lock, if no thread holds it.
    #[inline]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        // Nothing unwinds past a guard, so the mutex is never poisoned.
        self.value.try_lock().ok()
    }

    #[cold]
    fn wait(&self, behind_another: bool) -> MutexGuard<'_, T> {
        let first = self.queue.try_lock().ok();
        let backoff = match behind_another || first.is_none() {
            true => &BACKOFF_MICROS[..],
            false => &[],
        };
        let _queue = first.unwrap_or_else(|| wait_for(&self.queue));
        for &micros in backoff {
            std::thread::sleep(Duration::from_micros(micros));
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
        self.reserved.store(true, Relaxed);
        let guard = wait_for(&self.value);
        self.reserved.store(false, Relaxed);
        guard
    }
}

fn wait_for<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
