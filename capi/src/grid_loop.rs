//! Runs one call of a pthreadpool entry point as a forkpool loop.
#![allow(unsafe_code)]

use forkpool::{Items, Source};

use crate::boundary::fail;
use crate::handle::{CallGuard, Pthreadpool};

const DISABLE_DENORMALS: u32 = 1;
const YIELD_WORKERS: u32 = 2;
const DONT_SPIN_WORKERS: u32 = 4;

/// What to do with one piece of the grid. It takes the thread's index, the piece's first index on
/// each axis, and its length on each axis.
pub(crate) trait PieceFn<const N: usize>: Fn(usize, [usize; N], [usize; N]) + Sync {}
impl<const N: usize, F: Fn(usize, [usize; N], [usize; N]) + Sync> PieceFn<N> for F {}

/// The checked arguments of one call: the grid is not empty, no tile size is zero, and the number
/// of tiles fits a `usize`. So forkpool's sources accept it without a panic.
pub(crate) struct GridLoop<'a, const N: usize> {
    handle: Option<&'a Pthreadpool>,
    /// Tells this loop from the others that use the same entry point.
    task_address: usize,
    flags: u32,
    ranges: [usize; N],
    /// 1 on an axis that is not tiled.
    tile: [usize; N],
    /// The number of tiles in the grid.
    items: usize,
}

impl<'a, const N: usize> GridLoop<'a, N> {
    /// `None` if there is nothing to do.
    ///
    /// # Safety
    ///
    /// The task that is run must be sound with denormals flushed, if `flags` ask for that.
    #[inline]
    pub(crate) unsafe fn new(
        handle: Option<&'a Pthreadpool>,
        task_address: usize,
        flags: u32,
        ranges: [usize; N],
        tile: [usize; N],
    ) -> Option<Self> {
        if ranges.contains(&0) {
            return None;
        }
        let tile = tile.map(|size| size.max(1));
        let tiles = (0..N).try_fold(1, |tiles: usize, axis| {
            tiles.checked_mul(ranges[axis].div_ceil(tile[axis]))
        });
        let Some(items) = tiles else {
            fail("forkpool: a pthreadpool loop has more than SIZE_MAX items\n");
        };
        Some(Self {
            handle,
            task_address,
            flags,
            ranges,
            tile,
            items,
        })
    }

    /// Calls `task` once for each cell.
    #[inline]
    pub(crate) fn cells(self, task: impl PieceFn<N>) {
        self.run(forkpool::grid(self.ranges), move |thread, cell| {
            task(thread, cell, [1; N]);
        });
    }

    /// Calls `task` once for each tile.
    #[inline]
    pub(crate) fn tiles(self, task: impl PieceFn<N>) {
        let tiles = forkpool::tiles(self.ranges, self.tile);
        self.run(tiles, move |thread, tile| {
            task(thread, tile.start(), tile.size());
        });
    }

    /// Calls `task` for runs of neighbouring tiles along the last axis.
    #[inline]
    pub(crate) fn strips(self, task: impl PieceFn<N>) {
        let strips = forkpool::dynamic_tiles(self.ranges, self.tile);
        self.run(strips, move |thread, strip| {
            task(thread, strip.start(), strip.size());
        });
    }

    /// Like `strips`, for a grid whose last two axes are tiled. If the last is a single tile, the
    /// runs go along the one before it.
    #[inline]
    pub(crate) fn strips_either_way(mut self, task: impl PieceFn<N>) {
        let swapped = self.ranges[N - 1] <= self.tile[N - 1];
        let swap = move |mut axes: [usize; N]| {
            if swapped {
                axes.swap(N - 2, N - 1);
            }
            axes
        };
        (self.ranges, self.tile) = (swap(self.ranges), swap(self.tile));
        self.strips(move |thread, start, size| task(thread, swap(start), swap(size)));
    }

    #[inline]
    fn run<I: Items>(&self, source: Source<I>, task: impl Fn(usize, I::Item) + Sync) {
        let guard = self.handle.and_then(|handle| handle.begin_call(self.items));
        // A loop on one thread leaves its pool untouched, so any pool will do.
        let (pool, threads) = guard
            .as_ref()
            .map_or((forkpool::global(), 1), CallGuard::pool);
        let mut items = pool
            .over(source.with_thread())
            .max_threads(threads)
            .__foreign_task(self.task_address);
        if self.flags & (YIELD_WORKERS | DONT_SPIN_WORKERS) != 0 {
            items = items.sleep_after();
        }
        if self.flags & DISABLE_DENORMALS != 0 {
            // SAFETY: `new` was promised that the task accepts the mode.
            items = unsafe { items.flush_denormals() };
        }
        items.for_each(move |(thread, item)| task(thread.index(), item));
    }
}
