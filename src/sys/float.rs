//! The processor's handling of denormal numbers.

/// While it lives, this thread treats denormal inputs and results as zero. On processors other
/// than x86-64 and aarch64 it does nothing.
pub(crate) struct FlushDenormals {
    previous: register::Value,
}

impl FlushDenormals {
    /// # Safety
    ///
    /// Rust assumes the default mode. The code that runs until the drop must stay sound whether or
    /// not any one of its operations flushes.
    #[inline]
    pub(crate) unsafe fn new() -> Self {
        let previous = register::read();
        // SAFETY: the caller accepts the changed mode.
        unsafe { register::write(previous | register::FLUSH) };
        Self { previous }
    }
}

impl Drop for FlushDenormals {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this puts back the mode that the surrounding code ran in.
        unsafe { register::write(self.previous) };
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub(super) type Value = u32;
    /// MXCSR's flush-to-zero and denormals-are-zero bits.
    pub(super) const FLUSH: Value = 0x8040;

    #[inline]
    pub(super) fn read() -> Value {
        let mut value = 0;
        // SAFETY: the instruction writes four bytes to `value`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut value, options(nostack, preserves_flags)) };
        value
    }

    #[inline]
    pub(super) unsafe fn write(value: Value) {
        // SAFETY: the instruction reads four bytes; the caller answers for the mode.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &value, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub(super) type Value = u64;
    /// FPCR's flush-to-zero bits: for single and double precision, and for half precision.
    pub(super) const FLUSH: Value = 1 << 24 | 1 << 19;

    #[inline]
    pub(super) fn read() -> Value {
        let value;
        // SAFETY: reading the register has no effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) value, options(nostack, preserves_flags)) };
        value
    }

    #[inline]
    pub(super) unsafe fn write(value: Value) {
        // SAFETY: the caller answers for the mode.
        unsafe { asm!("msr fpcr, {}", in(reg) value, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub(super) type Value = u8;
    pub(super) const FLUSH: Value = 0;

    pub(super) fn read() -> Value {
        0
    }

    pub(super) unsafe fn write(_value: Value) {}
}
