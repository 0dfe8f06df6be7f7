//! Worker processes: the one way to spawn, frame and watch, under the invoker and the loader.
//!
//! A function is declared with `__declare!`. The parent starts a [`Worker`], has it
//! [`call`](Worker::call) the function, and [`wait`]s for [`Event`]s. In the worker the function
//! gets a [`Link`], over which the two exchange any number of messages until it returns.
//!
//! The parent never blocks on the channel and the worker always may, so the two cannot deadlock.
//!
//! | Side | Modules |
//! |---|---|
//! | Both | `wire` (values), `frame` and `outgoing` (the stream), `handshake`, `registry` and `parameters` (declarations), `logging`, `spin` |
//! | Parent | `launcher`, `worker`, `outbox`, `stderr`, `wait` |
//! | Worker | `serve`, `link`, `sender`, `stdout`, `watchdog`, `panic` |

mod error;
mod frame;
#[cfg(fuzzing)]
pub mod fuzzing;
mod handshake;
mod launcher;
mod link;
mod logging;
mod outbox;
mod outgoing;
mod panic;
mod parameters;
#[cfg_attr(test, macro_use)]
mod registry;
mod sender;
mod serve;
mod spin;
mod stderr;
mod stdout;
#[cfg(test)]
mod tests;
mod wait;
mod watchdog;
mod wire;
mod worker;

pub(crate) use error::{clip, Death, Failure, Panic, Tail};
pub use error::{MessageError, StartError};
pub use frame::Message;
pub use launcher::Launcher;
pub use link::Link;
pub(crate) use panic::catch;
pub use registry::Declaration;
pub use serve::{serve_before_main, serve_if_worker};
pub(crate) use wait::{wait, Wake};
#[cfg(feature = "serde")]
pub use wire::serde::Serde;
#[cfg(feature = "loader")]
pub(crate) use wire::Attachment;
pub use wire::Wire;
pub(crate) use wire::{Codec, Decoder, Encoder};
pub(crate) use worker::{Event, Options, Worker};

pub(crate) use crate::sys::process::child::Status;
