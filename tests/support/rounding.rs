//! Setting a thread's rounding direction as a C host would, and seeing which one is in force.
#![cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]

use std::ffi::c_int;
use std::hint::black_box;

extern "C" {
    fn fegetround() -> c_int;
    fn fesetround(direction: c_int) -> c_int;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Up,
    Down,
}

impl Rounding {
    pub fn set(self) {
        // SAFETY: no test depends on rounding for its soundness.
        assert_eq!(unsafe { fesetround(self.constant()) }, 0);
    }

    /// How this thread's additions round. It panics if the C library says otherwise.
    #[inline(never)]
    pub fn observe() -> Self {
        let moves = |by: f64| black_box(black_box(1.0) + black_box(by)) != 1.0;
        let found = match (moves(1e-30), moves(-1e-30)) {
            (true, _) => Self::Up,
            (_, true) => Self::Down,
            _ => Self::Nearest,
        };
        // SAFETY: it takes no arguments.
        assert_eq!(unsafe { fegetround() }, found.constant());
        found
    }

    fn constant(self) -> c_int {
        let all = match cfg!(target_arch = "aarch64") {
            true => [0, 0x40_0000, 0x80_0000],
            false => [0, 0x800, 0x400],
        };
        all[self as usize]
    }
}
