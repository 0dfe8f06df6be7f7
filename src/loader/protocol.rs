//! What the parent and a worker tell each other.
//!
//! The parent sends a [`FetchConfig`] with the dataset's argument, and the worker says that it has
//! [`STARTED`]. Then the worker obeys each command in turn, until [`STOP`].

use super::failure::BatchError;
use super::info::WorkerInfo;
use super::seeds::Seeds;
use super::shard::Shard;
use crate::process::{struct_codecs, Codec, Decoder, Encoder, MessageError};

// The first byte of each command from the parent, and what follows it.
/// A [`BatchRequest`] and the released segments. The reply is [`BATCH`], [`ERROR`] or [`END`].
pub(super) const LOAD: &u8 = &0;
/// The segments that the parent could not map. The reply is [`COPIES`].
pub(super) const COPY: &u8 = &1;
/// Nothing. The worker drops its dataset, and replies with [`END`].
pub(super) const STOP: &u8 = &2;

// The first byte of each message from a worker, and what follows it.
/// A [`StartReport`].
pub(super) const STARTED: &u8 = &0;
/// The segments of the next reply.
pub(super) const SEGMENTS: &u8 = &1;
/// A batch.
pub(super) const BATCH: &u8 = &2;
/// A [`BatchError`].
pub(super) const ERROR: &u8 = &3;
/// Nothing: the stream is drained, or the dataset has been dropped.
pub(super) const END: &u8 = &4;
/// The samples that were left out of the next reply.
pub(super) const SKIPPED: &u8 = &5;
/// Nothing: the worker begins its first batch of an epoch. If it died before, it was idle.
pub(super) const BEGUN: &u8 = &6;
/// Nothing: the worker has dropped the batch that it sent, or what [`DROPPING`] announced.
/// See [`FetchConfig::reports_drops`].
pub(super) const DROPPED: &u8 = &7;
/// The bytes of each segment that [`COPY`] named.
pub(super) const COPIES: &u8 = &8;
/// Nothing: the worker drops a stream's iterator, or a batch that it could not send.
pub(super) const DROPPING: &u8 = &9;
/// The place of the sample that a [`Probe`] makes next, or the batch's length after the last.
pub(super) const PROBING: &u8 = &10;

/// What the parent has to know of a dataset to plan its epochs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DatasetShape {
    /// `None` for a stream.
    pub(super) len: Option<usize>,
    pub(super) can_seek: bool,
}

/// The dataset that was built, and whether the start hooks passed.
pub(super) type StartReport = (Result<DatasetShape, BatchError>, bool);

/// A batch, or `None` from a drained stream.
pub(super) type BatchReply<B> = Result<Option<B>, BatchError>;

/// What a worker is told at its start.
#[derive(Clone, Copy, Debug)]
pub(super) struct FetchConfig {
    pub(super) info: WorkerInfo,
    pub(super) batch_size: usize,
    pub(super) drop_last: bool,
    pub(super) skips_bad_samples: bool,
    /// Whether [`DROPPING`] and [`DROPPED`] are sent, so that a timeout can leave drops out.
    pub(super) reports_drops: bool,
}

/// A batch of an indexed dataset.
#[derive(Debug)]
pub(super) struct PlannedBatch {
    /// Its number in its epoch.
    pub(super) number: usize,
    pub(super) indices: Vec<usize>,
    /// With a batch sampler, the digest of every rank's batches up to this number.
    pub(super) digest: Option<u64>,
}

/// One batch to make.
#[derive(Debug, Default)]
pub(super) struct BatchRequest {
    pub(super) epoch: u64,
    /// Whether it is this worker's first of the epoch, which opens a stream.
    pub(super) is_first: bool,
    /// How many of this worker's batches a stream that is opened leaves out.
    pub(super) batches_done: usize,
    /// `None` asks for a stream's next batch.
    pub(super) batch: Option<PlannedBatch>,
    pub(super) probe: Option<Probe>,
}

impl BatchRequest {
    /// The batch's number in its epoch, which is not known for a stream.
    pub(super) fn number(&self) -> Option<usize> {
        self.batch.as_ref().map(|batch| batch.number)
    }

    /// The indices of its samples. A stream's batch has none.
    pub(super) fn indices(&self) -> &[usize] {
        self.batch.as_ref().map_or(&[], |batch| &batch.indices)
    }
}

/// How far the search has come for the samples of a batch that crash or hang a worker. The worker
/// makes each of the rest alone, and then the batch from those that are not fatal.
#[derive(Debug, Default)]
pub(super) struct Probe {
    /// The place in the batch of the first sample that is yet to be judged.
    pub(super) next: usize,
    /// The place of each sample that is left out, in rising order, and what it did.
    pub(super) fatal: Vec<(usize, String)>,
}

impl Codec for FetchConfig {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        encoder.put(&self.info.id)?;
        encoder.put(&self.info.count)?;
        encoder.put(&self.info.shard.rank)?;
        encoder.put(&self.info.shard.world)?;
        encoder.put(&self.info.seeds.base)?;
        encoder.put(&self.info.seeds.epoch)?;
        encoder.put(&self.batch_size)?;
        encoder.put(&self.drop_last)?;
        encoder.put(&self.skips_bad_samples)?;
        encoder.put(&self.reports_drops)
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        let (id, count, rank, world, base, epoch) = decoder.get()?;
        let (batch_size, drop_last, skips_bad_samples, reports_drops) = decoder.get()?;
        Ok(Self {
            info: WorkerInfo {
                id,
                count,
                shard: Shard { rank, world },
                seeds: Seeds { base, epoch },
            },
            batch_size,
            drop_last,
            skips_bad_samples,
            reports_drops,
        })
    }
}

struct_codecs! {
    DatasetShape { len, can_seek }
    PlannedBatch { number, indices, digest }
    BatchRequest { epoch, is_first, batches_done, batch, probe }
    Probe { next, fatal }
}
