//! Frames that go through a lane when they are large or the socket is filling up, in their order.
//!
//! Both sides count the frames of the socket. In the lane, each run of frames follows a
//! [`MessageKind::Spool`] that holds that count, which tells the reader where the run belongs.
//!
//! An empty `Spool` frame in the socket, which is not counted, wakes the reader. It is left out if
//! the socket is not writable: then the reader has yet to read from it, and looks at the lane after.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use super::lane::{LaneReader, LaneWriter, SpoolLane};
use crate::process::channel::frame::{FrameHeader, FrameReader, Message, MessageKind, HEADER_SIZE};
use crate::process::error::MessageError;
use crate::process::wire::Encoder;
use crate::sys::process::poll::{poll, PollFd};
use crate::sys::process::socket::Socket;
use crate::sys::process::spool::SpoolFile;

/// How much to send to a socket that polls as writable before asking again. Linux says so while
/// three quarters of its 208 KiB are free, so room remains for frames with descriptors.
const CREDIT: usize = 32 << 10;
/// About what the kernel charges a socket for a send, besides its bytes.
const SEND_OVERHEAD: usize = 1 << 10;
/// The most bytes of log records in a lane. Messages need no limit, as the parent asks for each.
pub(super) const MAX_UNSOLICITED: u64 = 32 << 20;

/// Which way a frame goes.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// Send it to the socket, and then call [`SpoolWriter::count_sent`].
    Socket,
    /// It is in the lane. Send an empty [`MessageKind::Spool`] to the socket.
    SpooledUnannounced,
    Spooled,
}

/// One side's sending end. Until it is attached, it only counts.
#[derive(Debug, Default)]
pub(crate) struct SpoolWriter {
    lane: Option<LaneWriter>,
    /// The number of frames that went to the socket, and what it was at the start of the last run.
    sent: u64,
    run_after: u64,
    /// How much more the socket is known to take.
    credit: usize,
    /// Where the log records in the lane lie, and their total size.
    unsolicited: VecDeque<Range<u64>>,
    unsolicited_size: u64,
}

impl SpoolWriter {
    pub(crate) fn attach(&mut self, file: Arc<SpoolFile>, lane: SpoolLane) {
        self.lane = Some(LaneWriter::new(file, lane));
    }

    pub(crate) fn is_attached(&self) -> bool {
        self.lane.is_some()
    }

    pub(crate) fn count_sent(&mut self) {
        self.sent += 1;
    }

    /// Puts a frame in the lane, unless the socket is sure to take it or the lane cannot.
    pub(crate) fn route(
        &mut self,
        socket: &Socket,
        header: FrameHeader,
        body: &Encoder<'_>,
    ) -> Route {
        if !self.is_attached() {
            return Route::Socket;
        }
        let is_writable =
            || poll(&mut [PollFd::write(socket.as_fd())], Some(Duration::ZERO)).unwrap_or(true);
        let cost = body.len() + SEND_OVERHEAD;
        if (self.credit + 1..=CREDIT).contains(&cost) && is_writable() {
            self.credit = CREDIT;
        }
        if cost <= self.credit || header.descriptors > 0 || self.append(header, body).is_none() {
            self.credit = self.credit.saturating_sub(cost);
            return Route::Socket;
        }
        self.credit = 0;
        if is_writable() {
            Route::SpooledUnannounced
        } else {
            Route::Spooled
        }
    }

    fn append(&mut self, header: FrameHeader, body: &Encoder<'_>) -> Option<()> {
        let is_unsolicited = !matches!(header.kind, MessageKind::Message | MessageKind::Call);
        if is_unsolicited && self.unread_unsolicited() >= MAX_UNSOLICITED {
            return None;
        }
        let mut prefix = Vec::with_capacity(3 * HEADER_SIZE);
        if self.run_after != self.sent {
            let count = Encoder::of(&self.sent).ok()?;
            prefix.extend(
                FrameHeader::new(MessageKind::Spool, &count, 0, 0)
                    .ok()?
                    .to_bytes(),
            );
            prefix.extend(count.to_vec());
        }
        prefix.extend(header.to_bytes());

        let lane = self.lane.as_mut()?;
        let (start, parts) = (lane.written(), [IoSlice::new(&prefix)].into_iter());
        (lane.append(prefix.len() + body.len(), parts.chain(body.slices()))).ok()?;
        self.run_after = self.sent;
        if is_unsolicited {
            self.unsolicited_size += lane.written() - start;
            match self.unsolicited.back_mut() {
                Some(last) if last.end == start => last.end = lane.written(),
                _ => self.unsolicited.push_back(start..lane.written()),
            }
        }
        Some(())
    }

    fn unread_unsolicited(&mut self) -> u64 {
        let freed = self.lane.as_ref().map_or(0, LaneWriter::freed);
        while let Some(first) = self.unsolicited.front_mut().filter(|it| it.start < freed) {
            let end = first.end.min(freed);
            self.unsolicited_size -= end - std::mem::replace(&mut first.start, end);
            if first.is_empty() {
                self.unsolicited.pop_front();
            }
        }
        self.unsolicited_size
    }
}

/// One side's receiving end: the socket's frames, with those of a lane in their places.
#[derive(Debug)]
pub(crate) struct ChannelReader {
    pub(crate) socket: FrameReader,
    /// The lane, and the frames that are being read from it.
    lane: Option<(LaneReader, FrameReader)>,
    /// The number of frames taken from the socket, and how many come before the lane's current run.
    received: u64,
    run_after: u64,
}

impl ChannelReader {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            socket: FrameReader::new(limit),
            lane: None,
            received: 0,
            run_after: 0,
        }
    }

    /// Only a loader has a spool, and so its frames have no limit.
    pub(crate) fn attach(&mut self, file: Arc<SpoolFile>, lane: SpoolLane) {
        let mut lane = LaneReader::new(file, lane);
        lane.refresh();
        self.lane = Some((lane, FrameReader::new(usize::MAX)));
    }

    /// See [`FrameReader::fill`].
    pub(crate) fn fill(
        &mut self,
        receive: impl FnOnce(&mut Vec<u8>, usize, &mut VecDeque<OwnedFd>) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let count = self.socket.fill(receive);
        // This comes second, so that whatever was spooled before those bytes were sent is seen.
        if let (Some((lane, _)), Ok(_)) = (&mut self.lane, &count) {
            lane.refresh();
        }
        count
    }

    /// See [`FrameReader::next`].
    pub(crate) fn next(&mut self) -> Result<Option<(MessageKind, Message)>, MessageError> {
        let Some((lane, frames)) = &mut self.lane else {
            return self.socket.next();
        };
        while self.run_after <= self.received {
            match frames.next()? {
                Some((MessageKind::Spool, count)) => self.run_after = count.body.finish()?,
                Some(frame) => return Ok(Some(frame)),
                None if lane.unread() == 0 => break,
                None => {
                    (frames.fill(|buffer, most, _| lane.read(buffer, most)))
                        .map_err(|error| MessageError::of_channel(&error, 0))?;
                }
            }
        }
        loop {
            match self.socket.next()? {
                Some((MessageKind::Spool, _)) => {}
                frame => {
                    self.received += u64::from(frame.is_some());
                    return Ok(frame);
                }
            }
        }
    }
}
