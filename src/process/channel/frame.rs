//! Cutting a byte stream into frames.
//!
//! A frame is a header of 16 bytes and a payload. The header holds, in the machine's byte order:
//!
//! | Bytes | Field |
//! |---|---|
//! | 0..8 | the payload's length |
//! | 8 | the [`MessageKind`] |
//! | 9 | the number of descriptors, which arrive with the header |
//! | 10..16 | a check of the first ten bytes, so that stray output is not taken for a header |

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use crate::process::error::MessageError;
use crate::process::wire::{reserve, Decoder, Encoder};
use crate::sys::process::socket::MAX_DESCRIPTORS;

pub(crate) const HEADER_SIZE: usize = 16;

/// How far a payload may exceed the message limit: room for what the library wraps around a
/// user's value, and for its own reports, whose texts it cuts to fit.
pub(crate) const ENVELOPE: usize = 128 << 10;

/// Small frames are read through a buffer of this size, many at a time.
const BUFFER_SIZE: usize = 16 << 10;
/// How much is kept of a payload that there is no memory for.
const KEPT_SIZE: usize = 256;
/// No process holds a value this large, so such a payload is not waited for.
const MAX_SKIPPED: u64 = 1 << 46;
/// The most to read or write at once, so that the parent soon sees its deadline again.
pub(crate) const MAX_TRANSFER: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum MessageKind {
    /// First in each direction: the sender's build, and from the parent the worker's settings.
    Hello = 1,
    /// To the worker: run a declared function.
    Call,
    /// In either direction: whatever the function and its caller tell each other.
    Message,
    /// To the worker, a log level; from it, a log record.
    Log,
    /// From the worker: the panic that it is about to print, or `None` once it has printed it.
    Panic,
    /// To the worker: its new share of the cores.
    ThreadShare,
    /// With descriptors, a worker's spool. Otherwise it concerns only the spool's reader.
    Spool,
    /// From the worker: a message that does not wait for its output to be passed on.
    Urgent,
}

impl MessageKind {
    const ALL: [Self; 8] = [
        Self::Hello,
        Self::Call,
        Self::Message,
        Self::Log,
        Self::Panic,
        Self::ThreadShare,
        Self::Spool,
        Self::Urgent,
    ];
}

/// A payload, and the descriptors that came with it.
#[derive(Debug)]
pub struct Message {
    pub(crate) body: Decoder,
    #[cfg_attr(not(feature = "loader"), allow(dead_code))]
    pub(crate) descriptors: Vec<OwnedFd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameHeader {
    pub(crate) kind: MessageKind,
    pub(crate) length: u64,
    pub(crate) descriptors: u8,
}

impl FrameHeader {
    /// A whole frame, which only wakes the reader of a spool.
    pub(crate) const WAKE: Self = Self {
        kind: MessageKind::Spool,
        length: 0,
        descriptors: 0,
    };

    /// The header for `body`, unless the receiver would refuse it.
    pub(crate) fn new(
        kind: MessageKind,
        body: &Encoder<'_>,
        descriptors: usize,
        limit: usize,
    ) -> Result<Self, MessageError> {
        if descriptors > MAX_DESCRIPTORS {
            return Err(MessageError::DescriptorsLost);
        }
        let header = Self {
            kind,
            length: body.len() as u64,
            descriptors: descriptors as u8,
        };
        header.checked_length(limit)?;
        Ok(header)
    }

    fn checked_length(self, limit: usize) -> Result<usize, MessageError> {
        match usize::try_from(self.length) {
            Ok(length) if length <= limit.saturating_add(ENVELOPE) => Ok(length),
            _ => Err(MessageError::TooLarge {
                size: self.length,
                limit,
            }),
        }
    }

    pub(crate) fn to_bytes(self) -> [u8; HEADER_SIZE] {
        let mut bytes = [0; HEADER_SIZE];
        bytes[..8].copy_from_slice(&self.length.to_ne_bytes());
        bytes[8] = self.kind as u8;
        bytes[9] = self.descriptors;
        let check = hash(0, &bytes[..10]);
        bytes[10..].copy_from_slice(&check.to_be_bytes()[..6]);
        bytes
    }

    fn parse(bytes: &[u8; HEADER_SIZE]) -> Result<Self, MessageError> {
        let length = u64::from_ne_bytes(*bytes.first_chunk().expect("a header is longer"));
        (MessageKind::ALL
            .into_iter()
            .find(|&kind| kind as u8 == bytes[8]))
        .map(|kind| Self {
            kind,
            length,
            descriptors: bytes[9],
        })
        .filter(|header| header.to_bytes() == *bytes)
        .ok_or_else(|| MessageError::malformed("the channel holds something other than a header"))
    }
}

/// Folds `bytes` into `state`. It is quick, the same in every build, and guards against accidents
/// only.
pub(crate) fn hash(state: u64, bytes: &[u8]) -> u64 {
    bytes
        .chunks(8)
        .fold(state ^ bytes.len() as u64, |state, chunk| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            let mixed = (state ^ u64::from_le_bytes(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            mixed ^ (mixed >> 29)
        })
}

/// Collects what arrives, and hands out whole frames.
#[derive(Debug)]
pub(crate) struct FrameReader {
    limit: usize,
    buffer: Vec<u8>,
    /// How much of `buffer` has been handed out.
    consumed: usize,
    descriptors: VecDeque<OwnedFd>,
    partial: Option<PartialFrame>,
    /// Whether a frame that lost its last descriptors, to the limit of open files, is still handed out.
    pub(crate) tolerates_loss: bool,
}

/// A frame whose payload is still arriving, straight into its own allocation.
#[derive(Debug)]
struct PartialFrame {
    header: FrameHeader,
    payload: Vec<u8>,
    missing: usize,
    /// Whether there was no memory for the payload. Then only its start is kept, which says what
    /// it answers, so that one call fails and the stream goes on.
    is_truncated: bool,
}

impl FrameReader {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            limit,
            buffer: Vec::with_capacity(BUFFER_SIZE),
            consumed: 0,
            descriptors: VecDeque::new(),
            partial: None,
            tolerates_loss: false,
        }
    }

    /// How many descriptors have arrived for frames that are yet to be handed out.
    pub(crate) fn descriptor_count(&self) -> usize {
        self.descriptors.len()
    }

    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// Has `receive` append to a buffer at most the given number of bytes, for which there is room.
    ///
    /// Call it only when [`Self::next`] has nothing more.
    pub(crate) fn fill(
        &mut self,
        receive: impl FnOnce(&mut Vec<u8>, usize, &mut VecDeque<OwnedFd>) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if let Some(frame) = &mut self.partial {
            if frame.is_truncated {
                frame.payload.truncate(KEPT_SIZE);
            }
            let room = frame.payload.capacity() - frame.payload.len();
            let most = frame.missing.min(room).min(MAX_TRANSFER);
            let count = receive(&mut frame.payload, most, &mut self.descriptors)?;
            frame.missing -= count;
            return Ok(count);
        }
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        // Reading past a header that was cut short could bring the next frame's descriptors, which
        // would be taken for any that this frame has lost.
        let is_cut = self.tolerates_loss && (1..HEADER_SIZE).contains(&self.buffer.len());
        let room = if is_cut { HEADER_SIZE } else { BUFFER_SIZE } - self.buffer.len();
        receive(&mut self.buffer, room, &mut self.descriptors)
    }

    /// The next frame, if all of it is here. After an error the stream is of no more use.
    pub(crate) fn next(&mut self) -> Result<Option<(MessageKind, Message)>, MessageError> {
        let frame = match self.partial.take() {
            Some(partial) => partial,
            None => {
                let Some((header, rest)) = self.buffer[self.consumed..].split_first_chunk() else {
                    return Ok(None);
                };
                let header = FrameHeader::parse(header)?;
                let length = header.checked_length(self.limit)?;
                let whole = reserve(length);
                let is_truncated = whole.is_err();
                let mut payload = match whole {
                    Err(_) if header.length < MAX_SKIPPED => reserve(BUFFER_SIZE)?,
                    whole => whole?,
                };
                payload.extend_from_slice(&rest[..length.min(rest.len())]);
                self.consumed += HEADER_SIZE + payload.len();
                PartialFrame {
                    header,
                    missing: length - payload.len(),
                    payload,
                    is_truncated,
                }
            }
        };
        if frame.missing > 0 {
            self.partial = Some(frame);
            return Ok(None);
        }
        let PartialFrame {
            header,
            mut payload,
            ..
        } = frame;
        let body = if frame.is_truncated {
            payload.truncate(KEPT_SIZE);
            Decoder::truncated(payload, header.length as usize)
        } else {
            Decoder::new(payload)
        };
        let count = usize::from(header.descriptors).min(self.descriptors.len());
        if count < header.descriptors.into() && !self.tolerates_loss {
            return Err(MessageError::DescriptorsLost);
        }
        let descriptors = self.descriptors.drain(..count).collect();
        Ok(Some((header.kind, Message { body, descriptors })))
    }
}
