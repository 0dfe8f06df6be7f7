//! A data-parallel thread pool for numeric kernels that keeps working, at full width, after `fork()`.
//!
//! ```
//! let mut squares = vec![0; 10_000];
//! forkpool::parallelize_chunks_mut(&mut squares, 100, |chunk, values| {
//!     for (i, value) in (100 * chunk..).zip(values) {
//!         *value = i * i;
//!     }
//! });
//! assert_eq!(squares[9_999], 9_999 * 9_999);
//! ```
//!
//! The [`guide`] is the manual, with the guarantees and the limits.
//!
//! | To | Use |
//! |---|---|
//! | run a simple loop | [`parallelize_1d`], [`parallelize_1d_tile_1d`], [`parallelize_chunks_mut`] |
//! | run over grids, tiles and zips; collect or reduce | [`over`] a [`Source`] |
//! | split work recursively, or into unlike tasks | [`join`], [`scope`], [`Loop::nested`] |
//! | control the global pool | [`set_thread_count`], [`shutdown`], [`no_pool`], [`with_max_threads`] |
//! | have a pool of your own, or send a library's loops to it | [`Pool`], [`Pool::install`] |
//! | keep buffers between loops | [`Scratch`] |
//! | make other state survive a fork | [`ForkLocal`] |
//! | obey Python's thread controls in an extension | [`python_extension!`] |
//! | make GNU OpenMP survive a fork | `openmp` (Linux only) |
//! | run a function in another process, under a deadline | `invoke` (a default feature) |
//! | load batches in worker processes | `loader` (a feature) |
//!
//! # Forks
//!
//! A forked child leaks each pool that it inherits, untouched, and on first use builds one with the
//! same thread count and settings. The fork may come at any moment. If a *task* forks, the child
//! may finish that task, with its loops inline, and must then exec or `_exit`. After a fork that
//! runs no hooks (`_Fork`, a raw `clone`), loops run inline.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `invoke` (default) | The modules `invoke`, `cleanup` and `fork_check`, and `timed_fn!`. Linux only. |
//! | `serde` | `invoke::Serde`, which carries any serde type to and from a worker. |
//! | `loader` | The module `loader`, and `dataset_fn!`. Linux only. |
//! | `ndarray` | `axis_chunks`, `array_tiles`, and their `_mut` forms. |
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg_attr(any(all(test, loom), instrumented), allow(dead_code, unused_imports))]
mod sys;

mod error;
mod extension;
mod fork;
pub mod guide;
mod loops;
#[cfg(all(target_os = "linux", not(loom)))]
pub mod openmp;
mod pool;
#[cfg_attr(all(test, loom), allow(dead_code, unused_imports))]
mod rayon;
mod runtime;
mod schedule;
mod sync;
mod task;

pub use error::{Error, MAX_THREADS};
pub use fork::ForkLocal;
pub use loops::*;
pub use pool::{
    available_threads, env_thread_count, global, no_pool, set_child_thread_count, set_thread_count,
    shutdown, thread_count, with_max_threads, NoPoolGuard, Pool, PoolBuilder,
};
pub use runtime::Thread;
pub use task::{join, scope, Scope};

/// What `python_extension!` expands to. Not part of the public interface.
#[doc(hidden)]
pub mod __extension {
    pub use crate::extension::enable;
    pub use crate::pool::{set_thread_limit, thread_limit};
}

/// What the simulation in `benches/wide` needs. Not part of the public interface.
#[cfg(instrumented)]
#[doc(hidden)]
pub mod __instrumented {
    pub use crate::sync::{install, Access, Machine};
}

/// What the C library needs besides the public interface, of which this is no part.
#[doc(hidden)]
pub mod __capi {
    pub use crate::pool::idle::stop_before_fork as stop_idle_threads_before_fork;
    pub use crate::pool::{as_task, is_guarded, is_inside, set_thread_limit, thread_limit};

    /// Whether this process came from `_Fork` or a raw `clone`, and so may not allocate.
    #[inline]
    pub fn is_raw_child() -> bool {
        crate::fork::Generation::current().is_raw()
    }

    /// Keeps this library loaded, if a call made here could start threads. Starting one does that
    /// too, but it takes the dynamic loader's lock, whose holder may be waiting for a handle's.
    #[inline]
    pub fn pin_for_threads() {
        #[cfg(unix)]
        if !crate::sys::library::is_library_pinned()
            && crate::runtime::context::Context::with(|context| context.thread_limit()) > 1
            && !is_raw_child()
        {
            crate::sys::pin_library();
        }
    }

    /// An environment variable, read without a lock.
    pub fn env(name: &std::ffi::CStr) -> Option<Vec<u8>> {
        crate::sys::env::get(name)
    }

    /// Writes to standard error, taking no lock.
    pub fn write_stderr(bytes: &[u8]) {
        crate::sys::write_stderr(bytes);
    }
}

/// For the `rayon-core` package alone.
#[cfg(not(all(test, loom)))]
#[doc(hidden)]
pub mod __rayon {
    pub use once_cell::race::OnceBox;

    pub use crate::rayon::*;
}

#[cfg(all(target_os = "linux", feature = "invoke", not(loom)))]
pub use process::cleanup;
#[cfg(all(target_os = "linux", feature = "invoke", not(loom)))]
#[path = "fork/check.rs"]
pub mod fork_check;
#[cfg(all(target_os = "linux", feature = "invoke", not(loom)))]
pub mod invoke;
#[cfg(all(target_os = "linux", feature = "loader", not(loom)))]
pub mod loader;
#[cfg(all(target_os = "linux", feature = "invoke", not(loom)))]
mod process;

/// What the declaring macros expand to. Not part of the public interface.
#[cfg(all(target_os = "linux", feature = "invoke", not(loom)))]
#[doc(hidden)]
pub mod __process {
    pub use crate::invoke::function::Declared;
    pub use crate::invoke::serve::{answer, Stopwatch};
    #[cfg(all(feature = "loader", fuzzing))]
    pub use crate::loader::space::mount_table;
    #[cfg(feature = "loader")]
    pub use crate::loader::{declare::DeclaredDataset, serve::serve_dataset};
    #[cfg(fuzzing)]
    pub use crate::process::fuzzing;
    pub use crate::process::{serve_before_main, Declaration, Link, Message};
}
