//! The C++ runtimes, whose loops the build script compiles from `native/`.
#![allow(unsafe_code)]

use super::Kernel;
use crate::sys::Library;
use std::ffi::{c_int, c_void, CStr};
use std::ptr;

type Loop = unsafe extern "C" fn(*const c_void);

#[derive(Clone, Copy)]
pub struct Native {
    library: Library,
    /// The loop that ran last, so that a timed call looks nothing up.
    last: Option<(&'static CStr, Loop)>,
}

impl Native {
    pub fn start(name: &str, threads: usize) -> Result<Self, String> {
        let library = Library::open(&format!("{}/{name}.so", env!("OUT_DIR")))
            .map_err(|error| format!("it was not installed at build time, or is gone ({error})"))?;
        // SAFETY: this is the type in native/kernels.h.
        unsafe {
            library.function::<unsafe extern "C" fn(c_int)>(c"peers_start")?(threads as c_int)
        };
        Ok(Self {
            library,
            last: None,
        })
    }

    /// # Safety
    ///
    /// As for [`super::Pool::run`].
    #[inline]
    pub unsafe fn run<K: Kernel>(&mut self, kernel: K) {
        let run = match self.last {
            Some((name, run)) if ptr::eq(name, K::NATIVE) || name == K::NATIVE => run,
            _ => {
                // SAFETY: every loop in native/kernels.h takes a pointer to its kernel.
                let run = unsafe { self.library.function(K::NATIVE) };
                let run = run.expect("each kernel has a C++ twin");
                self.last.insert((K::NATIVE, run)).1
            }
        };
        // SAFETY: `Kernel` vouches for the layout, and the caller for the pointers.
        unsafe { run((&raw const kernel).cast()) }
    }
}
