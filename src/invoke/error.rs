//! The ways in which a call can end without a value.

use std::convert::Infallible;
use std::fmt;

use crate::process::{Death, Failure, MessageError, PanicReport, StartError, Status, Tail};

/// Why a call gave no value. `E` is the function's own error type.
///
/// After `Failed` and `Panicked` the worker lives on, unless the panic aborted it or was still being
/// printed at the deadline. After a crash, a timeout or a cancellation the next call starts a new
/// one.
///
/// Variants may gain fields, so end a pattern with `..`, as in `CallError::Signaled { signal, .. }`.
#[derive(Debug)]
#[non_exhaustive]
pub enum CallError<E> {
    /// The function returned this error.
    Failed(E),
    /// The function panicked, also in a task of the pool.
    #[non_exhaustive]
    Panicked {
        /// The panic's message.
        message: String,
        /// Where, as `file:line:column`. It is not known in inline mode.
        location: Option<String>,
    },
    /// A signal killed the worker.
    #[non_exhaustive]
    Signaled {
        /// The signal's number.
        signal: i32,
        /// The worker's process id.
        pid: u32,
        /// The last 8 KiB of the worker's standard error.
        stderr: String,
    },
    /// The worker exited in the middle of the call.
    #[non_exhaustive]
    Exited {
        /// Its exit code.
        code: i32,
        /// The worker's process id.
        pid: u32,
        /// The last 8 KiB of the worker's standard error.
        stderr: String,
    },
    /// The worker ended, and the cause is lost: this program ignores `SIGCHLD` or reaped the
    /// worker itself, on a kernel older than 6.15.
    #[non_exhaustive]
    Vanished {
        /// The worker's process id.
        pid: u32,
        /// The last 8 KiB of the worker's standard error.
        stderr: String,
    },
    /// The deadline passed, and the worker's process group was killed.
    /// [`Invoker::timeout_output`](super::Invoker::timeout_output) has what the call printed.
    ///
    /// A worker that is dumping core or freeing its memory at the deadline has crashed instead. Where
    /// `/proc` does not say why, the call waits for that death, for at most 10 s.
    Timeout,
    /// A [`Canceller`](super::Canceller), or the check given to
    /// [`cancel_when`](super::InvokerBuilder::cancel_when), ended the call.
    Cancelled,
    /// No worker could be started.
    Start(StartError),
    /// A value was too large or too deep, found no memory, or could not be serialized or read, and the
    /// worker lives on. Or the channel held something other than a message, and the worker is killed.
    Message(MessageError),
}

/// A failure that is not the function's own error.
pub(super) type CallFailure = CallError<Infallible>;

impl CallFailure {
    pub(super) fn out_of_turn() -> Self {
        Self::Message(MessageError::malformed("a report came out of turn"))
    }

    /// The bytes of text that it holds.
    pub(super) fn text_size(&self) -> usize {
        match self {
            Self::Panicked { message: text, .. }
            | Self::Signaled { stderr: text, .. }
            | Self::Exited { stderr: text, .. }
            | Self::Vanished { stderr: text, .. } => text.len(),
            _ => 0,
        }
    }

    pub(super) fn widen<E>(self) -> CallError<E> {
        match self {
            Self::Failed(never) => match never {},
            Self::Panicked { message, location } => CallError::Panicked { message, location },
            Self::Signaled {
                signal,
                pid,
                stderr,
            } => CallError::Signaled {
                signal,
                pid,
                stderr,
            },
            Self::Exited { code, pid, stderr } => CallError::Exited { code, pid, stderr },
            Self::Vanished { pid, stderr } => CallError::Vanished { pid, stderr },
            Self::Timeout => CallError::Timeout,
            Self::Cancelled => CallError::Cancelled,
            Self::Start(error) => CallError::Start(error),
            Self::Message(error) => CallError::Message(error),
        }
    }
}

impl<E> CallError<E> {
    pub(super) fn panicked(PanicReport { message, location }: PanicReport) -> Self {
        Self::Panicked { message, location }
    }

    pub(super) fn died(
        Death {
            pid,
            status,
            stderr,
            panic,
        }: Death,
    ) -> Self {
        match (panic, status) {
            (Some(panic), _) => Self::panicked(panic),
            (None, Status::Signaled(signal)) => Self::Signaled {
                signal,
                pid,
                stderr,
            },
            (None, Status::Exited(code)) => Self::Exited { code, pid, stderr },
            (None, Status::Unknown) => Self::Vanished { pid, stderr },
        }
    }

    pub(super) fn ended(failure: Failure) -> Self {
        match failure {
            Failure::Start(error) => Self::Start(error),
            Failure::Died(death) => Self::died(death),
            Failure::Broken(error) => Self::Message(error),
        }
    }
}

/// The function's error is shown with `Debug`, so that every error type works with `?`.
impl<E: fmt::Debug> fmt::Display for CallError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (pid, status, stderr) = match self {
            Self::Signaled {
                signal,
                pid,
                stderr,
            } => (pid, Status::Signaled(*signal), stderr),
            Self::Exited { code, pid, stderr } => (pid, Status::Exited(*code), stderr),
            Self::Vanished { pid, stderr } => (pid, Status::Unknown, stderr),
            Self::Failed(error) => return write!(f, "the function failed: {error:?}"),
            Self::Panicked {
                message,
                location: Some(location),
            } => return write!(f, "the function panicked at {location}: {message}"),
            Self::Panicked { message, .. } => return write!(f, "the function panicked: {message}"),
            Self::Timeout => return f.write_str("the function did not return by its deadline"),
            Self::Cancelled => return f.write_str("the call was cancelled"),
            Self::Start(error) => return write!(f, "the worker did not start: {error}"),
            Self::Message(error) => return error.fmt(f),
        };
        write!(f, "worker {pid} {status}{}", Tail(stderr))
    }
}

impl<E: fmt::Debug> std::error::Error for CallError<E> {}
