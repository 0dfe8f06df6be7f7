//! The time that one item takes.

use std::num::NonZeroU32;

use super::tuning::WORK_PER_THREAD;

/// A cost counts in these parts of a nanosecond, since a vectorised item takes much less than one.
const PARTS: u64 = 256;

/// The time that one item takes. It saturates at 16 ms, beyond which no decision changes.
///
/// The arithmetic is in integers, because a host may have made floating-point operations trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost(NonZeroU32);

impl Cost {
    pub(crate) const LEAST: Self = Self(NonZeroU32::MIN);

    /// The cost of each of `items` that took `nanos` together.
    #[inline]
    pub(crate) fn of(items: usize, nanos: u64) -> Self {
        let parts = nanos.saturating_mul(PARTS) / items.max(1) as u64;
        Self::from_bits(parts.try_into().unwrap_or(u32::MAX)).unwrap_or(Self::LEAST)
    }

    /// How many nanoseconds `items` take.
    #[inline]
    pub(crate) fn time_for(self, items: usize) -> u64 {
        u64::from(self.bits()).saturating_mul(items as u64) / PARTS
    }

    /// How many whole items fit in `nanos`.
    #[inline]
    pub(crate) fn items_in(self, nanos: u64) -> usize {
        let items = nanos.saturating_mul(PARTS) / u64::from(self.bits());
        items.try_into().unwrap_or(usize::MAX)
    }

    /// How many threads `items` are worth, from 1 to `most`.
    #[inline]
    pub(crate) fn threads_for(self, items: usize, most: usize) -> usize {
        (self.time_for(items) / WORK_PER_THREAD + 1).min(most as u64) as usize
    }

    /// The cost as a number that is never zero, to store in an atomic.
    #[inline]
    pub(crate) fn bits(self) -> u32 {
        self.0.get()
    }

    #[inline]
    pub(crate) fn from_bits(bits: u32) -> Option<Self> {
        NonZeroU32::new(bits).map(Self)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_loop_takes_threads_in_proportion_to_its_work() {
        let threads = |nanos| Cost::of(1000, nanos).threads_for(1000, 128);
        assert_eq!([0, 300, 2_000, 5_000].map(threads), [1, 1, 2, 5]);
        assert_eq!([1_000_000, u64::MAX].map(threads), [128; 2]);
    }

    #[test]
    fn extreme_loops_do_not_overflow() {
        assert_eq!(Cost::of(usize::MAX, 5), Cost::LEAST);
        assert_eq!(Cost::of(1, u64::MAX).threads_for(usize::MAX, 7), 7);
        assert_eq!(Cost::of(1, u64::MAX).items_in(2_000), 0);
    }
}
