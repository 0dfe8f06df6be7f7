//! The parent's handle to one worker process. Nothing here blocks, unless it says so.

mod events;
mod spool;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use super::deadline::{suspension, Deadline, SHORTEST_ABSENCE};
use super::launcher::{launch, LaunchedProcess, Launcher};
use super::send_queue::{Remainder, SendQueue};
use super::stderr::StderrRelay;
use crate::process::channel::frame::{FrameKind, Header, Message};
use crate::process::channel::handshake::{self, WorkerConfig};
use crate::process::channel::log_record;
use crate::process::channel::spin::Spinner;
use crate::process::error::{Death, Failure, MessageError, Panic, StartError};
use crate::process::registry::{fingerprint, Declaration};
use crate::process::spool::{ChannelReader, SpoolWriter};
use crate::process::wire::Encoder;
use crate::sys::process::child::{Child, Status};
use crate::sys::process::descriptor::KillOnExit;
use crate::sys::process::poll::{poll, PollFd};
use crate::sys::process::socket::Socket;

pub(super) use events::OutOfTime;

/// How long to wait for a process that is on its way out. One that is stuck in the kernel for
/// longer, in a driver or on a dead file system, is left behind.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// How often a blocked send asks whether it is cancelled.
const CANCEL_TICK: Duration = Duration::from_millis(5);

/// How to start a worker.
#[derive(Clone, Debug)]
pub(crate) struct SpawnOptions {
    /// With none, this program is run again and taken over before `main`.
    pub(crate) launcher: Option<Launcher>,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) start_timeout: Duration,
    pub(crate) message_limit: usize,
    pub(crate) memory_limit: Option<u64>,
    /// Whether what the worker prints goes to our standard output and error.
    pub(crate) forward_output: bool,
    /// Whether the worker is to run ahead while we are busy. It then gets a spool, and its messages
    /// arrive even if some of their descriptors do not.
    pub(crate) runs_ahead: bool,
}

impl Default for SpawnOptions {
    fn default() -> Self {
        Self {
            launcher: None,
            environment: Vec::new(),
            start_timeout: Duration::from_secs(30),
            message_limit: 1 << 30,
            memory_limit: None,
            forward_output: true,
            runs_ahead: false,
        }
    }
}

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
enum WorkerState {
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
pub(crate) struct Worker {
    child: Child,
    state: WorkerState,
    /// Set once the process has ended. What it sent before is still to be read.
    status: Option<Status>,
    is_reaped: bool,
    channel: Socket,
    /// False after the end of the file, which may come before the death, or never.
    is_open: bool,
    /// Whether the channel has data that we leave unread until earlier output has been passed on.
    is_held: bool,
    /// Whether that data is yet to be searched for an urgent message.
    may_hold_urgent: bool,
    /// When `wait` gives up on its next message.
    deadline: Deadline,
    /// See [`Self::stderr_wait`].
    stderr_wait: Duration,
    reader: ChannelReader,
    /// Frames that a search for a message took from `reader`, and that are yet to be handled.
    read_ahead: VecDeque<(FrameKind, Message)>,
    send_queue: SendQueue,
    spool: SpoolWriter,
    stderr: StderrRelay,
    message_limit: usize,
    log_level: usize,
    panic: Option<Panic>,
    pub(super) spinner: Spinner,
}

impl Worker {
    /// Starts a worker, and does not wait for it. It can be sent requests at once.
    pub(crate) fn spawn(options: &SpawnOptions) -> Result<Self, StartError> {
        let fingerprint = fingerprint(options.launcher.is_some());
        let limit = options.start_timeout;
        let deadline = Deadline::after(Some(limit));
        let LaunchedProcess {
            child,
            channel,
            stderr,
        } = launch(
            options.launcher.as_ref(),
            &options.environment,
            options.forward_output,
        )?;
        let kill_on_exit = options
            .launcher
            .as_ref()
            .and_then(|_| KillOnExit::new(child.pid()).ok());
        let config = WorkerConfig {
            message_limit: options.message_limit,
            memory_limit: options.memory_limit.unwrap_or(u64::MAX),
            log_level: log_record::level(),
            parent_pid: std::process::id(),
        };
        let mut worker = Self {
            child,
            state: WorkerState::Starting {
                fingerprint,
                limit,
                deadline,
                _kill_on_exit: kill_on_exit,
            },
            status: None,
            is_reaped: false,
            channel,
            is_open: true,
            is_held: false,
            may_hold_urgent: false,
            deadline: Deadline::default(),
            stderr_wait: Duration::ZERO,
            read_ahead: VecDeque::new(),
            reader: ChannelReader::new(config.message_limit),
            send_queue: SendQueue::default(),
            spool: SpoolWriter::default(),
            stderr: StderrRelay::new(stderr, options.forward_output),
            message_limit: config.message_limit,
            log_level: config.log_level,
            panic: None,
            spinner: Spinner::default(),
        };
        worker
            .push(
                FrameKind::Hello,
                &handshake::hello(fingerprint, Some(config)),
                &[],
            )
            .expect("a hello is small");
        if options.runs_ahead {
            worker.reader.socket.tolerates_loss = true;
            worker.attach_spool();
        }
        log::debug!(target: "forkpool", "started worker {}", worker.pid());
        Ok(worker)
    }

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

    /// Whether it has sent or printed something that we have not read, or has room for more of what
    /// we are sending. This asks the kernel.
    pub(crate) fn awaits_us(&self) -> bool {
        poll(&mut self.interests(), Some(Duration::ZERO)).unwrap_or(false)
    }

    /// Has [`wait`](super::wait::wait) report the worker as overdue after `timeout` from now.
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

    /// Holds the pools that the variables in `names` control to `threads`, from the next call on.
    pub(crate) fn set_thread_share(&mut self, threads: usize, names: Vec<OsString>) {
        Encoder::of(&(threads, names))
            .and_then(|body| self.push(FrameKind::ThreadShare, &body, &[]))
            .expect("a few names are small");
    }

    /// The start of a request that runs `function`. Add its first message, and pass it to
    /// [`Self::call`].
    pub(crate) fn request<'a>(function: &Declaration) -> Encoder<'a> {
        let mut request = Encoder::default();
        request.put_u64(function.id());
        request
    }

    /// Has the worker run a function, once any earlier one has returned. See [`Self::send`].
    pub(crate) fn call(
        &mut self,
        request: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        self.push(FrameKind::Call, request, descriptors)
    }

    /// Like [`Self::call`], for a caller with no other worker to attend to. It waits for room
    /// in the socket, so that a large request is not copied. Any other event ends that wait.
    ///
    /// If the worker's deadline passes meanwhile, or `is_cancelled` says so, the request stays
    /// unfinished, and the worker must be killed.
    pub(crate) fn call_blocking(
        &mut self,
        request: &Encoder<'_>,
        mut is_cancelled: impl FnMut() -> bool,
    ) -> Result<(), MessageError> {
        let [_, stderr, process] = self.interests();
        let channel = PollFd::read_or_write(self.channel.as_fd());
        let unwatched = self.child.copy_without_pidfd();
        let (mut deadline, mut wake_at) = (self.deadline, None);
        let sent = self.push_with(FrameKind::Call, request, &[], || {
            deadline.postpone(suspension(wake_at.take()).unwrap_or_default());
            let before = Instant::now();
            if deadline.has_passed(before) || is_cancelled() {
                return Remainder::Drop;
            }
            let now = Instant::now();
            deadline.postpone(now - before);
            let sleep =
                (deadline.end_of_slice(now)).map_or(CANCEL_TICK, |end| CANCEL_TICK.min(end - now));
            wake_at = Some(now + sleep);
            let mut seen = [channel, stderr, process];
            let is_quiet = unwatched.as_ref().and_then(Child::status).is_none()
                && poll(&mut seen, Some(sleep)).is_ok()
                && !seen[0].is_readable()
                && !seen[1..].iter().any(|other| other.is_ready());
            if is_quiet {
                Remainder::Send
            } else {
                Remainder::Keep
            }
        });
        self.deadline = deadline;
        self.postpone(suspension(wake_at).unwrap_or_default());
        sent
    }

    /// Sends a message to the function that is running.
    ///
    /// What the socket does not take now is sent during [`wait`](super::wait), so any number may be
    /// in flight. An error means that the message is too large or its descriptors were refused,
    /// and that nothing was sent. Any other failure, a dead worker included, comes as an [`Event`].
    #[cfg_attr(not(feature = "loader"), allow(dead_code))]
    pub(crate) fn send(
        &mut self,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        self.push(FrameKind::Message, body, descriptors)
    }

    fn push(
        &mut self,
        kind: FrameKind,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        self.push_with(kind, body, descriptors, || Remainder::Keep)
    }

    fn push_with(
        &mut self,
        kind: FrameKind,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
        decide: impl FnMut() -> Remainder,
    ) -> Result<(), MessageError> {
        let header = Header::new(kind, body, descriptors.len(), self.message_limit)?;
        if kind == FrameKind::Call {
            self.stderr_wait = Duration::ZERO;
        }
        let level = log_record::level();
        if std::mem::replace(&mut self.log_level, level) != level {
            self.push(FrameKind::Log, &Encoder::of(&level)?, &[])?;
        }
        if self.is_live() {
            match self.send_frame(header, body, descriptors, decide) {
                Ok(()) => {}
                Err(error @ MessageError::DescriptorsLost) => return Err(error),
                Err(error) => self.fail(Failure::Broken(error)),
            }
        }
        Ok(())
    }

    /// Kills the worker's group, and does not wait. No more events come.
    pub(crate) fn kill(&mut self) {
        if self.is_live() {
            self.child.kill_group();
            self.stderr.finish();
        }
        self.state = WorkerState::Finished;
    }

    /// Kills a worker whose time is up. If it had crashed by then, says how.
    pub(crate) fn expire(&mut self) -> Option<Death> {
        let status = self.is_live().then(|| self.exit_status()).flatten();
        let death = status.map(|status| self.death(status));
        self.kill();
        death
    }

    /// The panic that it is printing, if any.
    pub(crate) fn take_panic(&mut self) -> Option<Panic> {
        self.panic.take()
    }

    /// How the worker ended, if it has ended or is in the middle of dying.
    fn exit_status(&self) -> Option<Status> {
        match self.status.or_else(|| self.child.dying()) {
            None => self.child.status(),
            Some(Status::Unknown) => {
                self.await_exit(|| self.child.status().is_some());
                self.child.status()
            }
            known => known,
        }
    }

    /// Kills the worker's group, and waits until the worker is gone. That takes as long as the
    /// kernel needs to free its memory.
    pub(crate) fn reap(&mut self) {
        self.kill();
        if !std::mem::replace(&mut self.is_reaped, true) {
            self.await_exit(|| self.child.try_reap());
            self.await_exit(|| self.child.try_reap_orphans());
        }
    }

    /// Reaps a killed worker if that needs no waiting, and says whether it is gone.
    pub(crate) fn try_reap(&mut self) -> bool {
        self.is_reaped = self.is_reaped || (self.child.try_reap() && self.child.try_reap_orphans());
        self.is_reaped
    }

    fn await_exit(&self, is_done: impl Fn() -> bool) {
        let started = Instant::now();
        let mut pidfd = self.child.pidfd();
        while !is_done() && started.elapsed() < EXIT_TIMEOUT {
            let woke = pidfd
                .take()
                .map(|fd| poll(&mut [PollFd::read(fd)], Some(EXIT_TIMEOUT)));
            if woke.is_none() {
                std::thread::sleep(Duration::from_micros(100) + started.elapsed() / 8);
            }
        }
    }

    fn is_live(&self) -> bool {
        matches!(
            self.state,
            WorkerState::Starting { .. } | WorkerState::Running
        )
    }

    fn fail(&mut self, failure: Failure) {
        self.kill();
        self.state = WorkerState::Failed(failure);
    }

    fn death(&mut self, status: Status) -> Death {
        self.child.kill_group();
        Death {
            pid: self.pid(),
            status,
            stderr: self.stderr.finish(),
            panic: self.panic.take(),
        }
    }
}

impl AsMut<Self> for Worker {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.reap();
    }
}
