//! How values become bytes and come back.
//!
//! Both ends are the same build on the same machine, so the format carries no types and no
//! version, and is never stored. Every value takes at least one byte, which bounds the work that
//! a damaged count can cause by the size of the message.

#[cfg(feature = "serde")]
pub(super) mod serde;
#[cfg(test)]
mod tests;
mod values;

use std::io::IoSlice;

use super::error::MessageError;
use crate::sys::process::current::advise_huge_pages;

/// A type whose values can travel to and from a worker process.
///
/// It is implemented for the integers, `f32`, `f64`, `bool`, `char`, `()`, `String`, `PathBuf`,
/// `OsString` and `Duration`, and for `Vec`, arrays, `Box`, `Option`, `Result` and tuples (of up
/// to 12) of such types. With the feature `serde`, the wrapper `Serde` carries any other type.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel to or from a worker process",
    note = "use numbers, strings, `Vec`, `Option`, `Result` and tuples, or enable the feature \
            `serde` and wrap the type in `forkpool::invoke::Serde`"
)]
pub trait Wire: Codec {}

impl<T: Codec> Wire for T {}

/// The methods behind [`Wire`], which users cannot name.
pub trait Codec: Sized {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError>;

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError>;

    /// Encodes the items of a sequence. Numbers do it in bulk.
    fn encode_all<'a>(items: &'a [Self], encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        items.iter().try_for_each(|item| item.encode(encoder))
    }

    /// Decodes `count` items of a sequence. Numbers do it in bulk.
    fn decode_all(count: usize, decoder: &mut Decoder) -> Result<Vec<Self>, MessageError> {
        let plausible = decoder.remaining() / size_of::<Self>().max(1);
        let mut items = reserve(count.min(plausible))?;
        for _ in 0..count {
            items.push(Self::decode(decoder)?);
        }
        Ok(items)
    }
}

/// Byte strings of this size are sent from where they lie, and received in place.
const LARGE: usize = 4096;

/// An empty vector with room for `count` items, or an error where `Vec` would abort.
pub(super) fn reserve<T>(count: usize) -> Result<Vec<T>, MessageError> {
    let mut items = Vec::new();
    items
        .try_reserve_exact(count)
        .map_err(|_| MessageError::OutOfMemory {
            size: count.saturating_mul(size_of::<T>()),
        })?;
    advise_huge_pages(items.spare_capacity_mut());
    Ok(items)
}

/// A part of a value that travels beside the message, which holds only its number.
#[cfg(feature = "loader")]
pub(crate) type Attachment = std::sync::Arc<dyn std::any::Any + Send + Sync>;

/// A message being put together. It borrows large byte strings, and copies the rest.
#[derive(Debug, Default)]
pub struct Encoder<'a> {
    copied: Vec<u8>,
    /// Each with the position in `copied` before which it belongs.
    borrowed: Vec<(usize, &'a [u8])>,
    borrowed_size: usize,
    /// `None` unless the sender can carry them.
    #[cfg(feature = "loader")]
    pub(crate) attachments: Option<Vec<Attachment>>,
}

impl<'a> Encoder<'a> {
    /// A message that holds `value`.
    pub(crate) fn of(value: &'a impl Wire) -> Result<Self, MessageError> {
        let mut encoder = Self::default();
        encoder.put(value)?;
        Ok(encoder)
    }

    pub(crate) fn put(&mut self, value: &'a impl Wire) -> Result<(), MessageError> {
        value.encode(self)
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
    pub(crate) fn copy(&mut self, bytes: &[u8]) {
        self.copied.extend_from_slice(bytes);
    }

    /// Appends `bytes` as they are, without a copy if they are many.
    pub(crate) fn borrow(&mut self, bytes: &'a [u8]) {
        if bytes.len() < LARGE {
            return self.copy(bytes);
        }
        self.borrowed.push((self.copied.len(), bytes));
        self.borrowed_size += bytes.len();
    }

    pub(crate) fn len(&self) -> usize {
        self.copied.len() + self.borrowed_size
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
        let mut bytes = Vec::with_capacity(self.len());
        self.slices()
            .for_each(|slice| bytes.extend_from_slice(&slice));
        bytes
    }

    /// A copy of the message, to be read in this process.
    pub(crate) fn to_decoder(&self) -> Decoder {
        Decoder::new(self.to_vec())
    }
}

/// A message being taken apart.
#[derive(Debug)]
pub struct Decoder {
    bytes: Vec<u8>,
    position: usize,
    #[cfg(feature = "loader")]
    pub(crate) attachments: Vec<Attachment>,
}

impl Decoder {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            position: 0,
            #[cfg(feature = "loader")]
            attachments: Vec::new(),
        }
    }

    pub(crate) fn get<T: Wire>(&mut self) -> Result<T, MessageError> {
        T::decode(self)
    }

    /// Decodes the last value, and checks that nothing follows it.
    pub(crate) fn finish<T: Wire>(mut self) -> Result<T, MessageError> {
        let value = self.get()?;
        match self.remaining() {
            0 => Ok(value),
            _ => Err(MessageError::malformed("bytes follow the last value")),
        }
    }

    pub(crate) fn remaining(&self) -> usize {
        self.bytes.len() - self.position
    }

    /// The next `count` bytes, as they are.
    pub(crate) fn take(&mut self, count: usize) -> Result<&[u8], MessageError> {
        if count > self.remaining() {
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
        fn copy(bytes: &[u8]) -> Result<Vec<u8>, MessageError> {
            let mut copy = reserve(bytes.len())?;
            copy.extend_from_slice(bytes);
            Ok(copy)
        }
        if count < LARGE || count <= self.bytes.len() / 2 {
            return copy(self.take(count)?);
        }
        self.take(count)?;
        let end = self.position;
        let rest = copy(&self.bytes[end..])?;
        let mut bytes = std::mem::replace(&mut self.bytes, rest);
        self.position = 0;
        bytes.truncate(end);
        bytes.drain(..end - count);
        Ok(bytes)
    }

    /// The length of a sequence, which cannot exceed the bytes that are left.
    pub(crate) fn count(&mut self) -> Result<usize, MessageError> {
        match usize::try_from(self.get::<u64>()?) {
            Ok(count) if count <= self.remaining() => Ok(count),
            _ => Err(MessageError::malformed(
                "a sequence is longer than the message",
            )),
        }
    }
}
