//! Sources of indices: a range, a grid, and tiles of a grid.
#![allow(unsafe_code)] // Only to implement the traits: an index is harmless.

use std::ops::{ControlFlow, Range};

use super::multi_index;
use super::sealed::{Key, Sealed};
use super::{drive_in_order_method, Indexed, Items, Source};

/// The indices `0..count`.
#[inline]
pub fn indices(count: usize) -> Source<impl Indexed<Item = usize>> {
    Source(Indices { first: 0, count })
}

/// Every index of a grid with these extents, with the last axis varying fastest.
///
/// ```
/// let cells = forkpool::over(forkpool::grid([2, 3])).collect(|[row, col]| 10 * row + col);
/// assert_eq!(cells, [0, 1, 2, 10, 11, 12]);
/// ```
///
/// # Panics
///
/// If the number of cells overflows `usize`.
#[inline]
#[track_caller]
pub fn grid<const N: usize>(extents: [usize; N]) -> Source<impl Indexed<Item = [usize; N]>> {
    Source(Grid::new(extents))
}

/// A grid cut into tiles of `size`, with the last axis varying fastest. Tiles at the far edges are
/// cut short. A size of 1 leaves an axis untiled.
///
/// ```
/// let tiles = forkpool::over(forkpool::tiles([10], [4])).collect(|tile| tile.range(0));
/// assert_eq!(tiles, [0..4, 4..8, 8..10]);
/// ```
///
/// # Panics
///
/// If a size is 0, or the number of tiles overflows `usize`.
#[inline]
#[track_caller]
pub fn tiles<const N: usize>(
    extents: [usize; N],
    size: [usize; N],
) -> Source<impl Indexed<Item = Tile<N>>> {
    Source(Tiles::new(extents, size))
}

/// Like [`tiles`], but the task gets all the neighbouring tiles along the last axis that its thread
/// has claimed, as one. So a small tile costs few calls. Which tiles merge varies from run to run,
/// and such a source cannot be zipped, collected or reduced:
///
/// ```compile_fail,E0599
/// forkpool::over(forkpool::dynamic_tiles([100], [4])).map_reduce(|| 0, |_| 1, |a, b| a + b);
/// ```
///
/// # Panics
///
/// If a size is 0, or the number of tiles overflows `usize`.
#[inline]
#[track_caller]
pub fn dynamic_tiles<const N: usize>(
    extents: [usize; N],
    size: [usize; N],
) -> Source<impl Items<Item = Tile<N>>> {
    Source(DynamicTiles(Tiles::new(extents, size)))
}

/// A box of indices within a grid. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile<const N: usize> {
    start: [usize; N],
    size: [usize; N],
}

impl<const N: usize> Tile<N> {
    /// The first index on each axis: a multiple of the tile size.
    #[inline]
    pub fn start(&self) -> [usize; N] {
        self.start
    }

    /// The number of indices on each axis.
    #[inline]
    pub fn size(&self) -> [usize; N] {
        self.size
    }

    /// The indices on one axis.
    ///
    /// # Panics
    ///
    /// If `axis` is not below `N`.
    #[inline]
    pub fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis]..self.start[axis] + self.size[axis]
    }

    /// The indices on every axis.
    #[inline]
    pub fn ranges(&self) -> [Range<usize>; N] {
        std::array::from_fn(|axis| self.range(axis))
    }
}

/// `count` consecutive indices, the last of which fits in `usize`.
#[derive(Debug)]
pub struct Indices {
    pub(super) first: usize,
    pub(super) count: usize,
}

impl Sealed for Indices {}

impl Items for Indices {
    type Item = usize;

    #[inline]
    fn count(&self) -> usize {
        self.count
    }

    drive_in_order_method!();
}

impl Indexed for Indices {
    type Position = usize;

    #[inline]
    fn seek(&self, index: usize, _: Key) -> usize {
        self.first + index
    }

    #[inline]
    unsafe fn take(&self, position: &mut usize) -> usize {
        // It can wrap only past the last index.
        std::mem::replace(position, position.wrapping_add(1))
    }
}

struct Grid<const N: usize> {
    extents: [usize; N],
    cells: usize,
}

impl<const N: usize> Grid<N> {
    #[inline]
    #[track_caller]
    fn new(extents: [usize; N]) -> Self {
        const { assert!(N > 0, "a grid has at least one axis") };
        let product = extents
            .iter()
            .try_fold(1, |cells: usize, &extent| cells.checked_mul(extent));
        let Some(cells) = product.or(extents.contains(&0).then_some(0)) else {
            panic!("a loop over {extents:?} items overflows usize");
        };
        Self { extents, cells }
    }

    #[inline]
    fn locate(&self, index: usize) -> [usize; N] {
        let mut cell = [0; N];
        multi_index::locate(&mut cell, &self.extents, N, index);
        cell
    }

    /// Cuts `run` at the ends of the last axis. `visit` gets each part's numbers and first cell.
    #[inline]
    fn lines<B>(
        &self,
        mut run: Range<usize>,
        mut visit: impl FnMut(Range<usize>, [usize; N]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut cell = self.locate(run.start);
        while !run.is_empty() {
            let cells = run.len().min(self.extents[N - 1] - cell[N - 1]);
            visit(run.start..run.start + cells, cell)?;
            multi_index::advance(&mut cell, &self.extents, N, cells);
            run.start += cells;
        }
        ControlFlow::Continue(())
    }
}

impl<const N: usize> Sealed for Grid<N> {}

impl<const N: usize> Items for Grid<N> {
    type Item = [usize; N];

    #[inline]
    fn count(&self) -> usize {
        self.cells
    }

    /// The last axis is a plain counted loop, which the compiler can vectorise.
    #[inline]
    unsafe fn drive<B>(
        &self,
        run: Range<usize>,
        _: Key,
        mut visit: impl FnMut(usize, [usize; N]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.lines(run, |line, mut cell| {
            for index in line {
                visit(index, cell)?;
                cell[N - 1] += 1;
            }
            ControlFlow::Continue(())
        })
    }
}

impl<const N: usize> Indexed for Grid<N> {
    type Position = [usize; N];

    #[inline]
    fn seek(&self, index: usize, _: Key) -> [usize; N] {
        self.locate(index)
    }

    #[inline]
    unsafe fn take(&self, position: &mut [usize; N]) -> [usize; N] {
        let cell = *position;
        multi_index::advance(position, &self.extents, N, 1);
        cell
    }
}

pub(super) struct Tiles<const N: usize> {
    /// One cell for each tile.
    grid: Grid<N>,
    extents: [usize; N],
    size: [usize; N],
}

impl<const N: usize> Tiles<N> {
    #[inline]
    #[track_caller]
    pub(super) fn new(extents: [usize; N], size: [usize; N]) -> Self {
        assert!(
            !size.contains(&0),
            "tile size must not be zero, but is {size:?}"
        );
        Self {
            grid: Grid::new(std::array::from_fn(|axis| {
                extents[axis].div_ceil(size[axis])
            })),
            extents,
            size,
        }
    }

    /// The tile at `cell`, merged with its successors on the last axis, `merged` in all.
    #[inline]
    fn tile(&self, cell: [usize; N], merged: usize) -> Tile<N> {
        let mut size = self.size;
        size[N - 1] = size[N - 1].saturating_mul(merged);
        let start: [usize; N] = std::array::from_fn(|axis| cell[axis] * self.size[axis]);
        let size = std::array::from_fn(|axis| size[axis].min(self.extents[axis] - start[axis]));
        Tile { start, size }
    }
}

impl<const N: usize> Sealed for Tiles<N> {}

impl<const N: usize> Items for Tiles<N> {
    type Item = Tile<N>;

    #[inline]
    fn count(&self) -> usize {
        self.grid.cells
    }

    #[inline]
    unsafe fn drive<B>(
        &self,
        run: Range<usize>,
        key: Key,
        mut visit: impl FnMut(usize, Tile<N>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let visit_tile = |index, cell| visit(index, self.tile(cell, 1));
        // SAFETY: the conditions are the same.
        unsafe { self.grid.drive(run, key, visit_tile) }
    }
}

impl<const N: usize> Indexed for Tiles<N> {
    type Position = [usize; N];

    #[inline]
    fn seek(&self, index: usize, key: Key) -> [usize; N] {
        self.grid.seek(index, key)
    }

    #[inline]
    unsafe fn take(&self, position: &mut [usize; N]) -> Tile<N> {
        // SAFETY: the conditions are the same.
        self.tile(unsafe { self.grid.take(position) }, 1)
    }
}

struct DynamicTiles<const N: usize>(Tiles<N>);

impl<const N: usize> Sealed for DynamicTiles<N> {}

impl<const N: usize> Items for DynamicTiles<N> {
    type Item = Tile<N>;
    const MERGES: bool = true;

    #[inline]
    fn count(&self) -> usize {
        self.0.count()
    }

    #[inline]
    unsafe fn drive<B>(
        &self,
        run: Range<usize>,
        _: Key,
        mut visit: impl FnMut(usize, Tile<N>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let tiles = &self.0;
        tiles.grid.lines(run, |line, cell| {
            visit(line.start, tiles.tile(cell, line.len()))
        })
    }
}
