//! Who takes which indices. This layer knows no threads.
//!
//! A job's items are cut into *shares*. Each share has a [`Cursor`], and anyone who moves the
//! cursor forward owns the *run* of items that it passed over. A [`ChunkSize`] says how far to move it.
//! [`Forecasts`] spare a loop that repeats most of that work.

mod balance;
mod chunk;
mod cursor;
mod forecast;
mod partition;

pub(crate) use balance::Effort;
pub(crate) use chunk::{patience, ChunkSize};
pub(crate) use cursor::Cursor;
pub(crate) use forecast::{Forecasts, Outcome, Outlook};
pub(crate) use partition::{Partition, Split};
