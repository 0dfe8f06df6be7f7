//! Where output waits while its reader is busy, so that a loader's worker is never held up.
//!
//! The parent has no thread that could empty a worker's socket and pipe, and these hold little. So
//! the two processes share a memory file with three queues, or *lanes*: frames to the worker,
//! frames to the parent, and standard error. What is in a lane outlives a worker that crashes, and
//! its memory is freed as it is read.
//!
//! A spool only ever adds room. If there is none, or a lane is full, the socket and the pipe carry
//! everything, and the worker waits for them. So the spool is frozen: it needs no new cases.

mod frames;
mod lane;
mod progress;
mod stderr;
#[cfg(test)]
mod tests;

pub(crate) use frames::{ChannelReader, Route, SpoolWriter};
pub(crate) use lane::SpoolLane;
pub(crate) use progress::Progress;
pub(crate) use stderr::{drain_stderr, StderrSpool};

pub(crate) use crate::sys::process::spool::SpoolFile;
