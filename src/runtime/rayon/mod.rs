//! What rayon's interface needs beyond `join` and `scope`: lasting thread indices, jobs that nobody
//! waits for, broadcasts, and calls that are handed to another thread.
//!
//! `docs/internals/rayon.md` explains how these fit the team.
#![allow(missing_docs, missing_debug_implementations)]

mod attachment;
mod enter;
mod jobs;
mod scope;
mod stand_in;
mod waiter;
mod workers;

pub use enter::join;
pub use jobs::Reach;
pub use scope::Scope;
pub use workers::{Settings, Workers};
