//! What can go wrong in setting up a pool.

use std::fmt;

/// The most threads that a pool can have.
pub const MAX_THREADS: usize = 4096;

/// Why a pool was not built or changed. The pool stays as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The count is above [`MAX_THREADS`].
    #[non_exhaustive]
    TooManyThreads {
        /// The count that was asked for.
        requested: usize,
    },
    /// A task tried to resize or configure a pool.
    InsideTask,
    /// `FORKPOOL_NUM_THREADS` does not hold a whole number.
    #[non_exhaustive]
    InvalidEnvironment {
        /// The variable's value, cut to 64 characters.
        value: String,
    },
    /// The global pool's settings can be given only once.
    AlreadyConfigured,
}

impl Error {
    /// Passes a count that is within the limit.
    pub(crate) fn check_count(requested: usize) -> Result<usize, Self> {
        match requested {
            0..=MAX_THREADS => Ok(requested),
            _ => Err(Self::TooManyThreads { requested }),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooManyThreads { requested } => {
                write!(
                    out,
                    "{requested} threads is more than the limit of {MAX_THREADS}"
                )
            }
            Self::InsideTask => out.write_str("a pool cannot be changed from inside a task"),
            Self::InvalidEnvironment { value } => write!(
                out,
                "FORKPOOL_NUM_THREADS is {value:?}, not a whole number from 0 to {MAX_THREADS}"
            ),
            Self::AlreadyConfigured => out.write_str("the global pool is already configured"),
        }
    }
}

impl std::error::Error for Error {}
