//! Items that only compute.
#![allow(unsafe_code)]

use super::Job;
use crate::pools::{Kernel, Pool};
use std::{arch::asm, ffi::CStr, ptr};

const MULTIPLIER: u64 = 0x5851_f42d_4c95_7f2d;

/// Items that only put their index in a register, so that no pool's loop compiles to nothing.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Empty(pub usize);

// SAFETY: `Empty` in native/kernels.h has the same field.
unsafe impl Kernel for Empty {
    const NATIVE: &'static CStr = c"peers_empty";

    fn items(self) -> usize {
        self.0
    }

    #[inline(always)]
    unsafe fn item(self, index: usize) {
        // SAFETY: there is no instruction.
        unsafe { asm!("/* {0} */", in(reg) index, options(nomem, nostack, preserves_flags)) }
    }
}

impl Job for Empty {
    fn call(&mut self, pool: &mut Pool) {
        // SAFETY: the kernel has no pointers.
        unsafe { pool.run(*self) }
    }

    /// An empty item leaves no trace, so this runs as many items that do.
    fn check(&mut self, pool: &mut Pool) -> bool {
        Work::new(vec![0; self.0]).check(pool)
    }
}

/// For each item, the length of its chain of dependent multiplies.
///
/// If `FIXED` is not 0, every chain has that length and is compiled to a straight line. A loop of a
/// few steps costs up to half as much again in one pool as in another, by where the compiler put it.
pub struct Work<const FIXED: u32>(Vec<u32>);

impl Work<0> {
    pub fn new(steps: Vec<u32>) -> Self {
        Self(steps)
    }
}

impl<const FIXED: u32> Work<FIXED> {
    pub fn fixed(items: usize) -> Self {
        Self(vec![FIXED; items])
    }

    /// The loop's body. It points into `self` and `results`, which must outlive its use.
    #[inline]
    pub fn kernel(&self, results: Option<&mut [u64]>) -> Chains<FIXED> {
        let items = self.0.len();
        Chains {
            items,
            steps: self.0.as_ptr(),
            results: results.map_or(ptr::null_mut(), |results| results[..items].as_mut_ptr()),
        }
    }

    /// Has `run` fill in the results, and tells whether they are right.
    pub fn check_with(&self, run: impl FnOnce(&mut [u64])) -> bool {
        let mut results = vec![0; self.0.len()];
        run(&mut results);
        let expected = |(index, &steps)| seed(index).wrapping_mul(MULTIPLIER.wrapping_pow(steps));
        self.0.iter().enumerate().map(expected).eq(results)
    }

    fn run(&self, pool: &mut Pool, results: Option<&mut [u64]>) {
        // SAFETY: the kernel's arrays are borrowed for the call.
        unsafe { pool.run(self.kernel(results)) }
    }
}

impl<const FIXED: u32> Job for Work<FIXED> {
    fn call(&mut self, pool: &mut Pool) {
        self.run(pool, None);
    }

    fn check(&mut self, pool: &mut Pool) -> bool {
        self.check_with(|results| self.run(pool, Some(results)))
    }
}

/// Odd, so that no chain reaches zero.
fn seed(index: usize) -> u64 {
    2 * index as u64 + 1
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Chains<const FIXED: u32> {
    items: usize,
    steps: *const u32,
    /// Null in a timed call, where neighbouring items would fight over a cache line.
    results: *mut u64,
}

// SAFETY: an item writes only its own result.
unsafe impl<const FIXED: u32> Send for Chains<FIXED> {}
// SAFETY: as for `Send`.
unsafe impl<const FIXED: u32> Sync for Chains<FIXED> {}

// SAFETY: `Work` in native/kernels.h has the same fields.
unsafe impl<const FIXED: u32> Kernel for Chains<FIXED> {
    const NATIVE: &'static CStr = match FIXED {
        0 => c"peers_work",
        3 => c"peers_work_3",
        24 => c"peers_work_24",
        _ => panic!("native/kernels.h has no such twin"),
    };

    fn items(self) -> usize {
        self.items
    }

    #[inline(always)]
    unsafe fn item(self, index: usize) {
        let mut value = seed(index);
        // SAFETY: the index is in range, and this thread alone has it. There is no instruction in
        // any `asm!`: they hide the value and the count, so that no compiler saves a step.
        unsafe {
            asm!("/* {0} */", inout(reg) value, options(nomem, nostack));
            for _ in 0..FIXED {
                value = value.wrapping_mul(MULTIPLIER);
                asm!("/* {0} */", inout(reg) value, options(nomem, nostack));
            }
            let mut left = match FIXED {
                0 => *self.steps.add(index) as usize,
                _ => 0,
            };
            while left != 0 {
                value = value.wrapping_mul(MULTIPLIER);
                asm!("/* {0} {1} */", inout(reg) value, inout(reg) left, options(nomem, nostack));
                left -= 1;
            }
            if !self.results.is_null() {
                // Adding shows an item that ran twice.
                let result = self.results.add(index);
                *result = (*result).wrapping_add(value);
            }
        }
    }
}
