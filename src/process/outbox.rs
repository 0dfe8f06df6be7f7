//! The parent's sends, which never block: what the socket will not take waits here.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::os::fd::{BorrowedFd, OwnedFd};

use super::error::{is_hang_up, MessageError};
use super::frame::{self, Header};
use super::wire::{reserve, Encoder};
use crate::sys::process::socket::{Blocking, Socket};

/// What is left of one frame.
#[derive(Debug)]
struct Unsent {
    bytes: Vec<u8>,
    sent: usize,
    descriptors: Vec<OwnedFd>,
}

#[derive(Debug, Default)]
pub(super) struct Outbox(VecDeque<Unsent>);

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sends a frame, or as much of it as fits, and keeps a copy of the rest.
    ///
    /// After an error, a part of the frame may be on its way.
    pub(super) fn push(
        &mut self,
        socket: &Socket,
        header: Header,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        let header = header.to_bytes();
        let slices = frame::slices(&header, body);
        let size = header.len() + body.len();
        let sent = match self.is_empty() {
            true => progress(socket.send(&slices, descriptors, Blocking::No), size)?,
            false => 0,
        };
        if sent == size {
            return Ok(());
        }

        let mut bytes = reserve(size - sent)?;
        let mut skip = sent;
        for slice in &slices {
            bytes.extend_from_slice(slice.get(skip..).unwrap_or_default());
            skip = skip.saturating_sub(slice.len());
        }
        let descriptors = if sent == 0 { descriptors } else { &[] };
        let descriptors = (descriptors.iter().map(BorrowedFd::try_clone_to_owned))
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
        /// The most to send at once, so that the sender soon sees its deadline again.
        const MAX_WRITE: usize = 1 << 20;
        while let Some(unsent) = self.0.front_mut() {
            let rest = &unsent.bytes[unsent.sent..];
            let slice = IoSlice::new(&rest[..rest.len().min(MAX_WRITE)]);
            let result = socket.send(&[slice], &unsent.descriptors, Blocking::No);
            let sent = progress(result, rest.len())?;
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

/// How many of `size` bytes a send has disposed of.
fn progress(result: io::Result<usize>, size: usize) -> Result<usize, MessageError> {
    match result {
        Ok(sent) => Ok(sent),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        // Nobody reads any more. The worker's death, which says why, is reported apart.
        Err(error) if is_hang_up(&error) => Ok(size),
        Err(error) => Err(MessageError::of_channel(&error, size)),
    }
}
