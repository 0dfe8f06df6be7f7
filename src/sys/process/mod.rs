//! The system calls behind worker processes, the cleanup registry and the fork check.
//!
//! Nothing here takes a lock of `std`, so a forked child may call all of it.
#![allow(unsafe_code)]

pub(crate) mod child;
pub(crate) mod current;
pub(crate) mod descriptor;
pub(crate) mod hooks;
pub(crate) mod image;
pub(crate) mod large_stack;
#[cfg_attr(not(feature = "loader"), allow(dead_code))]
pub(crate) mod memory;
pub(crate) mod poll;
pub(crate) mod signal;
pub(crate) mod socket;
pub(crate) mod spawn;
pub(crate) mod spool;

use std::io;

/// Turns the C convention of "negative, with `errno`" into a `Result`.
fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}
