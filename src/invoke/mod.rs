//! Runs a function in a worker process, under a deadline, and tells exactly what happened.
//!
//! ```
//! use forkpool::invoke::{CallError, Invoker};
//! use std::time::Duration;
//!
//! forkpool::timed_fn! {
//!     fn reverse(input: Vec<u8>) -> Result<Vec<u8>, String> {
//!         Ok(input.into_iter().rev().collect())
//!     }
//!
//!     fn hang() -> Result<(), String> {
//!         loop {}
//!     }
//! }
//!
//! let mut invoker = Invoker::new();
//! let reply = invoker.call(reverse, &vec![1, 2, 3], Duration::from_secs(10))?;
//! assert_eq!(reply.value, [3, 2, 1]);
//! println!("it took {:?}", reply.elapsed);
//!
//! let outcome = invoker.call(hang, &(), Duration::from_millis(10));
//! assert!(matches!(outcome, Err(CallError::Timeout)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A worker is this program run again, and taken over before `main`. It shares no memory with its
//! parent, and sees nothing that `main` has set up. For a shared library, or for a worker that is
//! to start inside `main`, set a [`Launcher`].
//!
//! That works in unit, integration and doc tests, under LTO, and after the program's file has been
//! replaced. It takes a constructor that [`timed_fn!`](crate::timed_fn) adds, so a program that
//! declares no function has none. The program's own later constructors, such as those of statically
//! linked C++, may not have run in the worker. A function may have an invoker of its own.
//!
//! # A worker and its host
//!
//! - **Environment.** It has the variables and the working directory that we had when it started.
//! - **Descriptors.** A worker gets `/dev/null` to read, our standard output, a pipe as its standard
//!   error, and the channel. Nothing else is inherited, nor is a blocked or ignored signal.
//! - **Output** never touches the channel. Standard error is passed on while a call is waiting; if ours
//!   is full, the worker waits, as if it wrote there itself.
//! - **Logs** go through the `log` crate. A worker's records reach our logger with their level, target,
//!   file and line, at our current level, and cut to 64 KiB. The library's own have the target
//!   `forkpool`.
//! - **The parent's end.** One thread in the worker watches the parent, and kills the worker's group
//!   when the parent exits, is killed or execs, even in the middle of a call. The end of the thread
//!   that started the worker means nothing. A process that has left the group is on its own.
//! - **Ctrl-C** reaches the parent alone, since a worker leads its own process group. So does Ctrl-Z.
//! - **Other children.** Deaths are seen through a pidfd. There is no `SIGCHLD` handler, and no process
//!   outside a worker's group is reaped.
//! - **Forks.** In a forked child an invoker leaves its parent's worker alone, and starts its own.
//!   Starting a worker uses `posix_spawn` and takes no lock of `std`, so it works after a fork from a
//!   busy process, provided that your logger does. It reads the environment as `getenv` does: no other
//!   thread may be changing it at that moment.
//! - **A worker ends by `SIGKILL`**, so its exit handlers do not run. Its standard output is flushed
//!   after each call. While the function has left threads of its own, one more does that, and gets
//!   200 ms: they may keep the stream locked.
//!
//! # Older kernels and sandboxes
//!
//! | Missing | Then |
//! |---|---|
//! | pidfds (Linux 5.3) | Deaths are looked for every 20 ms, or at once when the channel closes; the parent's every 100 ms. |
//! | Signals to a pidfd's group (6.9) | The group is killed by number, unless the host has reaped its leader, whose number may then be another's. |
//! | A pidfd's record of the exit status (6.15) | If the host ignores `SIGCHLD` or reaps the worker itself, a crash is `Vanished`. |
//! | `closefrom` for `posix_spawn` (glibc 2.34) | Descriptors are closed from a list. One that another thread opens meanwhile without `O_CLOEXEC` is inherited. |
//! | `ppoll`, `eventfd`, `close_range`, `SO_PEERCRED` | Each has a slower fallback. |
//! | `/proc` | A launcher is needed, and a crash that is still under way at the deadline is a timeout. A stalled terminal as our standard error can hold up a deadline, as it can if we may not open it. |
//!
//! Under gVisor `memory_limit` has no effect, and a crash that is still under way at the deadline is a
//! timeout.

mod builder;
mod cancel;
mod declare;
mod dispatcher;
mod error;
pub(crate) mod function;
mod idle;
mod invoker;
mod many;
mod protocol;
mod request;
mod running;
pub(crate) mod serve;
mod settings;
mod workers;

pub use builder::InvokerBuilder;
pub use cancel::Canceller;
pub use error::CallError;
pub use function::{Reply, TimedFn};
pub use invoker::Invoker;
pub use many::{Calls, UnorderedCalls};

#[cfg(feature = "serde")]
pub use crate::process::Serde;
pub use crate::process::{
    serve_if_worker, worker_number, Launcher, MessageError, StartError, Wire,
};
