//! How [`wait`](crate::process::wait) turns a worker's descriptors into events.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use super::state::{Event, WorkerProcess, WorkerState};
use crate::process::channel::frame::{Message, MessageKind};
use crate::process::channel::{handshake, log_record};
use crate::process::error::{is_hang_up, Failure, MessageError, StartError};
use crate::sys::process::child::Status;
use crate::sys::process::poll::{poll, PollFd};
use crate::sys::process::socket::Blocking;

/// The most reads in one search for a message. They empty a full socket, and the bound keeps a
/// worker that floods it from putting the deadline off.
const SEARCH_READS: usize = 32;

/// No search for a message begins while this many bytes of log records are left from earlier ones.
const MAX_READ_AHEAD: usize = 32 << 20;

impl WorkerProcess {
    /// What to poll for this worker: its channel, its standard error and its pidfd.
    ///
    /// The kernel checks them in that order, so a poll that sees a reply also sees what was printed
    /// before it.
    pub(in crate::process::parent) fn interests(&self) -> [PollFd; 3] {
        if !self.is_live() {
            return [PollFd::NONE; 3];
        }
        let channel = match (
            self.is_open && !self.holds_back(),
            self.send_queue.is_empty(),
        ) {
            (false, _) => PollFd::NONE,
            (true, true) => PollFd::read(self.channel.as_fd()),
            (true, false) => PollFd::read_or_write(self.channel.as_fd()),
        };
        [
            channel,
            self.stderr.interest(),
            self.child.pidfd().map_or(PollFd::NONE, PollFd::read),
        ]
    }

    /// Whether it has sent or printed something that we have not read, or has room for more of what
    /// we are sending. This asks the kernel.
    pub(crate) fn awaits_us(&self) -> bool {
        poll(&mut self.interests(), Some(Duration::ZERO)).unwrap_or(false)
    }

    /// How many descriptors have been received, and not yet handed out in an event.
    pub(in crate::process::parent) fn received_descriptors(&self) -> usize {
        self.reader.socket.descriptor_count()
    }

    /// Whether frames are left unread until the worker's earlier output has been passed on.
    ///
    /// The hello is never held back, because a call's deadline starts with it. Nor is what a
    /// process sent before it ended.
    fn holds_back(&self) -> bool {
        self.is_held && !self.is_starting() && self.status.is_none()
    }

    /// When to look again even if no descriptor is ready.
    pub(in crate::process::parent) fn next_check(&self, now: Instant) -> Option<Instant> {
        // Without a pidfd only the end of the file hints at a death, and even that may not come.
        let tick = Duration::from_micros(if self.is_open { 20_000 } else { 500 });
        let tick = self.child.pidfd().is_none().then(|| now + tick);
        match self.state {
            WorkerState::Starting { deadline, .. } => {
                deadline.end_of_slice(now).into_iter().chain(tick).min()
            }
            WorkerState::Running => self
                .deadline
                .end_of_slice(now)
                .into_iter()
                .chain(tick)
                .min(),
            WorkerState::Failed(_) | WorkerState::Finished => None,
        }
    }

    /// Acts on what a poll of [`Self::interests`] saw.
    pub(in crate::process::parent) fn advance(&mut self, [channel, stderr, process]: [PollFd; 3]) {
        if !self.is_live() {
            return;
        }
        self.stderr.was_full = false;
        if channel.is_readable() && !self.is_held {
            (self.is_held, self.may_hold_urgent) = (true, true);
            if stderr.is_ready() || self.stderr.is_backed_up() {
                self.stderr.catch_up();
            }
        } else if stderr.is_ready() {
            self.stderr.pump();
        }
        if self.is_held && !self.stderr.is_backed_up() {
            self.is_held = false;
            // After a search, the reader may still have whole frames, and those come first.
            if self.read_ahead.is_empty() {
                self.receive();
            }
        } else if channel.is_readable() && self.is_starting() {
            self.receive();
        }
        if process.is_ready() || self.child.pidfd().is_none() {
            self.status = self.child.status();
        }
        if channel.is_ready() && self.is_live() {
            if let Err(error) = self.send_queue.flush(&self.channel) {
                self.fail(Failure::Broken(error));
            }
        }
    }

    /// Reads once, and says whether that changed anything.
    fn receive(&mut self) -> bool {
        if !self.is_open {
            return false;
        }
        let result = self.reader.fill(|buffer, most, descriptors| {
            self.channel
                .receive(buffer, most, descriptors, Blocking::No)
        });
        match result {
            Ok(1..) => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            Err(error) if !is_hang_up(&error) => {
                self.fail(Failure::Broken(MessageError::of_channel(&error, 0)))
            }
            Ok(0) | Err(_) => self.is_open = false,
        }
        true
    }

    /// The worker's deadline, if it has one and is alive.
    pub(in crate::process::parent) fn deadline(&self) -> Option<Instant> {
        self.deadline.instant().filter(|_| self.is_live())
    }

    /// The last look at a worker whose time is up: whether it has an event that needs no waiting.
    ///
    /// A message may have lain in the socket for long, behind log records that are slow to emit.
    pub(in crate::process::parent) fn has_event_at_hand(&mut self) -> bool {
        self.stderr.catch_up();
        self.is_held = self.stderr.is_backed_up();
        !self.holds_back() && self.read_ahead_to_message() || !self.is_live()
    }

    /// Whether a message or its death has come, with only log records before it.
    pub(in crate::process::parent) fn has_event_behind_records(&mut self) -> bool {
        if !self.is_live() {
            return matches!(self.state, WorkerState::Failed(_));
        }
        self.status = self.status.or_else(|| self.child.status());
        let sizes = (self.read_ahead.iter()).map(|(_, frame)| frame.body.remaining());
        self.status.is_some() || sizes.sum::<usize>() < MAX_READ_AHEAD && self.has_event_at_hand()
    }

    /// Reads past log records, and says whether a message now ends `read_ahead`.
    fn read_ahead_to_message(&mut self) -> bool {
        let mut reads = 0;
        while (self.read_ahead.back()).map_or(true, |(kind, _)| *kind == MessageKind::Log) {
            match self.reader.next() {
                Ok(Some((MessageKind::Panic, message))) => {
                    self.panic = message.body.finish().unwrap_or_default()
                }
                Ok(Some(frame)) => self.read_ahead.push_back(frame),
                Ok(None) if reads < SEARCH_READS && self.receive() && self.is_live() => reads += 1,
                Ok(None) => return false,
                Err(error) => {
                    self.fail(Failure::Broken(error));
                    return false;
                }
            }
        }
        true
    }

    /// The next message among the frames that are held back, if it is urgent. One search is enough:
    /// if the output that holds them was printed after such a message, that is in the socket by now.
    fn take_urgent(&mut self) -> Option<Message> {
        let is_found = std::mem::take(&mut self.may_hold_urgent) && self.read_ahead_to_message();
        let is_urgent =
            is_found && matches!(self.read_ahead.back(), Some((MessageKind::Urgent, _)));
        Some(is_urgent.then(|| self.read_ahead.pop_back())??.1)
    }

    /// The next event that needs no waiting. The logger may be slow, so this also returns, with
    /// `Err`, when it has passed on a record and `deadline` is over.
    pub(in crate::process::parent) fn next_event(
        &mut self,
        deadline: Option<Instant>,
    ) -> Result<Option<Event>, OutOfTime> {
        let is_over = |deadline: Option<Instant>| deadline.is_some_and(|at| Instant::now() >= at);
        while self.is_live() {
            if self.holds_back() {
                match self.take_urgent() {
                    None if !self.is_live() => break,
                    urgent => return Ok(urgent.map(Event::Message)),
                }
            }
            let frame = (self.read_ahead.pop_front())
                .map_or_else(|| self.reader.next(), |frame| Ok(Some(frame)));
            let is_record = matches!(frame, Ok(Some((MessageKind::Log, _))));
            match frame.and_then(|frame| frame.map(|frame| self.handle(frame)).transpose()) {
                Ok(Some(Some(event))) => return Ok(Some(event)),
                Ok(Some(None)) if is_record && self.is_live() && is_over(deadline) => {
                    return Err(OutOfTime)
                }
                Ok(Some(None)) => {}
                Err(_) if self.is_starting() => self.fail(Failure::Start(StartError::OtherBuild)),
                Err(error) => self.fail(Failure::Broken(error)),
                Ok(None) => match (self.status, &self.state) {
                    (Some(status), _) => self.drain_after_exit(status),
                    (
                        None,
                        &WorkerState::Starting {
                            limit, deadline, ..
                        },
                    ) if is_over(deadline.instant()) => {
                        self.expire_start(limit);
                    }
                    (None, _) => return Ok(None),
                },
            }
        }
        Ok(
            match std::mem::replace(&mut self.state, WorkerState::Finished) {
                WorkerState::Failed(failure) => Some(Event::Ended(failure)),
                _ => None,
            },
        )
    }

    fn handle(
        &mut self,
        (kind, mut message): (MessageKind, Message),
    ) -> Result<Option<Event>, MessageError> {
        match (kind, &self.state) {
            (MessageKind::Hello, &WorkerState::Starting { fingerprint, .. })
                if handshake::is_from(fingerprint, &mut message.body) =>
            {
                self.state = WorkerState::Running;
                return Ok(Some(Event::Ready));
            }
            (MessageKind::Message | MessageKind::Urgent, WorkerState::Running) => {
                return Ok(Some(Event::Message(message)))
            }
            (MessageKind::Log, _) => log_record::emit(message.body)?,
            (MessageKind::Panic, _) => self.panic = message.body.finish()?,
            _ => return Err(MessageError::malformed("a frame came out of turn")),
        }
        Ok(None)
    }

    fn drain_after_exit(&mut self, status: Status) {
        if self.receive() {
            return;
        }
        let death = self.death(status);
        self.fail(if self.is_starting() {
            Failure::Start(StartError::ended(death))
        } else {
            Failure::Died(death)
        });
    }

    fn expire_start(&mut self, limit: Duration) {
        // The hello may have lain in the socket since long before the deadline.
        if self.receive() {
            return;
        }
        let error = match self.expire() {
            Some(death) => StartError::ended(death),
            None => StartError::Timeout {
                limit,
                stderr: self.stderr.finish(),
            },
        };
        self.fail(Failure::Start(error));
    }
}

/// The caller's deadline passed while log records were being handed on.
pub(in crate::process::parent) struct OutOfTime;
