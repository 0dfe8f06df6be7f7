//! The parent's handle to one worker process. Nothing here blocks, unless it says so.

mod end;
mod events;
mod send;
mod start;
mod state;

pub(super) use events::OutOfTime;
pub(crate) use state::{Event, WorkerProcess};
