//! The three most common loops, each as one call.

use super::Loop;
use super::{chunks_mut, indices, tiles};
use crate::pool::Pool;

/// Runs `task` once for each index in `0..range` on the global pool, and returns when all have run.
///
/// The caller works too, and the task may borrow from it. A loop inside a task runs inline, unless
/// the pool is [`nested`](crate::PoolBuilder::nested). Tasks
/// must not wait for each other: any of them may run one after the other on one thread.
///
/// ```
/// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
///
/// let sum = AtomicUsize::new(0);
/// forkpool::parallelize_1d(100, |i| _ = sum.fetch_add(i, Relaxed));
/// assert_eq!(sum.into_inner(), 4950);
/// ```
///
/// Tasks run at the same time, so they can neither change what they capture nor share what is not
/// `Sync`:
///
/// ```compile_fail,E0594
/// let mut sum = 0;
/// forkpool::parallelize_1d(100, |i| sum += i);
/// ```
///
/// ```compile_fail,E0277
/// let sum = std::cell::Cell::new(0);
/// forkpool::parallelize_1d(100, |i| sum.set(sum.get() + i));
/// ```
///
/// # Panics
///
/// If a task panics, no more indices are claimed. Once the running tasks have ended, the panic
/// carries on in the caller with the same payload. The pool stays usable.
#[inline]
pub fn parallelize_1d(range: usize, task: impl Fn(usize) + Sync) {
    Loop::new(None, indices(range)).for_each(task);
}

/// Runs `task(start, len)` for each tile of `0..range`, as [`parallelize_1d`] does for indices.
/// Starts are multiples of `tile`, and only the last tile is short.
///
/// # Panics
///
/// If `tile` is 0, or a task panics.
#[inline]
#[track_caller]
pub fn parallelize_1d_tile_1d(range: usize, tile: usize, task: impl Fn(usize, usize) + Sync) {
    tiles_on(None, range, tile, task);
}

/// Runs `task(chunk_index, chunk)` for each chunk of `data`, as [`parallelize_1d`] does for indices.
/// Only the last chunk is shorter than `chunk_len`.
///
/// ```
/// let mut image = vec![0; 48 * 64];
/// forkpool::parallelize_chunks_mut(&mut image, 64, |y, row| row.fill(y));
/// assert_eq!(image[47 * 64], 47);
/// ```
///
/// A chunk cannot outlive its task:
///
/// ```compile_fail,E0521
/// let (mut data, kept) = ([0; 8], std::sync::Mutex::new(Vec::new()));
/// forkpool::parallelize_chunks_mut(&mut data, 2, |_, chunk| kept.lock().unwrap().push(chunk));
/// ```
///
/// # Panics
///
/// If `chunk_len` is 0, or a task panics.
#[inline]
#[track_caller]
pub fn parallelize_chunks_mut<T: Send>(
    data: &mut [T],
    chunk_len: usize,
    task: impl Fn(usize, &mut [T]) + Sync,
) {
    chunks_on(None, data, chunk_len, task);
}

impl Pool {
    /// [`parallelize_1d`] on this pool.
    #[inline]
    pub fn parallelize_1d(&self, range: usize, task: impl Fn(usize) + Sync) {
        self.over(indices(range)).for_each(task);
    }

    /// [`parallelize_1d_tile_1d`] on this pool.
    #[inline]
    #[track_caller]
    pub fn parallelize_1d_tile_1d(
        &self,
        range: usize,
        tile: usize,
        task: impl Fn(usize, usize) + Sync,
    ) {
        tiles_on(Some(self), range, tile, task);
    }

    /// [`parallelize_chunks_mut`] on this pool.
    #[inline]
    #[track_caller]
    pub fn parallelize_chunks_mut<T: Send>(
        &self,
        data: &mut [T],
        chunk_len: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        chunks_on(Some(self), data, chunk_len, task);
    }
}

#[inline]
#[track_caller]
fn tiles_on(pool: Option<&Pool>, range: usize, tile: usize, task: impl Fn(usize, usize) + Sync) {
    Loop::new(pool, tiles([range], [tile]))
        .for_each(move |tile| task(tile.start()[0], tile.size()[0]));
}

#[inline]
#[track_caller]
fn chunks_on<T: Send>(
    pool: Option<&Pool>,
    data: &mut [T],
    chunk_len: usize,
    task: impl Fn(usize, &mut [T]) + Sync,
) {
    let chunks = chunks_mut(data, chunk_len).enumerate();
    Loop::new(pool, chunks).for_each(move |(index, chunk)| task(index, chunk));
}
