//! Why a pool could not be built.

use std::error::Error;
use std::{fmt, io};

/// Why a pool could not be built. If a thread failed to start, [`Error::source`] is the I/O error.
#[derive(Debug)]
pub struct ThreadPoolBuildError(pub(crate) Cause);

#[derive(Debug)]
pub(crate) enum Cause {
    GlobalPoolExists,
    ThreadInAnotherPool,
    Spawn(io::Error),
}

impl fmt::Display for ThreadPoolBuildError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            // The text is part of the interface: programs have no other way to tell this cause.
            Cause::GlobalPoolExists => {
                formatter.write_str("The global thread pool has already been initialized.")
            }
            Cause::ThreadInAnotherPool => {
                formatter.write_str("This thread belongs to a pool, so it cannot join another.")
            }
            Cause::Spawn(error) => error.fmt(formatter),
        }
    }
}

impl Error for ThreadPoolBuildError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match &self.0 {
            Cause::Spawn(error) => Some(error),
            _ => None,
        }
    }
}
