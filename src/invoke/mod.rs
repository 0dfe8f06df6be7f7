//! Runs a function in a worker process, under a deadline.

pub use crate::process::{serve_if_worker, Launcher, MessageError, StartError, Wire};
