//! Which samples make up each batch of an epoch.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;

use super::error::LoadError;
use super::position::Position;
use super::protocol::{BatchRequest, DatasetShape, PlannedBatch};
use super::resume::{recount, refusal};
use super::seeds::{digest, Seeds};
use super::settings::LoaderSettings;

/// The indices of an epoch's batches, in order.
type IndexBatches = Box<dyn Iterator<Item = Vec<usize>> + Send>;
/// The user's batch sampler: from the dataset's length and the epoch.
pub(super) type Sampler = Box<dyn FnMut(usize, u64) -> IndexBatches + Send>;
type PlannedBatches = Box<dyn Iterator<Item = PlannedBatch> + Send>;

/// What is yet to be requested of one epoch.
#[derive(Default)]
pub(super) struct EpochPlan {
    /// Where it begins, counted in this loader's batches.
    pub(super) start: Position,
    /// `None` for a stream.
    batches: Option<PlannedBatches>,
}

impl EpochPlan {
    /// Plans the epoch of `position`, from there on.
    pub(super) fn new(
        position: Position,
        settings: &LoaderSettings,
        shape: DatasetShape,
        sampler: Option<&mut Sampler>,
    ) -> Result<Self, LoadError> {
        let mut start = recount(position, settings, shape)?;
        let batches = match (shape.len, sampler) {
            (None, _) => None,
            (Some(len), None) => Some(cut(settings, len, start, position.basis.is_none())?),
            (Some(len), Some(sample)) => {
                let (batches, digest) = sampled(settings, sample(len, start.epoch), start.batch);
                if position.basis.is_some() && digest != position.offset() {
                    let cause = "the `batch_sampler` gives other batches than it did up to there";
                    return Err(refusal(position, cause));
                }
                if let Some(basis) = &mut start.basis {
                    basis.offset = digest;
                }
                Some(batches)
            }
        };
        Ok(Self { start, batches })
    }

    /// How many turns the workers' rotation has had before the start.
    pub(super) fn first_turn(&self) -> usize {
        match self.batches {
            Some(_) => self.start.batch,
            None => self.start.offset() as usize,
        }
    }

    /// The next request, for worker `id` of `workers`. A stream always has one.
    pub(super) fn request(
        &mut self,
        id: usize,
        workers: usize,
        is_first: bool,
    ) -> Option<BatchRequest> {
        let batch = match &mut self.batches {
            Some(batches) => Some(batches.next()?),
            None => None,
        };
        Some(BatchRequest {
            epoch: self.start.epoch,
            is_first,
            batches_done: self.first_turn().saturating_sub(id).div_ceil(workers),
            batch,
            probe: None,
        })
    }
}

/// This rank's part of the user's batches from number `first`, and the digest of those before.
fn sampled(
    settings: &LoaderSettings,
    batches: IndexBatches,
    first: usize,
) -> (PlannedBatches, u64) {
    // Relaxed: it lies between two stages of one iterator, which one thread runs at a time.
    let so_far = Arc::new(AtomicU64::new(0));
    let noted = so_far.clone();
    let batches = batches.inspect(move |indices| {
        let indices = indices.iter().map(|&index| index as u64);
        noted.store(digest(noted.load(Relaxed), indices), Relaxed);
    });
    let mut own = settings.shard.deal(batches, settings.remainder).enumerate();
    own.by_ref().take(first).for_each(drop);
    let before = so_far.load(Relaxed);
    let rest = own.map(move |(number, indices)| PlannedBatch {
        number,
        indices,
        digest: Some(so_far.load(Relaxed)),
    });
    (Box::new(rest), before)
}

/// This rank's batches of `len` samples, from `start`. Only a bare position can be past their end
/// by mistake.
fn cut(
    settings: &LoaderSettings,
    len: usize,
    start: Position,
    is_bare: bool,
) -> Result<PlannedBatches, LoadError> {
    let (first, shift) = (start.batch, start.offset() as usize);
    let (size, count) = (settings.batch_size(), settings.batch_count(len - shift));
    if is_bare && first > count {
        let reason = format!("an epoch of {count} batches cannot resume at batch {first}");
        return Err(LoadError::setting(reason));
    }
    let seeds = settings.seeds(start.epoch);
    let order = settings.shuffle.then(|| shuffled(len, seeds)).transpose()?;
    let shard = settings.shard;
    let own_len = shard.len(len - shift, settings.remainder);
    Ok(Box::new((first..count).map(move |number| {
        let start = number * size;
        let own = start..start + size.min(own_len - start);
        let places = own.map(|own| shard.place(own, shift, len));
        let indices = match &order {
            Some(order) => places.map(|place| order[place]).collect(),
            None => places.collect(),
        };
        PlannedBatch {
            number,
            indices,
            digest: None,
        }
    })))
}

fn shuffled(len: usize, seeds: Seeds) -> Result<Vec<usize>, LoadError> {
    let mut order = Vec::new();
    (order.try_reserve_exact(len))
        .map_err(|_| LoadError::setting(format!("there is no memory to shuffle {len} samples")))?;
    order.extend(0..len);
    seeds.shuffle(&mut order);
    Ok(order)
}
