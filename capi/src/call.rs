//! One call of an entry point, as a forkpool loop.
#![allow(unsafe_code)]

use forkpool::{Items, Source};

use crate::boundary::fail;
use crate::handle::{Pthreadpool, Turn};

const DISABLE_DENORMALS: u32 = 1;
const YIELD_WORKERS: u32 = 2;
const DONT_SPIN_WORKERS: u32 = 4;

/// What to do with one piece of the grid. It takes the thread's index, the piece's first index on
/// each axis, and its length on each axis.
pub(crate) trait Task<const N: usize>: Fn(usize, [usize; N], [usize; N]) + Sync {}
impl<const N: usize, F: Fn(usize, [usize; N], [usize; N]) + Sync> Task<N> for F {}

/// A loop that has items, and that forkpool's sources take without a panic.
pub(crate) struct Call<'a, const N: usize> {
    handle: Option<&'a Pthreadpool>,
    flags: u32,
    ranges: [usize; N],
    /// 1 on an axis that is not tiled.
    tile: [usize; N],
}

impl<'a, const N: usize> Call<'a, N> {
    /// `None` if there is nothing to do.
    ///
    /// # Safety
    ///
    /// The task that is run must be sound with denormals flushed, if `flags` ask for that.
    #[inline]
    pub(crate) unsafe fn new(
        handle: Option<&'a Pthreadpool>,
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
        if tiles.is_none() {
            fail("forkpool: a pthreadpool loop has more than SIZE_MAX items\n");
        }
        Some(Self {
            handle,
            flags,
            ranges,
            tile,
        })
    }

    /// A piece is one cell.
    #[inline]
    pub(crate) fn cells(self, task: impl Task<N>) {
        self.run(forkpool::grid(self.ranges), move |thread, cell| {
            task(thread, cell, [1; N]);
        });
    }

    /// A piece is one tile.
    #[inline]
    pub(crate) fn tiles(self, task: impl Task<N>) {
        let tiles = forkpool::tiles(self.ranges, self.tile);
        self.run(tiles, move |thread, tile| {
            task(thread, tile.start(), tile.size());
        });
    }

    /// A piece is a run of tiles along the last axis.
    #[inline]
    pub(crate) fn strips(self, task: impl Task<N>) {
        let strips = forkpool::dynamic_tiles(self.ranges, self.tile);
        self.run(strips, move |thread, strip| {
            task(thread, strip.start(), strip.size());
        });
    }

    /// The same, but along the axis before it where the last is a single tile. Both are tiled.
    #[inline]
    pub(crate) fn strips_either_way(mut self, task: impl Task<N>) {
        let turned = self.ranges[N - 1] <= self.tile[N - 1];
        let turn = move |mut axes: [usize; N]| {
            if turned {
                axes.swap(N - 2, N - 1);
            }
            axes
        };
        (self.ranges, self.tile) = (turn(self.ranges), turn(self.tile));
        self.strips(move |thread, start, size| task(thread, turn(start), turn(size)));
    }

    #[inline]
    fn run<I: Items>(&self, source: Source<I>, task: impl Fn(usize, I::Item) + Sync) {
        let turn = self.handle.and_then(Pthreadpool::turn);
        // A loop on one thread leaves its pool untouched, so any pool will do.
        let (pool, threads) = turn.as_ref().map_or((forkpool::global(), 1), Turn::pool);
        let mut items = pool.over(source.with_thread()).max_threads(threads);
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
