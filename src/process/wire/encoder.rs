//! Putting a message together.

use std::io::IoSlice;

use super::buffer::{reserve, LARGE};
use crate::process::error::MessageError;

/// How many more parts of an oversized value are counted, so that the error can give its size.
const COUNTED_PARTS: usize = 1 << 20;

/// A message being put together. It borrows large byte strings, and copies the rest.
#[derive(Debug, Default)]
pub struct Encoder<'a> {
    copied: Vec<u8>,
    /// Each with the position in `copied` before which it belongs.
    borrowed: Vec<(usize, &'a [u8])>,
    /// The size of the message, counting the parts that were discarded.
    size: usize,
    /// The size past which parts are discarded.
    max_size: Option<usize>,
    /// How many parts were discarded, because of `max_size` or for lack of memory.
    discarded: usize,
    /// How many may be discarded besides [`COUNTED_PARTS`].
    extra_parts: usize,
    /// `None` unless the sender can carry them.
    #[cfg(feature = "loader")]
    pub(crate) attachments: Option<Vec<super::buffer::MessageAttachment>>,
    /// Whether large arrays are attached even if they are not in shared memory yet.
    #[cfg(feature = "loader")]
    pub(crate) attaches_every_array: bool,
}

impl<'a> Encoder<'a> {
    /// An encoder that stores nothing, and gives up after about `parts` parts.
    #[cfg(feature = "serde")]
    pub(super) fn discarding(parts: usize) -> Self {
        Self {
            max_size: Some(0),
            extra_parts: parts,
            ..Self::default()
        }
    }

    /// Fails if the value that was just appended did not fit.
    #[inline]
    pub(super) fn end_value(&self) -> Result<(), MessageError> {
        match self.max_size {
            Some(_) => self.check(),
            None => self.check_stored(),
        }
    }

    /// Fails if any part has been discarded.
    #[inline]
    pub(super) fn check_stored(&self) -> Result<(), MessageError> {
        match self.discarded {
            0 => Ok(()),
            _ => Err(self.out_of_memory()),
        }
    }

    /// Has `encode` append a value, of which no more than `limit` bytes are stored.
    pub(super) fn within(
        &mut self,
        limit: usize,
        encode: impl FnOnce(&mut Self) -> Result<(), MessageError>,
    ) -> Result<(), MessageError> {
        let start = self.size;
        self.max_size = Some(start.saturating_add(limit));
        let encoded = encode(self);
        self.max_size = None;
        if encoded.as_ref().is_err_and(MessageError::is_too_deep) {
            return encoded;
        }
        MessageError::check_size(self.size - start, limit)?;
        match self.discarded {
            0 => encoded,
            _ => Err(self.out_of_memory()),
        }
    }

    /// Fails once it is no use to go on. Code that adds many parts calls it between them.
    #[inline]
    pub(super) fn check(&self) -> Result<(), MessageError> {
        match self.discarded.saturating_sub(self.extra_parts) {
            ..=COUNTED_PARTS => Ok(()),
            _ => Err(self.out_of_memory()),
        }
    }

    fn out_of_memory(&self) -> MessageError {
        MessageError::OutOfMemory { size: self.size }
    }

    /// Counts a part of `size` bytes, and says whether to store it.
    #[inline]
    fn admit(&mut self, size: usize, has_memory: impl FnOnce(&mut Self) -> bool) -> bool {
        self.size = self.size.saturating_add(size);
        let is_stored = self.discarded == 0
            && self.size <= self.max_size.unwrap_or(usize::MAX)
            && has_memory(self);
        self.discarded += usize::from(!is_stored);
        is_stored
    }

    /// Appends a number that need not outlive the encoder. Decode it as a `u64`.
    pub(crate) fn put_u64(&mut self, number: u64) {
        self.copy(&number.to_ne_bytes());
    }

    /// Appends a length and the bytes. Decode them as a `Vec<u8>`, or a `String`.
    pub(crate) fn put_bytes(&mut self, bytes: &'a [u8]) {
        self.put_u64(bytes.len() as u64);
        self.borrow(bytes);
    }

    /// Appends `bytes` as they are.
    #[inline]
    pub(crate) fn copy(&mut self, bytes: &[u8]) {
        if self.admit(bytes.len(), |this| {
            this.copied.try_reserve(bytes.len()).is_ok()
        }) {
            self.copied.extend_from_slice(bytes);
        }
    }

    /// Appends `bytes` as they are, without a copy if they are many.
    pub(crate) fn borrow(&mut self, bytes: &'a [u8]) {
        if bytes.len() < LARGE {
            return self.copy(bytes);
        }
        if self.admit(bytes.len(), |this| this.borrowed.try_reserve(1).is_ok()) {
            self.borrowed.push((self.copied.len(), bytes));
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.size
    }

    /// The message, in order.
    pub(crate) fn slices(&self) -> impl Iterator<Item = IoSlice<'_>> {
        let mut start = 0;
        let last = (self.copied.len(), &[][..]);
        (self.borrowed.iter().copied().chain([last]))
            .flat_map(move |(end, bytes)| {
                [&self.copied[std::mem::replace(&mut start, end)..end], bytes]
            })
            .filter(|bytes| !bytes.is_empty())
            .map(IoSlice::new)
    }

    pub(crate) fn to_vec(&self) -> Vec<u8> {
        self.append_to(Vec::with_capacity(self.size))
    }

    /// Like [`Self::to_vec`], with an error for lack of memory.
    pub(crate) fn try_to_vec(&self) -> Result<Vec<u8>, MessageError> {
        reserve(self.size).map(|bytes| self.append_to(bytes))
    }

    fn append_to(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        self.slices()
            .for_each(|slice| bytes.extend_from_slice(&slice));
        bytes
    }

    /// A copy of the message, to be read in this process.
    #[cfg(test)]
    pub(crate) fn to_decoder(&self) -> super::Decoder {
        super::Decoder::new(self.to_vec())
    }
}
