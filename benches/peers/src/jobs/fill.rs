//! Items of one store each.
#![allow(unsafe_code)]

use super::Job;
use crate::pools::{Kernel, Pool};
use crate::sys::Buffer;
use std::ffi::CStr;

pub struct Fill {
    out: Buffer<u32>,
    value: u32,
}

impl Fill {
    pub fn new(len: usize) -> Self {
        Self {
            out: Buffer::from_fn(len, |_| 0),
            value: 0,
        }
    }
}

impl Job for Fill {
    fn call(&mut self, pool: &mut Pool) {
        self.value += 1;
        let (out, value) = (&mut *self.out, self.value);
        // The iterator libraries vectorise a loop over a slice, but not one over indices.
        match pool {
            Pool::Rayon { .. } => {
                use rayon::prelude::*;
                out.par_iter_mut().for_each(move |slot| *slot = value);
            }
            Pool::Paralight(pool) => {
                use paralight::prelude::*;
                out.par_iter_mut()
                    .with_thread_pool(pool)
                    .for_each(move |slot| *slot = value);
            }
            // SAFETY: the array has `items` elements, and is borrowed for the call.
            _ => unsafe {
                pool.run(Stores {
                    items: out.len(),
                    out: out.as_mut_ptr(),
                    value,
                })
            },
        }
    }

    fn check(&mut self, pool: &mut Pool) -> bool {
        self.call(pool);
        self.out.iter().all(|&slot| slot == self.value)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Stores {
    items: usize,
    out: *mut u32,
    value: u32,
}

// SAFETY: an item writes only its own element.
unsafe impl Send for Stores {}
// SAFETY: as for `Send`.
unsafe impl Sync for Stores {}

// SAFETY: `Fill` in native/kernels.h has the same fields.
unsafe impl Kernel for Stores {
    const NATIVE: &'static CStr = c"peers_fill";

    fn items(self) -> usize {
        self.items
    }

    #[inline(always)]
    unsafe fn item(self, index: usize) {
        // SAFETY: the index is in range, and this thread alone has it.
        unsafe { self.out.add(index).write(self.value) }
    }
}
