//! The cheapest clock there is, for decisions that only affect speed.

/// A reading of the clock. It may jump when the thread moves to another core.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment(
    #[cfg(all(target_arch = "x86_64", not(miri)))] u64,
    #[cfg(not(all(target_arch = "x86_64", not(miri))))] Option<std::time::Instant>,
);

#[cfg(all(target_arch = "x86_64", not(miri)))]
impl Moment {
    /// In place of a reading that was not taken.
    pub(crate) const NEVER: Self = Self(0);

    #[inline]
    pub(crate) fn now() -> Self {
        // SAFETY: every x86-64 processor has the instruction.
        Self(unsafe { std::arch::x86_64::_rdtsc() })
    }

    /// Nanoseconds, to within a factor of two: the counter is taken to run at 2.67 GHz.
    #[inline]
    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.0.wrapping_sub(earlier.0) / 8 * 3
    }
}

#[cfg(not(all(target_arch = "x86_64", not(miri))))]
impl Moment {
    /// In place of a reading that was not taken.
    pub(crate) const NEVER: Self = Self(None);

    #[inline]
    pub(crate) fn now() -> Self {
        Self(Some(std::time::Instant::now()))
    }

    #[inline]
    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        let elapsed = self
            .0
            .zip(earlier.0)
            .map(|(now, then)| now.saturating_duration_since(then));
        elapsed.map_or(0, |elapsed| elapsed.as_nanos() as u64)
    }
}
