//! What the parent and a worker tell each other.
//!
//! The parent sends a [`FetchConfig`] with the dataset's argument, and the worker says that it has
//! [`STARTED`]. Then it answers each [`BatchRequest`] in turn, until it is sent `None`.

use super::info::WorkerInfo;
use super::memory::SegmentReleases;
use super::seeds::Seeds;
use crate::process::{Codec, Decoder, Encoder, MessageError, Panic};

// The first byte of each message from a worker, and what follows it.
/// A [`StartReport`].
pub(super) const STARTED: &u8 = &0;
/// The segments of the next answer.
pub(super) const SEGMENTS: &u8 = &1;
/// A batch.
pub(super) const BATCH: &u8 = &2;
/// A [`BatchError`].
pub(super) const ERROR: &u8 = &3;
/// Nothing: the stream is drained, or the dataset has been dropped.
pub(super) const END: &u8 = &4;

/// The dataset's length, which a stream lacks, and whether the start hooks passed.
pub(super) type StartReport = (Result<Option<usize>, BatchError>, bool);

/// An epoch, a task in it, and the segments that the parent has released.
pub(super) type BatchRequest = (u64, BatchTask, SegmentReleases);

/// A batch, or `None` from a drained stream.
pub(super) type BatchReply<B> = Result<Option<B>, BatchError>;

/// What a worker is told at its start.
#[derive(Clone, Copy, Debug)]
pub(super) struct FetchConfig {
    pub(super) info: WorkerInfo,
    pub(super) batch_size: usize,
    pub(super) drop_last: bool,
}

/// The indices of the batches that are yet to be asked for, with their numbers.
pub(super) type BatchPlan = Box<dyn Iterator<Item = (usize, Vec<usize>)> + Send>;

/// One batch to make.
#[derive(Clone, Debug)]
pub(super) enum BatchTask {
    Fetch(Vec<usize>),
    /// The first of an epoch opens the stream.
    Pull {
        is_first: bool,
    },
}

impl BatchTask {
    /// The plan's next batch and its number. With no plan, a pull from the stream.
    pub(super) fn next(
        plan: &mut Option<BatchPlan>,
        is_first: bool,
    ) -> Option<(Option<usize>, Self)> {
        match plan {
            Some(plan) => {
                (plan.next()).map(|(number, indices)| (Some(number), Self::Fetch(indices)))
            }
            None => Some((None, Self::Pull { is_first })),
        }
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
        encoder.put(&self.info.seeds.base)?;
        encoder.put(&self.info.seeds.epoch)?;
        encoder.put(&self.batch_size)?;
        encoder.put(&self.drop_last)
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        let (id, count, base, epoch, batch_size, drop_last) = decoder.get()?;
        let seeds = Seeds { base, epoch };
        Ok(Self {
            info: WorkerInfo { id, count, seeds },
            batch_size,
            drop_last,
        })
    }
}

impl Codec for BatchTask {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        match self {
            Self::Fetch(indices) => encoder.put(&true).and(encoder.put(indices)),
            Self::Pull { is_first } => encoder.put(&false).and(encoder.put(is_first)),
        }
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        match decoder.get()? {
            true => decoder.get().map(Self::Fetch),
            false => decoder.get().map(|is_first| Self::Pull { is_first }),
        }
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
            _ => Err(MessageError::malformed("a fault has no kind")),
        }
    }
}
