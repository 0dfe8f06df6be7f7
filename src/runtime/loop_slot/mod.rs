//! The memory that the threads of a partitioned loop share.

mod completion;
mod descriptor;
mod slot;

pub(super) use descriptor::{LoopJob, NO_JOB};
pub(super) use slot::LoopSlot;
