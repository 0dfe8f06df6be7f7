//! Who takes which indices. This layer knows no threads.
//!
//! A job's items are cut into *shares*. Each share has a [`Cursor`], and anyone who moves the
//! cursor forward owns the *run* of items that it passed over. A [`Pace`] says how far to move it.
//! [`Forecasts`] spare a loop that repeats most of that work.

mod balance;
mod cursor;
mod forecast;
mod pace;
mod plan;

pub(crate) use balance::Effort;
pub(crate) use cursor::Cursor;
pub(crate) use forecast::{Forecasts, Outcome, Outlook};
pub(crate) use pace::{patience, Pace};
pub(crate) use plan::{Plan, Split};
