//! The worker's end of the channel. It blocks: the parent is the side with deadlines.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::sync::Mutex;

use super::error::{is_hang_up, MessageError};
use super::frame::{Header, Inbox, Kind, Message};
use super::logging::Forwarding;
use super::outgoing::Outgoing;
use super::spin::Spinner;
use super::wire::Encoder;
use crate::fork::Generation;
use crate::sync::lock;
use crate::sys;
use crate::sys::process::current::{self, Group};
use crate::sys::process::socket::{Blocking, Socket};

/// The exit code of a worker that cannot go on: `EX_SOFTWARE`.
const GAVE_UP: i32 = 70;

/// Ends the worker, with a line that the parent finds in the tail of its standard error.
pub(super) fn give_up(reason: impl std::fmt::Display) -> ! {
    sys::write_stderr(format!("forkpool worker: {reason}\n").as_bytes());
    current::exit_now(GAVE_UP)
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

/// Sends whole frames, from any thread of the worker.
#[derive(Debug)]
pub(super) struct Sender {
    pub(super) socket: Socket,
    /// The group that dies with this worker.
    pub(super) group: Group,
    /// A child that the function forks must keep off the channel, and off this lock.
    generation: Generation,
    turn: Mutex<()>,
}

impl Sender {
    pub(super) fn new(socket: Socket) -> Self {
        Self {
            socket,
            group: Group::current(),
            generation: Generation::current(),
            turn: Mutex::new(()),
        }
    }

    fn is_inherited(&self) -> bool {
        self.generation != Generation::current()
    }

    /// After an error, nothing was sent.
    pub(super) fn send(
        &self,
        kind: Kind,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        if self.is_inherited() {
            return Ok(());
        }
        let header = Header::new(kind, body, descriptors.len(), usize::MAX)?.to_bytes();
        let mut frame = Outgoing::frame(&header, body, descriptors);
        let _turn = lock(&self.turn);
        while !frame.is_sent() {
            match frame.send_some(&self.socket, Blocking::Yes) {
                Ok(()) => {}
                // The descriptors were refused, and so the first byte with them.
                Err(error) if !frame.descriptors.is_empty() && !is_hang_up(&error) => {
                    return Err(MessageError::of_channel(&error, body.len()));
                }
                Err(error) => self.fail(&error),
            }
        }
        Ok(())
    }

    fn fail(&self, error: &io::Error) -> ! {
        if is_hang_up(error) {
            self.group.kill_with_self();
        }
        give_up(format_args!(
            "the channel to the parent is unusable: {error}"
        ))
    }
}

/// What a declared function has to talk to its caller. If the parent goes away, the process ends.
pub struct Link {
    sender: &'static Sender,
    forwarding: Forwarding,
    inbox: Inbox,
    spinner: Spinner,
    message_limit: usize,
}

impl Link {
    pub(super) fn new(sender: &'static Sender) -> Self {
        Self {
            sender,
            forwarding: Forwarding::install(sender),
            inbox: Inbox::new(0),
            spinner: Spinner::default(),
            message_limit: 0,
        }
    }

    pub(super) fn configure(&mut self, message_limit: usize, log_level: usize) {
        self.message_limit = message_limit;
        self.inbox.set_limit(message_limit);
        self.forwarding.set_level(log_level);
    }

    /// The limit that the user set. Check a user's value against it, for an exact refusal.
    pub(crate) fn message_limit(&self) -> usize {
        self.message_limit
    }

    /// Sends a message, after what the function has printed. After an error, nothing was sent.
    pub(crate) fn send(
        &self,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        self.leave_if_forked();
        Header::new(Kind::Message, body, descriptors.len(), self.message_limit)?;
        // A worker ends by `SIGKILL`, which flushes nothing.
        let _ = io::stdout().flush();
        current::flush_c_stdout();
        self.sender.send(Kind::Message, body, descriptors)
    }

    /// Waits for the caller's next message.
    #[cfg_attr(not(feature = "loader"), allow(dead_code))]
    pub(crate) fn receive(&mut self) -> Message {
        self.expect(Kind::Message)
    }

    /// Waits for the next frame, which must be of `kind`.
    pub(super) fn expect(&mut self, kind: Kind) -> Message {
        self.leave_if_forked();
        loop {
            match self.inbox.next().unwrap_or_else(|error| give_up(error)) {
                Some((found, message)) if found == kind => return message,
                Some((Kind::Log, message)) => {
                    let level = message.body.finish().unwrap_or_else(|error| give_up(error));
                    self.forwarding.set_level(level);
                }
                Some((found, _)) => give_up(format_args!("expected {kind:?}, and got {found:?}")),
                None => self.fill(),
            }
        }
    }

    fn fill(&mut self) {
        let socket = &self.sender.socket;
        let mut receive = |blocking| {
            self.inbox.fill(|buffer, most, descriptors| {
                socket.receive(buffer, most, descriptors, blocking)
            })
        };
        let spun = self.spinner.spin(|| match receive(Blocking::No) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            result => Some(result),
        });
        match spun.unwrap_or_else(|| receive(Blocking::Yes)) {
            Ok(0) => self.sender.group.kill_with_self(),
            Ok(_) => {}
            Err(error) => self.sender.fail(&error),
        }
    }

    /// A child that the function forked, and that returned from it, is not a second worker.
    fn leave_if_forked(&self) {
        if self.sender.is_inherited() {
            current::exit_now(0);
        }
    }
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Link").finish_non_exhaustive()
    }
}
