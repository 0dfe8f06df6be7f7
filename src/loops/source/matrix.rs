//! Sources that hand out the rows and tiles of a row-major matrix.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};
use std::ptr::NonNull;

use super::grid::{Tile, Tiles};
use super::sealed::{Key, Sealed};
use super::slices::{Pieces, RawSlice, Slice};
use super::{drive_in_order_method, Indexed, Items, Source};

/// The rows of a matrix of `[rows, columns]`, whose rows start `stride` elements apart in `data`.
///
/// # Panics
///
/// If `stride` is less than the number of columns, or `data` ends before the last row does.
#[inline]
#[track_caller]
pub fn rows<T: Sync>(
    data: &[T],
    shape: [usize; 2],
    stride: usize,
) -> Source<impl Indexed<Item = &[T]>> {
    Source(Matrix::new(data, shape, stride).rows())
}

/// Like [`rows`], but mutable. The elements between the rows are left alone.
///
/// The matrix stays borrowed for as long as any of its rows is kept:
///
/// ```compile_fail,E0506
/// let mut data = [0; 4];
/// let mut rows = forkpool::over(forkpool::rows_mut(&mut data, [2, 2], 2)).collect(|row| row);
/// data[0] = 1;
/// rows[0][0] = 2;
/// ```
///
/// # Panics
///
/// As [`rows`] does.
#[inline]
#[track_caller]
pub fn rows_mut<T: Send>(
    data: &mut [T],
    shape: [usize; 2],
    stride: usize,
) -> Source<impl Indexed<Item = &mut [T]>> {
    Source(Matrix::new(data, shape, stride).rows())
}

/// The mutable tiles of a matrix that is laid out as for [`rows`]. Tiles have `size` rows and
/// columns, and are cut short at the far edges.
///
/// ```
/// use forkpool::{over, tiles_mut};
///
/// let mut table = [0; 3 * 5];
/// over(tiles_mut(&mut table, [3, 5], 5, [2, 2])).for_each(|mut tile| {
///     let [rows, cols] = tile.ranges();
///     for (i, row) in rows.zip(tile.rows_mut()) {
///         cols.clone().zip(row).for_each(|(j, cell)| *cell = i * j);
///     }
/// });
/// assert_eq!(table[10..], [0, 2, 4, 6, 8]);
/// ```
///
/// # Panics
///
/// As [`rows`] does, and if a size is 0.
#[inline]
#[track_caller]
pub fn tiles_mut<T: Send>(
    data: &mut [T],
    shape: [usize; 2],
    stride: usize,
    size: [usize; 2],
) -> Source<impl Indexed<Item = TileMut<'_, T>>> {
    Source(MatrixTiles {
        matrix: Matrix::new(data, shape, stride),
        tiles: Tiles::new(shape, size),
    })
}

/// A row-major matrix in a slice. Every row lies within `data`, and ends before the next begins.
struct Matrix<S: Slice> {
    data: RawSlice<S>,
    shape: [usize; 2],
    stride: usize,
}

impl<S: Slice> Matrix<S> {
    #[inline]
    #[track_caller]
    fn new(data: S, shape @ [rows, columns]: [usize; 2], stride: usize) -> Self {
        let data = RawSlice::new(data);
        assert!(
            stride >= columns,
            "a stride of {stride} is less than the {columns} columns"
        );
        // Empty rows need no elements, wherever they are said to be.
        let stride = if columns == 0 { 0 } else { stride };
        let last_start = rows.checked_sub(1).map(|last| last.checked_mul(stride));
        let end = last_start.map_or(Some(0), |start| start?.checked_add(columns));
        assert!(
            end.is_some_and(|end| end <= data.len()),
            "a {rows} by {columns} matrix with a stride of {stride} does not fit in {} elements",
            data.len()
        );
        Self {
            data,
            shape,
            stride,
        }
    }

    #[inline]
    fn rows(self) -> Pieces<S> {
        // SAFETY: `new` checked both conditions.
        unsafe { Pieces::new(self.data, self.shape[0], self.shape[1], self.stride) }
    }
}

struct MatrixTiles<'a, T> {
    matrix: Matrix<&'a mut [T]>,
    tiles: Tiles<2>,
}

impl<T> Sealed for MatrixTiles<'_, T> {}

impl<'a, T: Send> Items for MatrixTiles<'a, T> {
    type Item = TileMut<'a, T>;

    #[inline]
    fn count(&self) -> usize {
        self.tiles.count()
    }

    drive_in_order_method!();
}

impl<'a, T: Send> Indexed for MatrixTiles<'a, T> {
    type Position = [usize; 2];

    #[inline]
    fn seek(&self, index: usize, key: Key) -> [usize; 2] {
        self.tiles.seek(index, key)
    }

    #[inline]
    unsafe fn take(&self, position: &mut [usize; 2]) -> TileMut<'a, T> {
        // SAFETY: the conditions are the same.
        let place = unsafe { self.tiles.take(position) };
        let ([row, column], stride) = (place.start(), self.matrix.stride);
        TileMut {
            // SAFETY: the tile's first cell is a cell of the matrix.
            first: unsafe { self.matrix.data.at(row * stride + column) },
            stride,
            place,
            borrow: PhantomData,
        }
    }
}

/// One mutable tile of a matrix, from [`tiles_mut`].
///
/// Indexing it by `[row, column]` counts from the tile's own first cell, and panics outside the
/// tile. Two of its rows cannot be borrowed apart, except through [`rows_mut`](Self::rows_mut):
///
/// ```compile_fail,E0499
/// forkpool::over(forkpool::tiles_mut(&mut [0; 4], [2, 2], 2, [2, 2])).for_each(|mut tile| {
///     let (first, again) = (tile.row_mut(0), tile.row_mut(0));
///     first[0] = again[0];
/// });
/// ```
pub struct TileMut<'a, T> {
    /// The tile owns `place.size()[1]` elements at each of `place.size()[0]` strides from here.
    first: NonNull<T>,
    stride: usize,
    place: Tile<2>,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it is a set of mutable slices.
unsafe impl<T: Send> Send for TileMut<'_, T> {}
// SAFETY: it is a set of mutable slices.
unsafe impl<T: Sync> Sync for TileMut<'_, T> {}

impl<T> TileMut<'_, T> {
    /// The tile's first row and column in the matrix.
    #[inline]
    pub fn start(&self) -> [usize; 2] {
        self.place.start()
    }

    /// The tile's numbers of rows and columns. Neither is 0.
    #[inline]
    pub fn size(&self) -> [usize; 2] {
        self.place.size()
    }

    /// The rows and the columns of the matrix that the tile covers.
    #[inline]
    pub fn ranges(&self) -> [Range<usize>; 2] {
        self.place.ranges()
    }

    /// One of the tile's rows, counted from its first.
    ///
    /// # Panics
    ///
    /// If the tile has no such row.
    #[inline]
    #[track_caller]
    pub fn row(&self, row: usize) -> &[T] {
        // SAFETY: the row is the tile's, and is borrowed with it.
        unsafe { self.raw_row(row).as_ref() }
    }

    /// Like [`row`](Self::row), but mutable.
    ///
    /// # Panics
    ///
    /// If the tile has no such row.
    #[inline]
    #[track_caller]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        // SAFETY: the row is the tile's, and is borrowed with it.
        unsafe { self.raw_row(row).as_mut() }
    }

    /// All of the tile's rows, in order.
    #[inline]
    pub fn rows_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> + DoubleEndedIterator {
        let this = &*self;
        // SAFETY: the tile is borrowed mutably, its rows are disjoint, and each is yielded once.
        (0..this.size()[0]).map(move |row| unsafe { this.raw_row(row).as_mut() })
    }

    /// The tile's first cell, for a kernel that takes a pointer and the matrix's stride. Only the
    /// tile's own cells may be read or written through it.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.first.as_ptr()
    }

    #[inline]
    #[track_caller]
    fn raw_row(&self, row: usize) -> NonNull<[T]> {
        let [rows, columns] = self.size();
        assert!(row < rows, "row {row} is outside a tile of {rows} rows");
        // SAFETY: the row is within the matrix.
        NonNull::slice_from_raw_parts(unsafe { self.first.add(row * self.stride) }, columns)
    }
}

impl<T> Index<[usize; 2]> for TileMut<'_, T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, [row, column]: [usize; 2]) -> &T {
        &self.row(row)[column]
    }
}

impl<T> IndexMut<[usize; 2]> for TileMut<'_, T> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, [row, column]: [usize; 2]) -> &mut T {
        &mut self.row_mut(row)[column]
    }
}

impl<T> fmt::Debug for TileMut<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("TileMut")
            .field("start", &self.start())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
