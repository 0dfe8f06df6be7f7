//! The parent's handle to one worker process. Nothing here blocks, unless it says so.

mod steps;

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use super::error::{Death, Failure, MessageError, Panic, StartError};
use super::frame::{Header, Inbox, Kind, Message};
use super::handshake::{self, Terms};
use super::launcher::{launch, Launched, Launcher};
use super::logging;
use super::outbox::{Outbox, Rest};
use super::registry::{fingerprint, Declaration};
use super::spin::Spinner;
use super::stderr::Stderr;
use super::wire::Encoder;
use crate::sys::process::child::{Child, Status};
use crate::sys::process::descriptor::Tripwire;
use crate::sys::process::poll::{poll, Interest};
use crate::sys::process::socket::Socket;

pub(super) use steps::Overdue;

/// How long to wait for a process that is on its way out. One that is stuck in the kernel for
/// longer, in a driver or on a dead file system, is left behind.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

/// How to start a worker.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// With none, this program is run again and taken over before `main`.
    pub(crate) launcher: Option<Launcher>,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) start_timeout: Duration,
    pub(crate) message_limit: usize,
    pub(crate) memory_limit: Option<u64>,
    /// Whether what the worker prints goes to our standard output and error.
    pub(crate) forward_output: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            launcher: None,
            environment: Vec::new(),
            start_timeout: Duration::from_secs(30),
            message_limit: 1 << 30,
            memory_limit: None,
            forward_output: true,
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
enum State {
    Starting {
        fingerprint: u64,
        limit: Duration,
        deadline: Option<Instant>,
        /// A launched program may take long to reach the worker loop, and its watchdog.
        _tripwire: Option<Tripwire>,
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
    state: State,
    /// Set once the process has ended. What it sent before is still to be read.
    status: Option<Status>,
    is_reaped: bool,
    channel: Socket,
    /// False after the end of the file, which may come before the death, or never.
    is_open: bool,
    /// Whether data has come on the channel, which waits until earlier output has been passed on.
    is_held: bool,
    inbox: Inbox,
    outbox: Outbox,
    stderr: Stderr,
    message_limit: usize,
    log_level: usize,
    panic: Option<Panic>,
    pub(super) spinner: Spinner,
}

impl Worker {
    /// Starts a worker, and does not wait for it. It can be sent requests at once.
    pub(crate) fn spawn(options: &Options) -> Result<Self, StartError> {
        let fingerprint = fingerprint(options.launcher.is_some());
        let limit = options.start_timeout;
        let deadline = Instant::now().checked_add(limit);
        let Launched {
            child,
            channel,
            stderr,
        } = launch(
            options.launcher.as_ref(),
            &options.environment,
            options.forward_output,
        )?;
        let tripwire = options
            .launcher
            .as_ref()
            .and_then(|_| Tripwire::new(child.pid()).ok());
        let terms = Terms {
            message_limit: options.message_limit,
            memory_limit: options.memory_limit.unwrap_or(u64::MAX),
            log_level: logging::level(),
        };
        let mut worker = Self {
            child,
            state: State::Starting {
                fingerprint,
                limit,
                deadline,
                _tripwire: tripwire,
            },
            status: None,
            is_reaped: false,
            channel,
            is_open: true,
            is_held: false,
            inbox: Inbox::new(terms.message_limit),
            outbox: Outbox::default(),
            stderr: Stderr::new(stderr, options.forward_output),
            message_limit: terms.message_limit,
            log_level: terms.log_level,
            panic: None,
            spinner: Spinner::default(),
        };
        worker
            .push(
                Kind::Hello,
                &handshake::hello(fingerprint, Some(terms)),
                &[],
            )
            .expect("a hello is small");
        log::debug!(target: "forkpool", "started worker {}", worker.pid());
        Ok(worker)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.pid()
    }

    /// Whether the handshake is yet to come.
    pub(crate) fn is_starting(&self) -> bool {
        matches!(self.state, State::Starting { .. })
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
        self.push(Kind::Call, request, descriptors)
    }

    /// Like [`Self::call`], for a caller with no other worker to attend to. It spares a large
    /// request its copy, by waiting for room until anything else happens.
    ///
    /// If `deadline` passes meanwhile, the request stays unfinished, and the worker must be killed.
    pub(crate) fn call_patiently(
        &mut self,
        request: &Encoder<'_>,
        deadline: Option<Instant>,
        interrupt: Option<BorrowedFd<'_>>,
    ) -> Result<(), MessageError> {
        let [_, stderr, process] = self.interests();
        let channel = Interest::read_or_write(self.channel.as_fd());
        let interrupt = interrupt.map_or(Interest::NONE, Interest::read);
        let sees_death = self.child.pidfd().is_some();
        self.push_with(Kind::Call, request, &[], || {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let mut seen = [channel, stderr, process, interrupt];
            if left == Some(Duration::ZERO) {
                return Rest::Drop;
            }
            let is_quiet = sees_death
                && poll(&mut seen, left).is_ok()
                && !seen[0].is_readable()
                && !seen[1..].iter().any(|other| other.is_ready());
            if is_quiet {
                Rest::Send
            } else {
                Rest::Keep
            }
        })
    }

    /// Sends a message to the function that is running.
    ///
    /// What the socket does not take now is sent during [`wait`](super::wait), so any number may be
    /// in flight. An error means that the message is too large, and that nothing was sent. Any
    /// other failure, a dead worker included, comes as an [`Event`].
    #[cfg_attr(not(feature = "loader"), allow(dead_code))]
    pub(crate) fn send(
        &mut self,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        self.push(Kind::Message, body, descriptors)
    }

    fn push(
        &mut self,
        kind: Kind,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        self.push_with(kind, body, descriptors, || Rest::Keep)
    }

    fn push_with(
        &mut self,
        kind: Kind,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
        decide: impl FnMut() -> Rest,
    ) -> Result<(), MessageError> {
        let header = Header::new(kind, body, descriptors.len(), self.message_limit)?;
        let level = logging::level();
        if std::mem::replace(&mut self.log_level, level) != level {
            self.push(Kind::Log, &Encoder::of(&level)?, &[])?;
        }
        if self.is_live() {
            if let Err(error) = self
                .outbox
                .push(&self.channel, header, body, descriptors, decide)
            {
                self.fail(Failure::Broken(error));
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
        self.state = State::Finished;
    }

    /// Kills a worker whose time is up. If it had crashed by then, says how.
    pub(crate) fn expire(&mut self) -> Option<Death> {
        let status = self.is_live().then(|| self.status_or_fate()).flatten();
        let death = status.map(|status| self.death(status));
        self.kill();
        death
    }

    /// The panic that it is printing, if any.
    pub(crate) fn take_panic(&mut self) -> Option<Panic> {
        self.panic.take()
    }

    fn status_or_fate(&self) -> Option<Status> {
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
        while !is_done() && started.elapsed() < EXIT_PATIENCE {
            let woke = pidfd
                .take()
                .map(|fd| poll(&mut [Interest::read(fd)], Some(EXIT_PATIENCE)));
            if woke.is_none() {
                std::thread::sleep(Duration::from_micros(100) + started.elapsed() / 8);
            }
        }
    }

    fn is_live(&self) -> bool {
        matches!(self.state, State::Starting { .. } | State::Running)
    }

    fn fail(&mut self, failure: Failure) {
        self.kill();
        self.state = State::Failed(failure);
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
