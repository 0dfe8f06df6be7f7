//! A frame on its way into the socket, sent from where its parts lie.

use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;

use super::frame::{HEADER_SIZE, MAX_TRANSFER};
use crate::process::wire::Encoder;
use crate::sys::process::socket::{Blocking, Socket};

/// The most parts in one send.
const MAX_PARTS: usize = 32;

pub(crate) struct FrameWriter<'a> {
    parts: Vec<IoSlice<'a>>,
    /// The first part that is not sent whole, and how much of it is.
    index: usize,
    offset: usize,
    /// The descriptors that are yet to be sent. They go with the frame's first byte.
    pub(crate) descriptors: &'a [BorrowedFd<'a>],
}

impl<'a> FrameWriter<'a> {
    pub(crate) fn frame(
        header: &'a [u8; HEADER_SIZE],
        body: &'a Encoder<'_>,
        descriptors: &'a [BorrowedFd<'a>],
    ) -> Self {
        let parts = [IoSlice::new(header)]
            .into_iter()
            .chain(body.slices())
            .collect();
        Self {
            parts,
            index: 0,
            offset: 0,
            descriptors,
        }
    }

    pub(crate) fn is_sent(&self) -> bool {
        self.index == self.parts.len()
    }

    /// What is yet to be sent.
    pub(crate) fn rest(&self) -> impl Iterator<Item = &[u8]> {
        let mut offset = self.offset;
        (self.parts[self.index..].iter()).map(move |part| &part[std::mem::take(&mut offset)..])
    }

    /// Sends some of the rest, with one system call.
    pub(crate) fn send_some(&mut self, socket: &Socket, blocking: Blocking) -> io::Result<()> {
        let mut slices = [IoSlice::new(&[]); MAX_PARTS];
        let (mut count, mut room) = (0, MAX_TRANSFER);
        for part in self.rest().take(MAX_PARTS) {
            slices[count] = IoSlice::new(&part[..part.len().min(room)]);
            room -= slices[count].len();
            count += 1;
        }
        self.offset += socket.send(&slices[..count], self.descriptors, blocking)?;
        self.descriptors = &[];
        while self
            .parts
            .get(self.index)
            .is_some_and(|part| part.len() <= self.offset)
        {
            self.offset -= self.parts[self.index].len();
            self.index += 1;
        }
        Ok(())
    }
}
