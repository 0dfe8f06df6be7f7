//! What the parent and a worker tell each other.
//!
//! The parent sends a [`FetchConfig`] with the dataset's argument, and the worker says that it has
//! [`STARTED`]. Then the worker obeys each command in turn, until [`STOP`].

use super::info::WorkerInfo;
use super::order::{BatchPlan, PlannedBatch};
use super::seeds::Seeds;
use super::shard::Shard;
use crate::process::{Codec, Decoder, Encoder, MessageError, Panic};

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

/// The dataset's length, which a stream lacks, and whether the start hooks passed.
pub(super) type StartReport = (Result<Option<usize>, BatchError>, bool);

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

/// One batch to make.
#[derive(Debug)]
pub(super) struct BatchRequest {
    pub(super) epoch: u64,
    /// Whether it is this worker's first of the epoch, which opens a stream.
    pub(super) is_first: bool,
    /// `None` asks for a stream's next batch.
    pub(super) batch: Option<PlannedBatch>,
}

impl BatchRequest {
    /// The request for the plan's next batch, if it has one. A stream has no plan.
    pub(super) fn next(plan: &mut Option<BatchPlan>, epoch: u64, is_first: bool) -> Option<Self> {
        let batch = match plan {
            Some(plan) => Some(plan.next()?),
            None => None,
        };
        Some(Self {
            epoch,
            is_first,
            batch,
        })
    }

    /// The batch's number in its epoch, which is not known for a stream.
    pub(super) fn number(&self) -> Option<usize> {
        self.batch.as_ref().map(|&(number, _)| number)
    }
}

/// Why one batch was not made or sent. The worker goes on.
#[derive(Clone, Debug)]
pub(super) enum BatchError {
    Failed(String),
    Panicked(Panic),
    Undelivered(MessageError),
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

impl Codec for BatchRequest {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        encoder.put(&self.epoch)?;
        encoder.put(&self.is_first)?;
        encoder.put(&self.batch)
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        let (epoch, is_first, batch) = decoder.get()?;
        Ok(Self {
            epoch,
            is_first,
            batch,
        })
    }
}

impl Codec for BatchError {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        match self {
            Self::Failed(message) => encoder.put(&0_u8).and(encoder.put(message)),
            Self::Panicked(panic) => encoder.put(&1_u8).and(encoder.put(panic)),
            Self::Undelivered(error) => encoder.put(&2_u8).and(encoder.put(error)),
        }
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        match decoder.get::<u8>()? {
            0 => decoder.get().map(Self::Failed),
            1 => decoder.get().map(Self::Panicked),
            2 => decoder.get().map(Self::Undelivered),
            _ => Err(MessageError::malformed("an error has no kind")),
        }
    }
}
