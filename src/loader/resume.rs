//! Turning a position that any loader counted into one of this loader, or refusing it.

use std::fmt::Display;

use super::error::LoadError;
use super::position::{Basis, BatchSource, Position};
use super::protocol::DatasetShape;
use super::settings::LoaderSettings;

/// The same place as `position`, counted in the batches of a loader with these settings.
pub(super) fn recount(
    position: Position,
    settings: &LoaderSettings,
    shape: DatasetShape,
) -> Result<Position, LoadError> {
    let (mut batch, mut new) = (position.batch, basis_of(settings, shape));
    let is_at_start = batch == 0 && position.offset() == 0;
    match position.basis.filter(|_| !is_at_start) {
        Some(old) => {
            compare(&old, &new, settings.shard.rank).map_err(|cause| refusal(position, cause))?;
            (new.rank, new.offset) = (new.rank.or(old.rank), old.offset);
            if matches!(new.source, BatchSource::Indexed | BatchSource::Shuffled) {
                (batch, new.offset) = deal_anew(batch, &old, settings);
            }
        }
        // A lone worker has had every turn.
        None if new.source == BatchSource::SeekableStream && new.workers == 1 => {
            new.offset = batch as u64
        }
        None => {}
    }
    Ok(Position {
        batch,
        basis: Some(new),
        ..position
    })
}

/// The error for a position from which this loader might lose samples.
pub(super) fn refusal(position: Position, cause: impl Display) -> LoadError {
    let Position { epoch, batch, .. } = position;
    LoadError::setting(format!(
        "resuming at batch {batch} of epoch {epoch} could lose samples, because {cause}; \
         `Position::new({epoch}, 0)` starts that epoch over"
    ))
}

fn basis_of(settings: &LoaderSettings, shape: DatasetShape) -> Basis {
    let source = match shape.len {
        None if shape.can_seek => BatchSource::SeekableStream,
        None => BatchSource::Stream,
        Some(_) if settings.has_sampler => BatchSource::Sampler,
        Some(_) if settings.shuffle => BatchSource::Shuffled,
        Some(_) => BatchSource::Indexed,
    };
    let may_drift = settings.shard.world > 1 && !settings.keeps_order();
    Basis {
        source,
        len: shape.len.unwrap_or(0),
        seed: settings.seed,
        world: settings.shard.world,
        workers: settings.workers.max(1),
        batch_size: settings.batch_size(),
        drop_last: settings.drop_last,
        skips_bad_samples: settings.skips_bad_samples,
        in_order: settings.keeps_order(),
        rank: may_drift.then_some(settings.shard.rank),
        offset: 0,
    }
}

/// Gives the first difference that keeps rank `rank` of `new` from going on where `old` stopped.
fn compare(old: &Basis, new: &Basis, rank: usize) -> Result<(), String> {
    let world = || same("the number of ranks", old.world, new.world);
    same("the source", old.source.name(), new.source.name())?;
    same("the dataset's length", old.len, new.len)?;
    match new.source {
        BatchSource::Indexed => {}
        BatchSource::Shuffled => same("`seed`", old.seed, new.seed)?,
        BatchSource::Sampler => world().map_err(|cause| cause + ", with a `batch_sampler`")?,
        BatchSource::Stream | BatchSource::SeekableStream => {
            if !(old.in_order && new.in_order) {
                return Err("a stream's batches have no fixed order with `in_order(false)`".into());
            }
            compare_streams(old, new).map_err(|cause| cause + ", in a stream")?;
        }
    }
    let Some(own) = old.rank else {
        return Ok(());
    };
    let drift = ", and the ranks may have drifted apart, so each needs its own position";
    world()
        .and(same("the rank", own, rank))
        .map_err(|cause| cause + drift)
}

/// Each of these settings can change which samples a stream's batches have.
fn compare_streams(old: &Basis, new: &Basis) -> Result<(), String> {
    same("the number of ranks", old.world, new.world)?;
    same("the number of `workers`", old.workers, new.workers)?;
    same("`batch_size`", old.batch_size, new.batch_size)?;
    same("`drop_last`", old.drop_last, new.drop_last)?;
    same(
        "`skip_bad_samples`",
        old.skips_bad_samples,
        new.skips_bad_samples,
    )?;
    same("`seed`", old.seed, new.seed)
}

fn same<T: PartialEq + Display>(what: &str, old: T, new: T) -> Result<(), String> {
    if old == new {
        return Ok(());
    }
    Err(format!("{what} was {old} and is now {new}"))
}

/// The batch number and the offset under `settings` that leave the same samples to come as `batch`
/// did under `old`.
///
/// The ranks take the order a row at a time, so the batches before any number are a prefix of it.
fn deal_anew(batch: usize, old: &Basis, settings: &LoaderSettings) -> (usize, u64) {
    let row = |size: usize, world: usize| size as u128 * world as u128;
    let done = (row(old.batch_size, old.world).saturating_mul(batch as u128))
        .saturating_add(old.offset.into());
    if done >= old.len as u128 {
        // Nothing is left for any rank, not even a batch that this one would not have had.
        let most = old.len.div_ceil(settings.shard.world);
        return (most.div_ceil(settings.batch_size()), 0);
    }
    let row = row(settings.batch_size(), settings.shard.world);
    ((done / row) as usize, (done % row) as u64)
}
