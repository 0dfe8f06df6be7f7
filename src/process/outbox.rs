//! The parent's sends, which never block: what the socket will not take waits here.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::os::fd::{BorrowedFd, OwnedFd};

use super::error::{is_hang_up, MessageError};
use super::frame::{Header, MAX_TRANSFER};
use super::outgoing::Outgoing;
use super::wire::{reserve, Encoder};
use crate::sys::process::socket::{Blocking, Socket};

/// What is left of one frame.
#[derive(Debug)]
struct Unsent {
    bytes: Vec<u8>,
    sent: usize,
    descriptors: Vec<OwnedFd>,
}

/// What to do about a frame that one send did not finish.
pub(super) enum Rest {
    /// Send more now.
    Send,
    /// Keep a copy, for [`Outbox::flush`].
    Keep,
    /// Leave the frame unfinished, because its reader is about to be killed.
    Drop,
}

#[derive(Debug, Default)]
pub(super) struct Outbox(VecDeque<Unsent>);

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sends a frame, and asks `decide` about what does not fit. Behind earlier frames it is kept.
    ///
    /// After an error, a part of the frame may be on its way.
    pub(super) fn push(
        &mut self,
        socket: &Socket,
        header: Header,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
        mut decide: impl FnMut() -> Rest,
    ) -> Result<(), MessageError> {
        let header = header.to_bytes();
        let mut frame = Outgoing::frame(&header, body, descriptors);
        while self.is_empty() {
            let is_heard = heard(frame.send_some(socket, Blocking::No), body.len())?.is_some();
            if !is_heard || frame.is_sent() {
                return Ok(());
            }
            match decide() {
                Rest::Send => {}
                Rest::Keep => break,
                Rest::Drop => return Ok(()),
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
    pub(super) fn flush(&mut self, socket: &Socket) -> Result<(), MessageError> {
        while let Some(unsent) = self.0.front_mut() {
            let rest = &unsent.bytes[unsent.sent..];
            let slice = IoSlice::new(&rest[..rest.len().min(MAX_TRANSFER)]);
            let result = socket.send(&[slice], &unsent.descriptors, Blocking::No);
            let sent = heard(result, rest.len())?.unwrap_or(rest.len());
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
/// `None` means that nobody reads any more. The worker's death, which says why, is reported apart.
fn heard<T: Default>(result: io::Result<T>, size: usize) -> Result<Option<T>, MessageError> {
    match result {
        Ok(progress) => Ok(Some(progress)),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(Some(T::default())),
        Err(error) if is_hang_up(&error) => Ok(None),
        Err(error) => Err(MessageError::of_channel(&error, size)),
    }
}
