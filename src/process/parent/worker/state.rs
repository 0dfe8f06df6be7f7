//! What the parent knows of a worker, and the worker's deadline.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::time::{Duration, Instant};

use crate::process::channel::frame::{Message, MessageKind};
use crate::process::channel::send_queue::SendQueue;
use crate::process::channel::spin::ChannelSpinner;
use crate::process::error::{Failure, PanicReport};
use crate::process::parent::deadline::{Deadline, SHORTEST_ABSENCE};
use crate::process::parent::stderr::StderrRelay;
use crate::process::spool::{ChannelReader, Progress, SpoolWriter};
use crate::sys::process::child::{Child, Status};
use crate::sys::process::descriptor::KillOnExit;
use crate::sys::process::socket::Socket;

/// What a worker has to report: `Ready` unless it fails first, any messages, and at last `Ended`.
#[derive(Debug)]
pub(crate) enum Event {
    /// It passed the handshake, and turns to what it has been sent.
    Ready,
    Message(Message),
    /// Its group has been killed. All that it sent whole was reported before this.
    Ended(Failure),
}

#[derive(Debug)]
pub(super) enum WorkerState {
    Starting {
        fingerprint: u64,
        limit: Duration,
        deadline: Deadline,
        /// Ends a launched program with us, until it reaches the worker loop and has a watchdog.
        _kill_on_exit: Option<KillOnExit>,
    },
    Running,
    /// Killed, with a failure that is yet to be reported.
    Failed(Failure),
    /// Killed, with nothing more to report.
    Finished,
}

/// A worker process. Dropping it kills its group, and reaps it.
///
/// Keep it in a `ForkLocal`: a forked child must neither use nor drop it.
#[derive(Debug)]
pub(crate) struct WorkerProcess {
    pub(super) child: Child,
    pub(super) state: WorkerState,
    /// Set once the process has ended. What it sent before is still to be read.
    pub(super) status: Option<Status>,
    pub(super) is_reaped: bool,
    pub(super) channel: Socket,
    /// False after the end of the file, which may come before the death, or never.
    pub(super) is_open: bool,
    /// Whether the channel has data that we leave unread until earlier output has been passed on.
    pub(super) is_held: bool,
    /// Whether that data is yet to be searched for an urgent message.
    pub(super) may_hold_urgent: bool,
    /// When `wait` gives up on its next message.
    pub(super) deadline: Deadline,
    /// See [`Self::stderr_wait`].
    pub(super) stderr_wait: Duration,
    pub(super) reader: ChannelReader,
    /// Frames that a search for a message took from `reader`, and that are yet to be handled.
    pub(super) read_ahead: VecDeque<(MessageKind, Message)>,
    pub(super) send_queue: SendQueue,
    pub(super) spool: SpoolWriter,
    pub(super) stderr: StderrRelay,
    pub(super) message_limit: usize,
    /// Its share of the cores, and the variables that hold it to that.
    pub(super) thread_share: (Option<usize>, Vec<OsString>),
    pub(super) progress: Progress,
    pub(super) log_level: usize,
    pub(super) panic: Option<PanicReport>,
    pub(in crate::process::parent) spinner: ChannelSpinner,
}

impl WorkerProcess {
    pub(crate) fn pid(&self) -> u32 {
        self.child.pid()
    }

    /// Whether the handshake is yet to come.
    pub(crate) fn is_starting(&self) -> bool {
        matches!(self.state, WorkerState::Starting { .. })
    }

    /// Whether the process has been killed, or has ended. This asks the kernel.
    pub(crate) fn has_ended(&self) -> bool {
        !self.is_live() || self.child.status().is_some()
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(
            self.state,
            WorkerState::Starting { .. } | WorkerState::Running
        )
    }

    /// Has [`wait`](crate::process::wait) report the worker as overdue after `timeout` from now.
    ///
    /// Time for which this process is stopped during that wait does not count.
    pub(crate) fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.deadline = Deadline::after(timeout);
    }

    /// Clears the timeout, and gives what was left of it.
    #[cfg_attr(not(feature = "loader"), allow(dead_code))]
    pub(crate) fn take_timeout(&mut self) -> Option<Duration> {
        let deadline = std::mem::take(&mut self.deadline).instant()?;
        Some(deadline.saturating_duration_since(Instant::now()))
    }

    /// Puts off the worker's deadline, and that of its start, by time that was not its own.
    pub(crate) fn postpone(&mut self, time: Duration) {
        self.deadline.postpone(time);
        if let WorkerState::Starting { deadline, .. } = &mut self.state {
            deadline.postpone(time);
        }
        if time >= SHORTEST_ABSENCE && self.stderr.may_block_worker() {
            self.stderr_wait = self.stderr_wait.saturating_add(time);
        }
    }

    /// For how long its latest call may have waited to print, because we were not there to read.
    /// The worker cannot measure that itself.
    pub(crate) fn stderr_wait(&self) -> Duration {
        self.stderr_wait
    }

    /// The step that the worker last said it was at. It can be read after the worker's death.
    #[cfg_attr(not(feature = "loader"), allow(dead_code))]
    pub(crate) fn progress(&self) -> Option<usize> {
        self.progress.get()
    }

    /// The end of what it has written to standard error since its latest call began.
    pub(crate) fn output_of_call(&mut self) -> String {
        self.stderr.tail_of_call()
    }
}

impl AsMut<Self> for WorkerProcess {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}
