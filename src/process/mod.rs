//! Worker processes: the one way to spawn, frame and watch, under the invoker and the loader.
//!
//! A function is declared with `__declare!`. The parent starts a [`Worker`], has it
//! [`call`](Worker::call) the function, and [`wait`]s for [`Event`]s. In the worker the function
//! gets a [`Link`], over which the two exchange any number of messages until it returns.
//!
//! The parent never blocks on the channel and the worker always may, so the two cannot deadlock.
//!
//! `parent` and `child` each use `channel`, which uses `wire`; neither uses the other.
//! `docs/internals/processes.md` describes the protocol.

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
mod spool;
#[cfg(test)]
mod tests;
mod wire;

pub use channel::frame::Message;
pub(crate) use channel::thread_share::variables as thread_share_variables;
pub use child::link::Link;
pub(crate) use child::panic::catch;
pub use child::serve::{serve_before_main, serve_if_worker};
pub(crate) use child::watchdog::RunClock;
pub(crate) use error::{clip, Death, Failure, Panic, Tail};
pub use error::{MessageError, StartError};
pub use parent::launcher::Launcher;
#[cfg(feature = "loader")]
pub(crate) use parent::wait::poll_event;
pub(crate) use parent::wait::{excuse_waiting, wait, Wake};
pub(crate) use parent::worker::{Event, SpawnOptions, Worker};
pub use registry::Declaration;
#[cfg(feature = "serde")]
pub use wire::serde::Serde;
pub use wire::Wire;
#[cfg(feature = "loader")]
pub(crate) use wire::{try_copy, Attachment};
pub(crate) use wire::{with_stack_for, with_stack_for_call, Codec, Decoder, Encoder};

pub(crate) use crate::sys::process::child::Status;
