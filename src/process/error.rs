//! What can go wrong with a worker process.

use std::error::Error;
use std::ffi::OsString;
use std::time::Duration;
use std::{fmt, io};

use crate::sys::process::child::{signal_name, Status};

/// How deep a serde value may be nested.
pub(super) const MAX_DEPTH: usize = 512;

/// A message could not be sent, or could not be understood.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MessageError {
    /// The message is larger than the limit that was set.
    #[non_exhaustive]
    TooLarge {
        /// Its size in bytes. For a value of very many parts, the size at which counting stopped.
        size: u64,
        /// The limit in bytes.
        limit: usize,
    },
    /// There was no memory to hold the message.
    #[non_exhaustive]
    OutOfMemory {
        /// The bytes asked for.
        size: usize,
    },
    /// The bytes are not what the other side should have sent.
    #[non_exhaustive]
    Malformed {
        /// What is wrong with them.
        reason: String,
    },
    /// A value's `Serialize` implementation failed.
    #[non_exhaustive]
    Unserializable {
        /// Its error.
        reason: String,
    },
    /// Descriptors could not travel with the message, as when a process has too many open files.
    DescriptorsLost,
}

impl MessageError {
    pub(crate) fn malformed(reason: impl Into<String>) -> Self {
        Self::Malformed {
            reason: reason.into(),
        }
    }

    /// The error for a value that is nested more than [`MAX_DEPTH`] deep.
    pub(super) fn too_deep() -> Self {
        Self::malformed(format!("a value is nested more than {MAX_DEPTH} deep"))
    }

    pub(crate) fn is_too_deep(&self) -> bool {
        *self == Self::too_deep()
    }

    /// Names the cause of a failed transfer of `size` bytes, with a peer that is still there.
    pub(super) fn of_channel(error: &io::Error, size: usize) -> Self {
        match error.raw_os_error() {
            Some(libc::ENOMEM | libc::ENOBUFS) => Self::OutOfMemory { size },
            Some(libc::ETOOMANYREFS) => Self::DescriptorsLost,
            _ => Self::malformed(format!("the channel failed: {error}")),
        }
    }

    /// Refuses a message of `size` bytes if that is over `limit`.
    pub(crate) fn check_size(size: usize, limit: usize) -> Result<(), Self> {
        if size > limit {
            return Err(Self::TooLarge {
                size: size as u64,
                limit,
            });
        }
        Ok(())
    }
}

/// Whether a transfer failed because the other end of the channel is closed.
pub(super) fn is_hang_up(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
    )
}

impl fmt::Display for MessageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge { size, limit } => {
                write!(f, "a message of {size} bytes is over the limit of {limit}")
            }
            Self::OutOfMemory { size } => write!(f, "no memory for a message of {size} bytes"),
            Self::Malformed { reason } => write!(f, "a message is broken: {reason}"),
            Self::Unserializable { reason } => write!(f, "a value cannot be serialized: {reason}"),
            Self::DescriptorsLost => f.write_str(
                "the descriptors of a message were lost; the limit of open files may be reached",
            ),
        }
    }
}

impl Error for MessageError {}

/// A worker process could not be started.
#[derive(Debug)]
#[non_exhaustive]
pub enum StartError {
    /// The system refused to run the program.
    #[non_exhaustive]
    Spawn {
        /// The program.
        program: OsString,
        /// The system's reason.
        source: io::Error,
    },
    /// The program ended before it entered the worker loop.
    #[non_exhaustive]
    Ended {
        /// Its process id.
        pid: u32,
        /// Its exit code, if it exited.
        code: Option<i32>,
        /// The signal, if one killed it.
        signal: Option<i32>,
        /// The tail of its standard error.
        stderr: String,
    },
    /// The program did not enter the worker loop in time, and was killed.
    #[non_exhaustive]
    Timeout {
        /// How long it was given.
        limit: Duration,
        /// The tail of its standard error.
        stderr: String,
    },
    /// The worker is another build than this process, or declares other functions. A launched
    /// program also gives this if it calls the `serve_if_worker` of another copy of this crate.
    OtherBuild,
    /// The functions are declared in a shared library, so the worker needs a launcher.
    NeedsLauncher,
    /// This process was itself launched as a worker, and has not entered the worker loop.
    Recursive,
    /// This program is set-uid, set-gid or has file capabilities. It would be unsafe for such a
    /// program to obey a channel that its caller can supply, so it never becomes a worker.
    Privileged,
}

impl StartError {
    /// Whether the cause may be a lack of descriptors, processes or memory, so that fewer workers
    /// could start.
    pub(crate) fn may_be_shortage(&self) -> bool {
        match self {
            Self::Spawn { source, .. } => matches!(
                source.raw_os_error(),
                Some(libc::EAGAIN | libc::EMFILE | libc::ENFILE | libc::ENOMEM)
            ),
            // A new process that gets no thread, descriptor or memory can only exit.
            Self::Ended { .. } => true,
            _ => false,
        }
    }

    pub(super) fn ended(death: Death) -> Self {
        let (code, signal) = death.status.into_parts();
        Self::Ended {
            pid: death.pid,
            code,
            signal,
            stderr: death.stderr,
        }
    }
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spawn { program, source } => write!(f, "cannot run {program:?}: {source}"),
            Self::Ended {
                pid,
                code,
                signal,
                stderr,
            } => {
                let status = Status::from_parts(*code, *signal);
                let tail = Tail(stderr);
                write!(
                    f,
                    "process {pid} {status} before it entered the worker loop{tail}"
                )
            }
            Self::Timeout { limit, stderr } => {
                let tail = Tail(stderr);
                write!(
                    f,
                    "the program did not enter the worker loop within {limit:?}{tail}"
                )
            }
            Self::OtherBuild => f.write_str(
                "the worker is another build than this process, or holds two copies of forkpool \
                 and called the other one's `serve_if_worker`",
            ),
            Self::NeedsLauncher => f.write_str(
                "the functions are declared in a shared library; set a launcher that loads it \
                 and calls `serve_if_worker`",
            ),
            Self::Recursive => f.write_str(
                "this process was launched as a worker, and must call `serve_if_worker` before \
                 it starts workers of its own",
            ),
            Self::Privileged => {
                f.write_str("a set-uid or otherwise privileged program cannot have workers")
            }
        }
    }
}

impl Error for StartError {}

/// A panic in a declared function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PanicReport {
    pub(crate) message: String,
    /// As `file:line:column`. Only a worker knows it, because only there is the panic hook ours.
    pub(crate) location: Option<String>,
}

/// The end of a worker that we did not kill.
#[derive(Clone, Debug)]
pub(crate) struct Death {
    pub(crate) pid: u32,
    pub(crate) status: Status,
    /// The tail of its standard error.
    pub(crate) stderr: String,
    /// The panic that aborted it, in a build with `panic = "abort"`, or that it was printing.
    pub(crate) panic: Option<PanicReport>,
}

/// Why a worker is of no more use.
#[derive(Debug)]
pub(crate) enum Failure {
    Start(StartError),
    Died(Death),
    /// It sent something that cannot be read, and was killed.
    Broken(MessageError),
}

/// Completes "the worker …".
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Signaled(signal) => match signal_name(signal) {
                Some(name) => write!(f, "was killed by signal {signal} ({name})"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Self::Unknown => f.write_str("ended with a status that the host program took"),
        }
    }
}

/// Ends an error's text with the tail of a worker's standard error, if there is one.
pub(crate) struct Tail<'a>(pub(crate) &'a str);

impl fmt::Display for Tail<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.trim() {
            "" => Ok(()),
            text => write!(f, "; its stderr ended with:\n{text}"),
        }
    }
}

/// Cuts `text` to about `limit` bytes, so that a report fits in the envelope of a frame.
pub(crate) fn clip(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        let end = (0..=limit).rfind(|&end| text.is_char_boundary(end));
        text.truncate(end.unwrap_or(0));
        text.push('…');
    }
    text
}
