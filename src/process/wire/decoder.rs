//! Taking a message apart.

use super::buffer::{try_copy, LARGE};
use crate::process::error::MessageError;

/// A message being taken apart.
#[derive(Debug)]
pub struct Decoder {
    pub(super) bytes: Vec<u8>,
    position: usize,
    /// The size of the whole message, if there was memory only for its start.
    full_size: Option<usize>,
    #[cfg(feature = "loader")]
    pub(crate) attachments: Vec<super::buffer::MessageAttachment>,
}

impl Decoder {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            position: 0,
            full_size: None,
            #[cfg(feature = "loader")]
            attachments: Vec::new(),
        }
    }

    /// The first `bytes` of a message of `size` bytes, the rest of which found no memory.
    pub(crate) fn truncated(bytes: Vec<u8>, size: usize) -> Self {
        Self {
            full_size: Some(size),
            ..Self::new(bytes)
        }
    }

    /// Fails if the message is truncated.
    pub(super) fn check_whole(&self) -> Result<(), MessageError> {
        self.full_size
            .map_or(Ok(()), |size| Err(MessageError::OutOfMemory { size }))
    }

    pub(crate) fn remaining(&self) -> usize {
        self.bytes.len() - self.position
    }

    /// What is yet to be read.
    #[cfg(feature = "serde")]
    pub(super) fn rest(&self) -> &[u8] {
        &self.bytes[self.position..]
    }

    /// The next `count` bytes, as they are.
    pub(crate) fn take(&mut self, count: usize) -> Result<&[u8], MessageError> {
        if count > self.remaining() {
            self.check_whole()?;
            return Err(MessageError::malformed("it ends in the middle of a value"));
        }
        self.position += count;
        Ok(&self.bytes[self.position - count..self.position])
    }

    pub(crate) fn take_array<const N: usize>(&mut self) -> Result<[u8; N], MessageError> {
        Ok(self.take(N)?.try_into().expect("`take` gives N bytes"))
    }

    /// The next `count` bytes. If they are most of the message, they keep its allocation.
    pub(crate) fn take_vec(&mut self, count: usize) -> Result<Vec<u8>, MessageError> {
        if count < LARGE || count <= self.bytes.len() / 2 {
            return try_copy(self.take(count)?);
        }
        self.take(count)?;
        let end = self.position;
        let rest = try_copy(&self.bytes[end..])?;
        let mut bytes = std::mem::replace(&mut self.bytes, rest);
        self.position = 0;
        bytes.truncate(end);
        bytes.drain(..end - count);
        Ok(bytes)
    }

    /// The length of a sequence, which cannot exceed the bytes that are left.
    pub(crate) fn count(&mut self) -> Result<usize, MessageError> {
        match usize::try_from(u64::from_ne_bytes(self.take_array()?)) {
            Ok(count) if count <= self.remaining() => Ok(count),
            _ => self.check_whole().and(Err(MessageError::malformed(
                "a sequence is longer than the message",
            ))),
        }
    }
}
