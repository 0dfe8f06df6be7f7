//! Which samples make up each batch of an epoch.

use super::error::LoadError;
use super::seeds::Seeds;
use super::settings::LoaderSettings;

/// The indices of an epoch's batches, in order.
pub(super) type IndexBatches = Box<dyn Iterator<Item = Vec<usize>> + Send>;
/// The user's batch sampler: from the dataset's length and the epoch.
pub(super) type Sampler = Box<dyn FnMut(usize, u64) -> IndexBatches + Send>;
/// A batch's number in its epoch, and its indices.
pub(super) type PlannedBatch = (usize, Vec<usize>);
/// The batches of an epoch that are yet to be requested.
pub(super) type BatchPlan = Box<dyn Iterator<Item = PlannedBatch> + Send>;

/// This rank's part of the user's batches, from number `first`.
pub(super) fn sampled(settings: &LoaderSettings, batches: IndexBatches, first: usize) -> BatchPlan {
    let own = settings.shard.deal(batches, settings.remainder);
    Box::new(own.enumerate().skip(first))
}

/// This rank's batches of `len` samples, from number `first`.
pub(super) fn plan(
    settings: &LoaderSettings,
    len: usize,
    seeds: Seeds,
    first: usize,
) -> Result<BatchPlan, LoadError> {
    let (size, count) = (settings.batch_size(), settings.batch_count(len));
    if first > count {
        let reason = format!("an epoch of {count} batches cannot resume at batch {first}");
        return Err(LoadError::setting(reason));
    }
    let order = settings.shuffle.then(|| shuffled(len, seeds)).transpose()?;
    let (shard, own_len) = (settings.shard, settings.shard.len(len, settings.remainder));
    Ok(Box::new((first..count).map(move |number| {
        let start = number * size;
        let places = (start..start + size.min(own_len - start)).map(|own| shard.place(own, len));
        let indices = match &order {
            Some(order) => places.map(|place| order[place]).collect(),
            None => places.collect(),
        };
        (number, indices)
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
