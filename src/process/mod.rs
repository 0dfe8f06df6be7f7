//! Worker processes: the one way to spawn, frame and watch, under the invoker and the loader.
//!
//! A function is declared with `__declare!`. The parent starts a [`WorkerProcess`], has it
//! [`call`](WorkerProcess::call) the function, and [`wait`]s for [`Event`]s. In the worker the function
//! gets a [`Link`], over which the two exchange any number of messages until it returns.
//!
//! The parent never blocks on the channel and the worker always may, so the two cannot deadlock.
//!
//! `docs/internals/processes.md` gives the layers and the protocol.

mod channel;
mod child;
pub mod cleanup;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod parameters;
mod parent;
#[cfg_attr(test, macro_use)]
mod registry;
mod serve;
mod spool;
#[cfg(test)]
mod tests;
mod wire;

pub use channel::frame::Message;
pub(crate) use channel::thread_share::of_worker as thread_share;
pub use child::link::Link;
pub(crate) use child::panic::catch;
pub(crate) use child::watchdog::RunClock;
#[cfg(feature = "loader")]
pub(crate) use error::clip;
pub(crate) use error::{Death, Failure, PanicReport, Tail};
pub use error::{MessageError, StartError};
pub use parent::launcher::Launcher;
pub(crate) use parent::options::SpawnOptions;
pub(crate) use parent::shortage::Capacity;
#[cfg(feature = "loader")]
pub(crate) use parent::wait::poll_event;
pub(crate) use parent::wait::{excuse_waiting, wait, Wake};
pub(crate) use parent::worker::{Event, WorkerProcess};
pub use registry::Declaration;
pub use serve::{serve_before_main, serve_if_worker, worker_number};
#[cfg(feature = "loader")]
pub(crate) use spool::Progress;
#[cfg(feature = "serde")]
pub use wire::serde::Serde;
pub(crate) use wire::struct_codecs;
pub use wire::Wire;
#[cfg(feature = "loader")]
pub(crate) use wire::{try_copy, MessageAttachment};
pub(crate) use wire::{with_stack_for, with_stack_for_call, Codec, Decoder, Encoder};

pub(crate) use crate::sys::process::child::Status;
