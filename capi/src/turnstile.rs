//! A lock for callers that each keep all the cores busy.
//!
//! Under a plain mutex, a thread that calls back to back wakes a waiter at every unlock. The waiter
//! takes a core from the next loop, finds the lock taken again, and may starve. Here the first
//! waiter gets the very next turn, and those behind it let each holder have a run of turns.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long a later waiter sleeps between its tries, in microseconds, before it claims a turn. As
/// the naps double, the lock is never left idle for much longer than that thread had waited anyway.
const NAPS: [u64; 4] = [100, 200, 400, 800];

/// Every call writes to it, so it shares no cache line with data that workers read.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Turnstile<T> {
    value: Mutex<T>,
    /// Held by the one thread that is waiting for `value`.
    line: Mutex<()>,
    /// Whether that thread has claimed the next turn. Relaxed: it only decides who goes first.
    claimed: AtomicBool,
}

impl<T> Turnstile<T> {
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        match self.claimed.load(Relaxed) {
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
        let first = self.line.try_lock().ok();
        let naps = match behind_another || first.is_none() {
            true => &NAPS[..],
            false => &[],
        };
        let _line = first.unwrap_or_else(|| wait_for(&self.line));
        for &nap in naps {
            std::thread::sleep(Duration::from_micros(nap));
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
        self.claimed.store(true, Relaxed);
        let guard = wait_for(&self.value);
        self.claimed.store(false, Relaxed);
        guard
    }
}

fn wait_for<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
