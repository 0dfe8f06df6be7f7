//! The parent's sends, which never block: what the socket will not take waits here.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::os::fd::{BorrowedFd, OwnedFd};

use crate::process::channel::frame::{FrameHeader, MAX_TRANSFER};
use crate::process::channel::writer::FrameWriter;
use crate::process::error::{is_hang_up, MessageError};
use crate::process::wire::{reserve, Encoder};
use crate::sys::process::socket::{Blocking, Socket};

/// What is left of one frame.
#[derive(Debug)]
struct Unsent {
    bytes: Vec<u8>,
    sent: usize,
    descriptors: Vec<OwnedFd>,
}

/// What to do about a frame that one send did not finish.
pub(crate) enum Remainder {
    /// Send more now.
    Send,
    /// Keep a copy, for [`SendQueue::flush`].
    Keep,
    /// Leave the frame unfinished, because its reader is about to be killed.
    Drop,
}

#[derive(Debug, Default)]
pub(crate) struct SendQueue(VecDeque<Unsent>);

impl SendQueue {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sends a frame, and asks `decide` what to do with the part that does not fit. If earlier
    /// frames are still waiting, all of it is queued behind them.
    ///
    /// After an error, a part of the frame may be on its way.
    pub(crate) fn push(
        &mut self,
        socket: &Socket,
        header: FrameHeader,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
        mut decide: impl FnMut() -> Remainder,
    ) -> Result<(), MessageError> {
        let header = header.to_bytes();
        let mut frame = FrameWriter::frame(&header, body, descriptors);
        while self.is_empty() {
            let has_reader =
                send_progress(frame.send_some(socket, Blocking::No), body.len())?.is_some();
            if !has_reader || frame.is_sent() {
                return Ok(());
            }
            match decide() {
                Remainder::Send => {}
                Remainder::Keep => break,
                Remainder::Drop => return Ok(()),
            }
        }

        let mut bytes = reserve(frame.rest().map(<[u8]>::len).sum())?;
        frame.rest().for_each(|part| bytes.extend_from_slice(part));
        let descriptors = (frame.descriptors.iter().map(BorrowedFd::try_clone_to_owned))
            .collect::<Result<_, _>>()
            .map_err(|_| MessageError::DescriptorsLost)?;
        self.0.push_back(Unsent {
            bytes,
            sent: 0,
            descriptors,
        });
        Ok(())
    }

    /// Sends what the socket takes now.
    pub(crate) fn flush(&mut self, socket: &Socket) -> Result<(), MessageError> {
        while let Some(unsent) = self.0.front_mut() {
            let rest = &unsent.bytes[unsent.sent..];
            let slice = IoSlice::new(&rest[..rest.len().min(MAX_TRANSFER)]);
            let result = socket.send(&[slice], &unsent.descriptors, Blocking::No);
            let sent = send_progress(result, rest.len())?.unwrap_or(rest.len());
            if sent > 0 {
                unsent.descriptors.clear();
            }
            unsent.sent += sent;
            if unsent.sent < unsent.bytes.len() {
                break;
            }
            self.0.pop_front();
        }
        Ok(())
    }
}

/// The result of a send of `size` bytes, where a full socket counts as no progress.
///
/// `None` means that nobody reads any more. The worker's death, which says why, is reported separately.
fn send_progress<T: Default>(
    result: io::Result<T>,
    size: usize,
) -> Result<Option<T>, MessageError> {
    match result {
        Ok(progress) => Ok(Some(progress)),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(Some(T::default())),
        Err(error) if is_hang_up(&error) => Ok(None),
        Err(error) => Err(MessageError::of_channel(&error, size)),
    }
}
