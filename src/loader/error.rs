//! Why a loader gave no batch.

use std::fmt;
use std::time::Duration;

use super::failure::BatchError;
use crate::process::{Failure, MessageError, StartError, Status, Tail};

/// Why a loader could not be built, or gave no batch.
///
/// `worker` is a worker's id, and `None` in a loader with no workers. `batch` is a batch's number
/// in its epoch, from 0, and `None` where no batch was being made.
#[derive(Debug)]
#[non_exhaustive]
pub enum LoadError {
    /// A setting is out of range, or does not go with another, with the dataset or with the
    /// [`Position`](super::Position) from which to resume.
    #[non_exhaustive]
    Setting {
        /// What is wrong.
        reason: String,
    },
    /// The dataset returned an error. The epoch goes on.
    #[non_exhaustive]
    Failed {
        /// In which worker.
        worker: Option<u32>,
        /// Whose place this takes.
        batch: Option<usize>,
        /// The error's text, and that of its sources, up to 64 KiB.
        message: String,
    },
    /// The dataset panicked. The epoch goes on.
    #[non_exhaustive]
    Panicked {
        /// In which worker.
        worker: Option<u32>,
        /// Whose place this takes.
        batch: Option<usize>,
        /// The panic's message.
        message: String,
        /// Where, as `file:line:column`. It is not known with no workers.
        location: Option<String>,
    },
    /// The argument or a batch could not travel. The epoch goes on. A batch that is too deep is
    /// leaked in its worker.
    #[non_exhaustive]
    Undelivered {
        /// From which worker.
        worker: Option<u32>,
        /// Whose place this takes.
        batch: Option<usize>,
        /// Why.
        source: MessageError,
    },
    /// A worker died, and no retry was left. The epoch ends.
    ///
    /// It comes after the batches that need no more waiting. Earlier ones that other workers had not
    /// finished do not come, so go on from a [`checkpoint`](super::Batches::checkpoint), which is before
    /// them. `resume(epoch, batch + 1)` passes over them and the fatal batch.
    #[non_exhaustive]
    Died {
        /// Which worker.
        worker: u32,
        /// The batch that it was making. It is not known for a stream.
        batch: Option<usize>,
        /// The index of the sample that it was making, or where that is not known, those of the
        /// whole batch: in `collate` and `in_batches`, or with no memfd. There are none for a stream, or
        /// if it was making no batch.
        samples: Vec<usize>,
        /// Its process id.
        pid: u32,
        /// Its exit code, if it exited.
        code: Option<i32>,
        /// The signal, if one killed it.
        signal: Option<i32>,
        /// The last 8 KiB of its standard error.
        stderr: String,
    },
    /// A worker gave no answer in time, and was killed. The epoch ends.
    #[non_exhaustive]
    Timeout {
        /// Which worker.
        worker: u32,
        /// The batch that it was making. It is not known for a stream.
        batch: Option<usize>,
        /// As for [`Died`](Self::Died).
        samples: Vec<usize>,
        /// How long it was given.
        limit: Duration,
    },
    /// What a worker sent could not be read or mapped, and it was killed. The epoch ends.
    #[non_exhaustive]
    Broken {
        /// Which worker.
        worker: u32,
        /// Why.
        source: MessageError,
    },
    /// A worker process could not be started. The epoch ends.
    #[non_exhaustive]
    Start {
        /// Which worker.
        worker: u32,
        /// Why.
        source: StartError,
    },
    /// The dataset function gave another length than when the loader was built. The epoch ends.
    #[non_exhaustive]
    LengthChanged {
        /// In which worker.
        worker: Option<u32>,
        /// The first length, or `None` for a stream.
        expected: Option<usize>,
        /// This one.
        found: Option<usize>,
    },
    /// The epoch began before this process was forked, and belongs to the parent. It ends here;
    /// the loader can begin another.
    Forked,
}

impl LoadError {
    pub(super) fn setting(reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self::Setting { reason }
    }

    pub(super) fn from_batch_error(
        error: BatchError,
        worker: Option<u32>,
        batch: Option<usize>,
    ) -> Self {
        match error {
            BatchError::Failed(message) => Self::Failed {
                worker,
                batch,
                message,
            },
            BatchError::Panicked(panic) => Self::Panicked {
                worker,
                batch,
                message: panic.message,
                location: panic.location,
            },
            BatchError::Undelivered(source) => Self::Undelivered {
                worker,
                batch,
                source,
            },
        }
    }

    pub(super) fn from_failure(
        failure: Failure,
        worker: u32,
        batch: Option<usize>,
        samples: Vec<usize>,
    ) -> Self {
        match failure {
            Failure::Start(source) => Self::Start { worker, source },
            Failure::Broken(source) => Self::Broken { worker, source },
            Failure::Died(death) => {
                let (code, signal) = death.status.into_parts();
                Self::Died {
                    worker,
                    batch,
                    samples,
                    pid: death.pid,
                    code,
                    signal,
                    stderr: death.stderr,
                }
            }
        }
    }

    /// Why a worker did not start, if that may be for lack of room in the system.
    pub(super) fn shortage(&self) -> Option<&StartError> {
        match self {
            Self::Start { source, .. } => Some(source).filter(|it| it.may_be_shortage()),
            _ => None,
        }
    }

    /// An error unless a dataset that was built again has the length that it first had.
    pub(super) fn check_length(
        worker: Option<u32>,
        expected: Option<usize>,
        found: Option<usize>,
    ) -> Result<(), Self> {
        if found == expected {
            return Ok(());
        }
        Err(Self::LengthChanged {
            worker,
            expected,
            found,
        })
    }
}

/// Shows a value after a prefix, or nothing.
struct After<'a, T>(&'a str, &'a Option<T>);

impl<T: fmt::Display> fmt::Display for After<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.1.iter()).try_for_each(|value| write!(f, "{}{value}", self.0))
    }
}

/// Names the samples that a worker was making, if there are any.
struct Making<'a>(&'a [usize]);

impl fmt::Display for Making<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_SHOWN: usize = 256;
        match self.0 {
            [] => Ok(()),
            [index] => write!(f, "; it was making sample {index}"),
            all if all.len() <= MAX_SHOWN => write!(f, "; it was making the samples {all:?}"),
            all => {
                let (shown, more) = (&all[..MAX_SHOWN], all.len() - MAX_SHOWN);
                write!(f, "; it was making the samples {shown:?} and {more} more")
            }
        }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on = |batch| After(" on batch ", batch);
        let within = |worker| After(" in worker ", worker);
        match self {
            Self::Setting { reason } => write!(f, "bad loader settings: {reason}"),
            Self::Failed {
                worker,
                batch,
                message,
            } => write!(
                f,
                "the dataset failed{}{}: {message}",
                on(batch),
                within(worker)
            ),
            Self::Panicked {
                worker,
                batch,
                message,
                location,
            } => {
                let (batch, worker, place) = (on(batch), within(worker), After(" at ", location));
                write!(f, "the dataset panicked{batch}{worker}{place}: {message}")
            }
            Self::Undelivered {
                worker,
                batch,
                source,
            } => write!(
                f,
                "a transfer failed{}{}: {source}",
                on(batch),
                within(worker)
            ),
            Self::Died {
                worker,
                batch,
                samples,
                pid,
                code,
                signal,
                stderr,
            } => {
                let status = Status::from_parts(*code, *signal);
                let hint = match *signal {
                    Some(libc::SIGKILL) => "; the system may be out of memory: try fewer workers or less prefetch",
                    Some(libc::SIGBUS) => "; a file that the dataset maps may have shrunk, or its shared memory run out",
                    _ => "",
                };
                let (batch, samples, tail) = (on(batch), Making(samples), Tail(stderr));
                write!(
                    f,
                    "worker {worker} (pid {pid}) {status}{batch}{hint}{samples}{tail}"
                )
            }
            Self::Timeout {
                worker,
                batch,
                samples,
                limit,
            } => {
                let (batch, samples) = (on(batch), Making(samples));
                write!(
                    f,
                    "worker {worker} timed out{batch} after {limit:?}{samples}"
                )
            }
            Self::Broken { worker, source } => write!(f, "worker {worker} was given up: {source}"),
            Self::Start { worker, source } => write!(f, "worker {worker} did not start: {source}"),
            Self::LengthChanged {
                worker,
                expected,
                found,
            } => {
                let [expected, found] = [expected, found]
                    .map(|len| len.map_or("a stream".into(), |len| format!("{len} samples")));
                let worker = within(worker);
                write!(
                    f,
                    "the dataset function gave {found}{worker}, but {expected} at first"
                )
            }
            Self::Forked => f.write_str("the epoch belongs to the process that forked this one"),
        }
    }
}

impl std::error::Error for LoadError {}
