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

mod backoff;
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
pub(crate) mod serve;
mod settings;
mod workers;

pub use builder::InvokerBuilder;
pub use cancel::Canceller;
pub use error::CallError;
pub use function::{Reply, TimedFn};
pub use invoker::Invoker;
pub use many::Calls;

#[cfg(feature = "serde")]
pub use crate::process::Serde;
pub use crate::process::{serve_if_worker, Launcher, MessageError, StartError, Wire};
