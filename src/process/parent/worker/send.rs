//! Sending calls and messages to a worker.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use super::state::WorkerProcess;
use crate::process::channel::frame::{FrameHeader, MessageKind};
use crate::process::channel::log_record;
use crate::process::channel::send_queue::Remainder;
use crate::process::error::{Failure, MessageError};
use crate::process::parent::deadline::suspension;
use crate::process::registry::Declaration;
use crate::process::spool::Route;
use crate::process::wire::Encoder;
use crate::sys;
use crate::sys::process::child::Child;
use crate::sys::process::poll::{poll, PollFd};

/// How often a blocked send asks whether it is cancelled.
const CANCEL_TICK: Duration = Duration::from_millis(5);

impl WorkerProcess {
    /// Changes its share of the cores from the next call on. With `None` it gets as many threads as
    /// it would have taken by itself.
    pub(crate) fn set_thread_share(&mut self, share: Option<usize>) {
        if std::mem::replace(&mut self.thread_share.0, share) == share {
            return;
        }
        let threads = share.or_else(|| crate::env_thread_count().ok().flatten());
        let threads = threads.unwrap_or_else(sys::cpus::available);
        Encoder::of(&(threads, self.thread_share.1.clone()))
            .and_then(|body| self.push(MessageKind::ThreadShare, &body, &[]))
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
        self.push(MessageKind::Call, request, descriptors)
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
        let sent = self.push_with(MessageKind::Call, request, &[], || {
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
    /// What the socket does not take now is sent during [`wait`](crate::process::wait), so any number may be
    /// in flight. An error means that the message is too large or its descriptors were refused,
    /// and that nothing was sent. Any other failure, a dead worker included, comes as an event.
    #[cfg_attr(not(feature = "loader"), allow(dead_code))]
    pub(crate) fn send(
        &mut self,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        self.push(MessageKind::Message, body, descriptors)
    }

    pub(super) fn push(
        &mut self,
        kind: MessageKind,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        self.push_with(kind, body, descriptors, || Remainder::Keep)
    }

    fn push_with(
        &mut self,
        kind: MessageKind,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
        decide: impl FnMut() -> Remainder,
    ) -> Result<(), MessageError> {
        let header = FrameHeader::new(kind, body, descriptors.len(), self.message_limit)?;
        if kind == MessageKind::Call {
            self.stderr_wait = Duration::ZERO;
            self.stderr.begin_call();
        }
        let level = log_record::level();
        if std::mem::replace(&mut self.log_level, level) != level {
            self.push(MessageKind::Log, &Encoder::of(&level)?, &[])?;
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

    /// Sends a frame through the spool or the socket.
    fn send_frame(
        &mut self,
        header: FrameHeader,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
        decide: impl FnMut() -> Remainder,
    ) -> Result<(), MessageError> {
        let (socket, queue) = (&self.channel, &mut self.send_queue);
        match self.spool.route(socket, header, body) {
            Route::Spooled => Ok(()),
            Route::SpooledUnannounced => {
                queue.push(socket, FrameHeader::WAKE, &Encoder::default(), &[], decide)
            }
            Route::Socket => (queue.push(socket, header, body, descriptors, decide))
                .inspect(|()| self.spool.count_sent()),
        }
    }
}
