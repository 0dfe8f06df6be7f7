//! Who takes which items of a loop. This layer knows no threads.
//!
//! Everything follows from one quantity, the [`Cost`] of an item, which is measured as a call goes
//! and remembered for its [`Site`]. The cost of all the items says how many threads the call takes.
//! A [`Partition`] gives each of them a *share*, with a [`Cursor`] from which anyone can claim a
//! *run* of items. The cost also gives the [`ChunkSize`], the length of those runs.

mod chunk;
mod cost;
mod cursor;
mod partition;
mod sites;
pub(crate) mod tuning;
mod victims;

pub(crate) use chunk::ChunkSize;
pub(crate) use cost::Cost;
pub(crate) use cursor::{Claims, Cursor};
pub(crate) use partition::Partition;
pub(crate) use sites::Site;
pub(crate) use victims::Victims;
