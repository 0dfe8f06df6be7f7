//! A count of unfinished work, for which one thread waits.

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::AtomicUsize;

/// Set while the waiter sleeps, or is about to. Whoever finishes the last piece then has to wake it.
const SLEEPING: usize = 1;
/// Set while the sleeping waiter also wants to be woken for tasks that it could help with.
const WANTS_TASKS: usize = 2;
/// The count is kept above those bits.
const ONE: usize = 4;

/// The count and the waiter's two requests are one word. So the last `decrement` either sees a request
/// or comes before the waiter's next look, and the requests need no ordering of their own.
#[derive(Default)]
pub(super) struct Latch(AtomicUsize);

impl Latch {
    /// Counts one more piece of work. Something else must keep the waiter from leaving meanwhile.
    #[inline]
    pub(super) fn increment(&self) {
        // Relaxed: whatever keeps the waiter also orders this before its last look.
        self.0.fetch_add(ONE, Relaxed);
    }

    /// The word to pass to [`decrement`](Self::decrement).
    #[inline]
    pub(super) fn word(&self) -> &AtomicUsize {
        &self.0
    }

    /// Counts one piece as finished, and says whether the waiter has to be woken.
    ///
    /// It takes the bare word, because the waiter may free the latch as soon as the count is zero, and
    /// only an atomic may be freed while a reference to it is still an argument.
    #[inline]
    pub(super) fn decrement(word: &AtomicUsize) -> bool {
        // Release: pairs with `is_done`. It publishes what the piece wrote.
        word.fetch_sub(ONE, Release) & !WANTS_TASKS == ONE | SLEEPING
    }

    #[inline]
    pub(super) fn is_done(&self) -> bool {
        // Acquire: pairs with `decrement`.
        self.0.load(Acquire) < ONE
    }

    /// Makes both requests, or withdraws them. The waiter must look at the latch again before it parks.
    pub(super) fn set_sleeping(&self, sleeping: bool) {
        if sleeping {
            self.0.fetch_or(SLEEPING | WANTS_TASKS, Relaxed);
        } else {
            self.0.fetch_and(!(SLEEPING | WANTS_TASKS), Relaxed);
        }
    }

    /// Whether the owner is asleep, and has not been woken for a new descendant yet.
    pub(super) fn wants_tasks(&self) -> bool {
        self.0.load(Relaxed) & WANTS_TASKS != 0
    }

    /// Answers the request for tasks. If this returns true, the thread must unpark the waiter.
    pub(super) fn answer(&self) -> bool {
        self.0.fetch_and(!WANTS_TASKS, Relaxed) & WANTS_TASKS != 0
    }
}
