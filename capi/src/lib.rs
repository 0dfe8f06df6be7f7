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
//!
//! # Where pthreadpool's header leaves room
//!
//! | Subject | Behaviour |
//! |---|---|
//! | `set_threads_count` | Clamps to the count at creation, which 0 restores. It waits for a running call; from a task it cannot, so it leaves a busy handle as it is, and returns its count. |
//! | A global handle | All who fetch one at the same count get the same, and `set_threads_count` on it acts for them all, without resizing the pool. It runs on fewer threads if the pool shrinks. |
//! | Several callers | The first to wait gets the next turn. One that arrives behind it sleeps up to 1.5 ms more, so that a busy caller is not interrupted at every call. A call from a task takes no lock. |
//! | `_with_uarch` | The task gets the default index. |
//! | `_dynamic` | A task gets the neighbouring tiles that its thread has claimed: along the last axis, or along the tiled one before it if the last is a single tile. |
//! | `DISABLE_DENORMALS` | Acts on every thread of that call, on x86-64 and aarch64. |
//! | `YIELD_WORKERS`, `DONT_SPIN_WORKERS` | Either sends the workers straight to sleep, or back to their executor. |
//! | A tile size of 0 | Counts as 1. |
//! | More than `SIZE_MAX` tiles, or a null task | One line on standard error and `abort()`, before any task runs. An empty loop is never an error. |
//! | Exceptions | A task may throw and catch as it likes. One that leaves it aborts on any thread, and with a null handle too. No Rust panic reaches the caller. |
//! | Environment variables | Their words may be in any case. A value that means neither on nor off gets a line on standard error. |
//!
//! # Executors
//!
//! - The count at creation is the smaller of the maximum and `num_threads() + 1`. Each call asks `num_threads` again, and
//!   uses no more than it offers. A loop that `num_threads` starts then runs inline, as a task's does.
//! - The callbacks are copied. Only a thread that is inside a call on the handle calls them, so the executor may go as
//!   soon as `destroy` or `update_executor` has returned.
//! - The executor may run a task inline, or late, even after `destroy` or `dlclose`. Nothing waits for a task to start.
//!   One that never runs leaks its memory, and the handle lacks that thread until the next release or update.
//! - A lent thread returns when no loop has come for the spin time. `release_executor_threads` tells it to return at once.
//! - `update_executor` with a null executor goes back to the handle's own threads. It returns false, and changes nothing,
//!   for the same executor and context, for a null or global handle, and from a task if the handle is busy.
//!
//! # Forks and unloading
//!
//! | Case | Behaviour |
//! |---|---|
//! | `fork()` | The child's handle has a free lock, and may be destroyed. |
//! | An inherited executor | The child never calls it, and tasks left in its queue do nothing. The handle starts its own threads until `update_executor`, for which even the same executor counts as new. |
//! | `_Fork` or a raw `clone`, after first use | The child's calls run inline and allocate nothing; `create` returns null, and `destroy` frees nothing. If the library came by `dlopen`, the forking thread must have run a loop before, since the loader allocates thread-local storage on first use. |
//! | `dlclose` | Safe. Once the library has started a thread or met an executor, it stays loaded. A plugin's constructor or destructor may use and destroy a handle, unless this library is linked statically into the main program. |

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
