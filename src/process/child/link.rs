//! The worker's end of the channel. It blocks: the parent is the side with deadlines.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use super::logger::LogForwarder;
use super::sender::{give_up, FrameSender};
use super::stdout::StdoutFlusher;
use crate::process::channel::frame::{FrameHeader, Message, MessageKind};
use crate::process::channel::spin::ChannelSpinner;
use crate::process::channel::thread_share;
use crate::process::error::MessageError;
use crate::process::spool::{drain_stderr, ChannelReader, Progress, SpoolFile, SpoolLane};
use crate::process::wire::{Encoder, Wire};
use crate::sys::process::current;
use crate::sys::process::socket::Blocking;

/// What a declared function has to talk to its caller. If the parent goes away, the process ends.
pub struct Link {
    sender: &'static FrameSender,
    log_forwarder: LogForwarder,
    stdout: StdoutFlusher,
    reader: ChannelReader,
    spinner: ChannelSpinner,
    message_limit: usize,
    pub(crate) progress: Progress,
}

impl Link {
    pub(in crate::process) fn new(sender: &'static FrameSender) -> Self {
        Self {
            sender,
            log_forwarder: LogForwarder::install(sender),
            stdout: StdoutFlusher::new(),
            reader: ChannelReader::new(0),
            spinner: ChannelSpinner::default(),
            message_limit: 0,
            progress: Progress::default(),
        }
    }

    pub(in crate::process) fn configure(&mut self, message_limit: usize, log_level: usize) {
        self.message_limit = message_limit;
        self.reader.socket.set_limit(message_limit);
        self.log_forwarder.set_level(log_level);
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
        FrameHeader::new(
            MessageKind::Message,
            body,
            descriptors.len(),
            self.message_limit,
        )?;
        self.stdout.flush();
        self.sender.send(MessageKind::Message, body, descriptors)
    }

    /// Sends one of the library's own reports, all of which fit in a frame's envelope.
    pub(crate) fn report(&self, tag: &u8, details: &impl Wire) {
        let mut report = Encoder::default();
        (report.put(tag).and(report.put(details)))
            .and_then(|()| self.send(&report, &[]))
            .expect("a report is small");
    }

    /// Sends a report that starts a deadline. The parent reads it even while our output is stalled.
    pub(crate) fn report_urgently(&self, tag: &u8) {
        self.leave_if_forked();
        self.stdout.flush();
        Encoder::of(tag)
            .and_then(|report| self.sender.send(MessageKind::Urgent, &report, &[]))
            .expect("a report is small");
    }

    /// Waits for the caller's next message.
    #[cfg_attr(not(feature = "loader"), allow(dead_code))]
    pub(crate) fn receive(&mut self) -> Message {
        self.expect(MessageKind::Message)
    }

    /// Waits for the next frame, which must be of `kind`.
    pub(in crate::process) fn expect(&mut self, kind: MessageKind) -> Message {
        self.leave_if_forked();
        loop {
            match self.reader.next().unwrap_or_else(|error| give_up(error)) {
                Some((found, message)) if found == kind => return message,
                Some((MessageKind::Log, message)) => {
                    let level = message.body.finish().unwrap_or_else(|error| give_up(error));
                    self.log_forwarder.set_level(level);
                }
                Some((MessageKind::ThreadShare, message)) => {
                    let (threads, names): (usize, Vec<_>) =
                        message.body.finish().unwrap_or_else(|error| give_up(error));
                    thread_share::apply(threads, &names);
                }
                Some((MessageKind::Spool, message)) => self.attach(message.descriptors),
                Some((found, _)) => give_up(format_args!("expected {kind:?}, and got {found:?}")),
                None => self.fill(),
            }
        }
    }

    /// Takes up the spool, given its file and the read end of our standard error.
    fn attach(&mut self, descriptors: Vec<OwnedFd>) {
        let Ok([file, stderr]) = <[OwnedFd; 2]>::try_from(descriptors) else {
            give_up(MessageError::DescriptorsLost);
        };
        let spool = Arc::new(SpoolFile::open(file).unwrap_or_else(|error| give_up(error)));
        self.reader.attach(spool.clone(), SpoolLane::ToWorker);
        self.sender.attach(spool.clone());
        self.progress = Progress::new(spool.clone());
        drain_stderr(spool, stderr);
    }

    fn fill(&mut self) {
        let socket = &self.sender.socket;
        let mut receive = |blocking| {
            self.reader.fill(|buffer, most, descriptors| {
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
