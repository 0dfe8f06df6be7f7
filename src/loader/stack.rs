//! Joining a batch's rows into one array.

use std::collections::BTreeMap;

use bytemuck::Pod;

use super::failure::{DatasetError, DatasetResult};
use super::key::Key;
use super::memory::{Array, ArrayMut};
use super::skip::SkipList;

/// Rows of one width, with their keys and labels.
struct RowStack<T, L> {
    values: ArrayMut<T>,
    width: usize,
    keys: Vec<Key>,
    labels: Vec<L>,
}

impl<T: Pod, L> RowStack<T, L> {
    fn new(width: usize, most_rows: usize) -> Self {
        Self {
            values: ArrayMut::for_overwrite(width.saturating_mul(most_rows)),
            width,
            keys: Vec::with_capacity(most_rows),
            labels: Vec::with_capacity(most_rows),
        }
    }

    fn push(&mut self, key: Key, row: &[T], label: L) {
        let start = self.keys.len() * self.width;
        copy_row(row, &mut self.values[start..][..self.width]);
        self.keys.push(key);
        self.labels.push(label);
    }
}

/// Makes the batch of [`Dataset::stacked`](super::Dataset::stacked).
///
/// Where bad samples are skipped, the rows of the commonest width are kept, or on a tie those of
/// the first row's.
pub(super) fn stack<T: Pod, L, R: AsRef<[T]>>(
    keys: &[Key],
    skips: &mut SkipList,
    get: &mut impl FnMut(Key) -> DatasetResult<(R, L)>,
) -> DatasetResult<(Array<T>, Vec<L>)> {
    let mut stack = None;
    let mut others = BTreeMap::<usize, Vec<(Key, R, L)>>::new();
    for &key in keys {
        let Some((row, label)) = skips.sample(key, || get(key))? else {
            continue;
        };
        let found = row.as_ref().len();
        let stack = stack.get_or_insert_with(|| RowStack::new(found, keys.len()));
        if found == stack.width {
            stack.push(key, row.as_ref(), label);
        } else if skips.is_enabled {
            others.entry(found).or_default().push((key, row, label));
        } else {
            let first = stack.width;
            let reason = format!("it has {found} values, and the batch's first has {first}");
            return Err(key.annotate(&DatasetError::from(reason)));
        }
    }
    skips.check_not_all(keys.len())?;
    let mut stack = stack.unwrap_or_else(|| RowStack::new(0, 0));

    let mut odd = Vec::new();
    for (width, rows) in others {
        if rows.len() <= stack.keys.len() {
            odd.extend(rows.iter().map(|&(key, ..)| (key, width)));
            continue;
        }
        odd.extend(stack.keys.iter().map(|&key| (key, stack.width)));
        stack = RowStack::new(width, rows.len());
        for (key, row, label) in rows {
            stack.push(key, row.as_ref(), label);
        }
    }
    for (key, found) in odd {
        let reason = format!("it has {found} values, and the others have {}", stack.width);
        skips.samples.push((Some(key.index), reason));
    }
    stack.values.truncate(stack.keys.len() * stack.width);
    Ok((stack.values.freeze(), stack.labels))
}

/// Copies in pieces, for which glibc does not use `rep movsb`. On AMD processors that is several
/// times slower at some distances between the two rows, and each row of a batch may be at one.
fn copy_row<T: Pod>(from: &[T], to: &mut [T]) {
    let piece = (2048 / size_of::<T>()).max(1);
    for (from, to) in from.chunks(piece).zip(to.chunks_mut(piece)) {
        to.copy_from_slice(from);
    }
}
