//! Puts one thread to sleep until another says so.

use std::time::Duration;

use super::atomic::Ordering::{Acquire, Release};
#[cfg(not(any(all(test, loom), instrumented)))]
use super::futex::native::Futex;
#[cfg(any(all(test, loom), instrumented))]
use super::primitives::Futex;

const EMPTY: u32 = 0;
const NOTIFIED: u32 = 1;
/// `EMPTY` less one, as `EMPTY` is `NOTIFIED` less one.
const PARKED: u32 = u32::MAX;

/// One thread at a time may park; any may unpark.
#[derive(Default)]
pub(crate) struct Parker(Futex);

impl Parker {
    /// Sleeps, unless `unpark` was called since the last return. Says whether it was. It may also return
    /// for no reason.
    pub(crate) fn park(&self, timeout: Option<Duration>) -> bool {
        // Acquire, twice: pairs with the swap in `unpark`.
        if self.0.word.fetch_sub(1, Acquire) == NOTIFIED {
            return true;
        }
        self.0.wait(PARKED, timeout);
        self.0.word.swap(EMPTY, Acquire) == NOTIFIED
    }

    /// Ends the current `park`, or the next. It makes a system call only if the thread sleeps.
    pub(crate) fn unpark(&self) {
        // Release: pairs with both operations in `park`.
        if self.0.word.swap(NOTIFIED, Release) == PARKED {
            self.0.wake();
        }
    }
}
