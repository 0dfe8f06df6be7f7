//! A drop-in, fork-safe replacement for `libpthreadpool`, built on [`forkpool`].
//!
//! The package builds a shared and a static library for C programs; `docs/c-library.md` is their
//! manual. A Rust program that depends on it gets the same C symbols, and [`global`], so that its C
//! kernels and its Rust kernels run on one set of threads:
//!
//! ```
//! use std::ffi::c_void;
//! use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
//!
//! type Task = extern "C" fn(*mut c_void, usize);
//! extern "C" {
//!     fn pthreadpool_parallelize_1d(
//!         pool: *mut pthreadpool::Pthreadpool,
//!         task: Task,
//!         context: *mut c_void,
//!         range: usize,
//!         flags: u32,
//!     );
//! }
//!
//! static SUM: AtomicUsize = AtomicUsize::new(0);
//! extern "C" fn add(_: *mut c_void, i: usize) {
//!     SUM.fetch_add(i, Relaxed);
//! }
//!
//! // SAFETY: the handle is valid for ever, and the task ignores its context.
//! unsafe { pthreadpool_parallelize_1d(pthreadpool::global(), add, std::ptr::null_mut(), 100, 0) };
//! assert_eq!(SUM.load(Relaxed), 4950);
//! ```

mod additions;
mod boundary;
mod entry_points;
#[cfg(target_os = "linux")]
mod environment;
mod executor;
mod fair_mutex;
mod grid_loop;
mod handle;
mod management;
#[cfg(target_os = "linux")]
mod openmp;

pub use additions::global;
pub use handle::Pthreadpool;
