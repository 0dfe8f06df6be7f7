//! A thread's floating-point mode: rounding, the handling of denormals, and which exceptions trap.

use std::cell::Cell;
use std::marker::PhantomData;

thread_local! {
    /// The mode that this thread's outermost [`ModeGuard`] will restore, if any will.
    static OWN: Cell<Option<Mode>> = const { Cell::new(None) };
}

/// The control bits of the floating-point registers, without the status flags.
///
/// On processors other than x86 and aarch64 there is one mode, and entering it does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mode(u32);

impl Mode {
    /// This thread's mode.
    #[inline]
    pub(crate) fn current() -> Self {
        Self(register::read())
    }

    /// The mode that this thread would be in if it had [entered](Self::enter) none.
    #[inline]
    pub(crate) fn own() -> Self {
        OWN.get().unwrap_or_else(Self::current)
    }

    /// The mode as a number, to store in an atomic.
    #[inline]
    pub(crate) const fn bits(self) -> u32 {
        self.0
    }

    /// The mode whose [`bits`](Self::bits) these are.
    #[inline]
    pub(crate) const fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// This mode, with denormal inputs and results treated as zero. It acts on x86-64 and aarch64.
    #[inline]
    pub(crate) const fn flushing_denormals(self) -> Self {
        Self(self.0 | register::FLUSH)
    }

    /// Puts this thread in the mode until the guard is dropped. If it is in the mode already,
    /// neither this nor the drop writes a register.
    ///
    /// Rust assumes the default mode. Any other is there because a user's `unsafe` code has set it or
    /// asked for it, and we enter it only to run that user's tasks.
    #[inline]
    pub(crate) fn enter(self) -> ModeGuard {
        let current = Self::current();
        let previous = (current != self).then(|| {
            // SAFETY: the mode is the default, or one that the user has accepted.
            unsafe { register::write(self.0) };
            let outer = OWN.replace(OWN.get().or(Some(current)));
            (current, outer)
        });
        ModeGuard {
            previous,
            on_this_thread: PhantomData,
        }
    }
}

/// Restores the mode that [`Mode::enter`] replaced.
#[must_use]
pub(crate) struct ModeGuard {
    /// That mode, and what `OWN` held then.
    previous: Option<(Mode, Option<Mode>)>,
    on_this_thread: PhantomData<*const ()>,
}

impl Drop for ModeGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some((previous, outer)) = self.previous {
            OWN.set(outer);
            // SAFETY: this puts back the mode that the surrounding code ran in.
            unsafe { register::write(previous.0) };
        }
    }
}

/// MXCSR's control bits in the low half, and the x87 control word, which governs C's `long double`
/// and `fegetround`, in the high half.
#[cfg(all(target_feature = "sse", not(miri)))]
mod register {
    use std::arch::asm;

    /// MXCSR's flush-to-zero and denormals-are-zero bits. Some 32-bit processors lack the second.
    pub(super) const FLUSH: u32 = if cfg!(target_arch = "x86_64") {
        0x8040
    } else {
        0
    };
    /// The bits of MXCSR that are a mode. Those below record which exceptions have occurred.
    const CONTROL: u32 = 0xffc0;

    #[inline]
    fn mxcsr() -> u32 {
        let mut value = 0;
        // SAFETY: the instruction writes four bytes to `value`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut value, options(nostack, preserves_flags)) };
        value
    }

    #[inline]
    fn x87_control() -> u16 {
        let mut value = 0;
        // SAFETY: the instruction writes two bytes to `value`.
        unsafe { asm!("fnstcw [{}]", in(reg) &mut value, options(nostack, preserves_flags)) };
        value
    }

    #[inline]
    pub(super) fn read() -> u32 {
        mxcsr() & CONTROL | u32::from(x87_control()) << 16
    }

    #[inline]
    pub(super) unsafe fn write(mode: u32) {
        let (sse, x87) = (mxcsr() & !CONTROL | mode & CONTROL, (mode >> 16) as u16);
        // SAFETY: the instruction reads four bytes; the caller answers for the mode.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &sse, options(nostack)) };
        if x87 != x87_control() {
            // The x87 flags are cleared first, or unmasking an old exception would raise it.
            // SAFETY: the instruction reads two bytes; the caller answers for the mode.
            unsafe { asm!("fnclex", "fldcw [{}]", in(reg) &x87, options(nostack)) };
        }
    }
}

/// FPCR, whose upper half is reserved. The status flags are in another register.
#[cfg(all(target_arch = "aarch64", not(miri)))]
mod register {
    use std::arch::asm;

    /// The flush-to-zero bits: for single and double precision, and for half precision.
    pub(super) const FLUSH: u32 = 1 << 24 | 1 << 19;

    #[inline]
    pub(super) fn read() -> u32 {
        let value: u64;
        // SAFETY: reading the register has no effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) value, options(nostack, preserves_flags)) };
        value as u32
    }

    #[inline]
    pub(super) unsafe fn write(mode: u32) {
        // SAFETY: the caller answers for the mode.
        unsafe { asm!("msr fpcr, {}", in(reg) u64::from(mode), options(nostack)) };
    }
}

#[cfg(any(miri, not(any(target_feature = "sse", target_arch = "aarch64"))))]
mod register {
    pub(super) const FLUSH: u32 = 0;

    pub(super) fn read() -> u32 {
        0
    }

    pub(super) unsafe fn write(_mode: u32) {}
}
