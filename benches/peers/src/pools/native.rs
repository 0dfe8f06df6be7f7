//! The C++ runtimes, whose loops the build script compiles from `native/`.
#![allow(unsafe_code)]

use super::Kernel;
use crate::jobs::Chains;
use crate::sys::Library;
use std::ffi::{c_int, c_void, CStr};
use std::{mem, ptr};

/// A loop's function takes a pointer to its kernel.
type Loop<R = ()> = unsafe extern "C" fn(*const c_void) -> R;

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
        // SAFETY: `Kernel` vouches for the layout, and the caller for the pointers.
        unsafe { self.call(K::NATIVE, &kernel) }
    }

    /// Runs a Rust closure for each index. Only OpenMP's libraries can.
    pub fn for_each(&mut self, items: usize, task: impl Fn(usize) + Sync) {
        // SAFETY: this is the type in native/openmp.cpp.
        unsafe { self.call(c"peers_for_each", &Callback::new(items, &task)) }
    }

    /// Like [`Self::for_each`], with a reduction.
    pub fn sum(&mut self, items: usize, task: impl Fn(usize) -> f64 + Sync) -> f64 {
        // SAFETY: this is the type in native/openmp.cpp.
        unsafe { self.call(c"peers_sum", &Callback::new(items, &task)) }
    }

    /// Runs a loop over `inner`, whose items each run one of those loops. Only oneTBB's library can.
    ///
    /// # Safety
    ///
    /// As for [`super::Pool::run`].
    pub unsafe fn run_nested(&mut self, inner: &[Chains<0>]) {
        #[repr(C)]
        struct Nested(usize, *const Chains<0>);
        // SAFETY: this is the type in native/tbb.cpp, and the caller vouches for the pointers.
        unsafe { self.call(c"peers_nested", &Nested(inner.len(), inner.as_ptr())) }
    }

    /// Sums `items` vectors of `len` elements. Only oneTBB's library can.
    pub fn reduce_vectors(&mut self, items: usize, len: usize) -> Vec<u32> {
        #[repr(C)]
        struct ReduceVectors(usize, usize, *mut u32);
        let mut sum = vec![0; len];
        let job = ReduceVectors(items, len, sum.as_mut_ptr());
        // SAFETY: this is the type in native/tbb.cpp, and `sum` has `len` elements.
        unsafe { self.call::<_, ()>(c"peers_reduce_vectors", &job) };
        sum
    }

    /// # Safety
    ///
    /// The function `name` takes a pointer to a `K`, returns an `R`, and may be given this one.
    #[inline]
    unsafe fn call<K, R>(&mut self, name: &'static CStr, kernel: &K) -> R {
        let run = match self.last {
            Some((last, run)) if ptr::eq(last, name) || last == name => run,
            _ => {
                // SAFETY: it is a function, and is called only as its own type.
                let run = unsafe { self.library.function(name) };
                let run = run.expect("the library has this loop");
                self.last.insert((name, run)).1
            }
        };
        // SAFETY: the caller vouches for the type.
        unsafe { mem::transmute::<Loop, Loop<R>>(run)(ptr::from_ref(kernel).cast()) }
    }
}

/// `Callback` in native/openmp.cpp.
#[repr(C)]
struct Callback<'a, F, R> {
    items: usize,
    call: extern "C" fn(&F, usize) -> R,
    task: &'a F,
}

impl<'a, F: Fn(usize) -> R + Sync, R> Callback<'a, F, R> {
    fn new(items: usize, task: &'a F) -> Self {
        extern "C" fn call<F: Fn(usize) -> R, R>(task: &F, index: usize) -> R {
            task(index)
        }
        Self { items, call, task }
    }
}
