//! A count of unfinished work, for which one thread waits.

use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::sync::{AtomicUsize, Parker};

/// Set while the waiter sleeps, or is about to.
const SLEEPING: usize = 1;
/// The count is kept above that bit.
const ONE: usize = 2;

/// It usually lies on the waiter's stack, and may be gone as soon as the count is zero.
#[derive(Default)]
pub(super) struct Latch(AtomicUsize);

impl Latch {
    /// Counts one more piece of work. Something else must keep the waiter from leaving meanwhile.
    #[inline]
    pub(super) fn increment(&self) {
        // Relaxed: whatever keeps the waiter also orders this before its last look.
        self.0.fetch_add(ONE, Relaxed);
    }

    /// Counts one piece as finished, and wakes the waiter if it was the last.
    ///
    /// # Safety
    ///
    /// The piece was counted in `this`. `waiter` outlives the latch.
    #[inline]
    pub(super) unsafe fn decrement(this: *const Self, waiter: &Parker) {
        // SAFETY: the piece keeps the latch alive until this operation, which is the last use.
        // Release: pairs with `is_done`. It publishes what the piece wrote.
        if unsafe { (*this).0.fetch_sub(ONE, AcqRel) } == ONE | SLEEPING {
            waiter.unpark();
        }
    }

    #[inline]
    pub(super) fn is_done(&self) -> bool {
        // Acquire: pairs with `decrement`.
        self.0.load(Acquire) < ONE
    }

    // The next three are Relaxed: the flag and the count are one word, so the last `decrement` either
    // sees the flag or comes before the waiter's next look.

    /// Asks to be woken. The waiter must look at the latch again before it parks.
    pub(super) fn set_sleeping(&self) {
        self.0.fetch_or(SLEEPING, Relaxed);
    }

    pub(super) fn is_sleeping(&self) -> bool {
        self.0.load(Relaxed) & SLEEPING != 0
    }

    /// True if the flag was set. A thread other than the waiter must then unpark it.
    pub(super) fn clear_sleeping(&self) -> bool {
        self.0.fetch_and(!SLEEPING, Relaxed) & SLEEPING != 0
    }
}
