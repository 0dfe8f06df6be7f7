//! What the two sides tell each other about segments.

use crate::process::{Codec, Decoder, Encoder, MessageError};

/// How a loader's large [`Array`](super::Array)s reach the consumer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SharedMemory {
    /// In shared memory, which the worker uses again once the consumer has dropped the array.
    #[default]
    Reused,
    /// In shared memory that the kernel seals against writes, for decoders that may write through a
    /// stray pointer. Each array then needs new pages, which is about ten times slower.
    Sealed,
    /// Copied through the socket.
    Off,
}

/// A segment's name within its worker. None is used twice.
pub(in crate::loader) type SegmentId = u64;

/// How much a worker may hold.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Quota {
    pub(super) mode: SharedMemory,
    pub(super) bytes: u64,
    pub(super) segments: usize,
}

/// From the parent, with each request.
#[derive(Debug)]
pub(in crate::loader) struct SegmentReleases {
    pub(super) quota: Quota,
    /// The segments that the consumer has dropped, and whether each may be written again.
    pub(super) released: Vec<(SegmentId, bool)>,
}

/// From a worker, before a batch.
#[derive(Debug, Default)]
pub(in crate::loader) struct SegmentUpdate {
    /// The segments that the worker has given up.
    pub(super) retired: Vec<SegmentId>,
    /// The segments whose descriptors come along.
    pub(super) new: Vec<SegmentId>,
    /// The segment of each of the batch's attachments, and whether the consumer may write to it.
    pub(super) exported: Vec<(SegmentId, bool)>,
    /// Why a large array is not in shared memory.
    pub(super) fallback_reason: Option<String>,
}

impl Codec for SegmentReleases {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        encoder.copy(&[self.quota.mode as u8]);
        encoder.put(&self.quota.bytes)?;
        encoder.put(&self.quota.segments)?;
        encoder.put(&self.released)
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        let (mode, bytes, segments, released): (u8, _, _, _) = decoder.get()?;
        let mode = [
            SharedMemory::Reused,
            SharedMemory::Sealed,
            SharedMemory::Off,
        ]
        .into_iter()
        .find(|&each| each as u8 == mode)
        .ok_or_else(|| MessageError::malformed("shared memory has no such mode"))?;
        let quota = Quota {
            mode,
            bytes,
            segments,
        };
        Ok(Self { quota, released })
    }
}

impl Codec for SegmentUpdate {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        encoder.put(&self.retired)?;
        encoder.put(&self.new)?;
        encoder.put(&self.exported)?;
        encoder.put(&self.fallback_reason)
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        let (retired, new, exported, fallback_reason) = decoder.get()?;
        Ok(Self {
            retired,
            new,
            exported,
            fallback_reason,
        })
    }
}
