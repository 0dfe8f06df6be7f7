//! What the two sides tell each other about segments.

use crate::process::{struct_codecs, Codec, Decoder, Encoder, MessageError};

/// How a loader's large [`Array`](super::Array)s reach the consumer.
///
/// An array of 32 KiB or more lies in a *segment* of its own: a memfd whose pages are all allocated and
/// whose size is sealed, so no access raises `SIGBUS`. The consumer checks each segment's seals and each
/// array's length, so a corrupt worker cannot make it read outside one.
///
/// A segment is reused only when every `Array` over it is gone, in both processes, and is given up once
/// 32 batches have had no use for it. One that was held across a `fork()` is never reused. `_Fork` and a
/// raw `clone` run no fork handlers, so their children must not read arrays.
///
/// # What goes through the socket
///
/// Small arrays do, with the rest of a batch, and so do arrays made before a worker's first batch. So does
/// a large array in the cases below, with one warning for the life of the loader.
/// [`Array::is_shared`](super::Array::is_shared) tells which way an array came.
///
/// | Case | Detail |
/// |---|---|
/// | Shared memory is off | |
/// | The system refuses | No `memfd_create`, no memory, `RLIMIT_FSIZE`, too many descriptors in flight (as with a `prefetch` of hundreds). |
/// | The consumer cannot map it | It is at its limit of open files, mappings or addresses. The worker then sends the bytes. |
/// | The budget is spent | Each worker has an equal part. What the consumer keeps counts, also from earlier epochs. |
/// | The consumer holds 16,384 segments | That is a quarter of the mappings that Linux allows by default. |
/// | The worker forked while it filled the array | Its child could still write there. |
/// | A batch needs more than 64 new segments | Arrays that are never sent count too. With `Reused` this passes, as each batch adds 64, and brings no warning. |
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

struct_codecs! {
    SegmentUpdate { retired, new, exported, fallback_reason }
}
