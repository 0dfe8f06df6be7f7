//! The cheapest clock there is, for decisions that only affect speed.

/// A reading of the clock. It may jump when the thread moves to another core.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment(
    #[cfg(all(target_arch = "x86_64", not(miri)))] u64,
    #[cfg(not(all(target_arch = "x86_64", not(miri))))] std::time::Instant,
);

#[cfg(all(target_arch = "x86_64", not(miri)))]
impl Moment {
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
    #[inline]
    pub(crate) fn now() -> Self {
        Self(std::time::Instant::now())
    }

    #[inline]
    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_duration_since(earlier.0).as_nanos() as u64
    }
}

/// How long this process's threads have run for. It is zero where the system does not say.
pub(crate) fn process_cpu_time() -> std::time::Duration {
    #[cfg(all(unix, not(miri)))]
    {
        // SAFETY: zeros are a valid time, and it is writable.
        let time = unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time);
            time
        };
        std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
    #[cfg(not(all(unix, not(miri))))]
    std::time::Duration::ZERO
}
