//! Sources that hand out the disjoint parts of an ndarray.
#![allow(unsafe_code)]

mod argument;

use std::marker::PhantomData;

use ndarray::{
    ArrayBase, ArrayView, ArrayViewMut, Axis, Dimension, IntoDimension, RawDataClone, RawViewRepr,
    Slice,
};

use self::argument::{ArrayDim, IntoView, IntoViewMut};
use super::multi_index;
use super::sealed::{Key, Sealed};
use super::{drive_in_order_method, Indexed, Items, Source};

/// Views of `chunk_len` positions on `axis`, and of the whole of every other axis. Only the last
/// may be shorter. `array` has any strides, and is a `&ArrayRef` or anything that converts into an
/// [`ArrayView`]: a view, or a reference to an array or a slice.
///
/// # Panics
///
/// If the array has no such axis, or `chunk_len` is 0.
#[inline]
#[track_caller]
pub fn axis_chunks<'a, T: Sync + 'a, D: ArrayDim>(
    array: impl IntoView<'a, T, D>,
    axis: Axis,
    chunk_len: usize,
) -> Source<impl Indexed<Item = ArrayView<'a, T, D::Dim>>> {
    Source(Parts::along(array.view_of(), axis, chunk_len))
}

/// Like [`axis_chunks`], but mutable.
///
/// ```
/// use forkpool::{axis_chunks, axis_chunks_mut, over};
/// use ndarray::{array, Array2, Axis};
///
/// let input = array![[1, 2, 3], [4, 5, 6]];
/// let mut transposed = Array2::zeros((3, 2));
/// over(axis_chunks_mut(&mut transposed, Axis(0), 2).zip(axis_chunks(input.t(), Axis(0), 2)))
///     .for_each(|(mut output, input)| output.assign(&input));
/// assert_eq!(transposed, input.t());
/// ```
///
/// The elements must be `Send`:
///
/// ```compile_fail,E0277
/// let mut array = ndarray::array![std::rc::Rc::new(0)];
/// let _ = forkpool::axis_chunks_mut(array.view_mut(), ndarray::Axis(0), 1);
/// ```
///
/// # Panics
///
/// As [`axis_chunks`] does.
#[inline]
#[track_caller]
pub fn axis_chunks_mut<'a, T: Send + 'a, D: ArrayDim>(
    array: impl IntoViewMut<'a, T, D>,
    axis: Axis,
    chunk_len: usize,
) -> Source<impl Indexed<Item = ArrayViewMut<'a, T, D::Dim>>> {
    Source(Parts::along(array.view_of(), axis, chunk_len))
}

/// Views of tiles of `size`, cut short at the far edges. `array` is a view or a reference, with any
/// strides; of an `ArrayRef`, pass `view()` or `view_mut()`.
///
/// The tiles come in the order of [`tiles`](crate::tiles), so a zip with those tells each
/// task where it is.
///
/// # Panics
///
/// If a size is 0, or `size` and the array have different numbers of axes.
#[inline]
#[track_caller]
pub fn array_tiles<'a, T: Sync + 'a, D: Dimension>(
    array: impl Into<ArrayView<'a, T, D>>,
    size: impl IntoDimension<Dim = D>,
) -> Source<impl Indexed<Item = ArrayView<'a, T, D>>> {
    Source(Parts::tiles(array.into(), size.into_dimension()))
}

/// Like [`array_tiles`], but mutable.
///
/// ```
/// use forkpool::{array_tiles_mut, over, tiles};
///
/// let mut array = ndarray::Array2::zeros((3, 5));
/// over(array_tiles_mut(&mut array, [2, 2]).zip(tiles([3, 5], [2, 2])))
///     .for_each(|(mut view, tile)| view.fill(tile.start()[1]));
/// assert_eq!(array.row(2).to_vec(), [0, 0, 2, 2, 4]);
/// ```
///
/// The array stays borrowed until the loop ends:
///
/// ```compile_fail,E0502
/// let mut array = ndarray::array![1, 2];
/// forkpool::over(forkpool::array_tiles_mut(&mut array, 1)).for_each(|mut x| x[0] = array[0]);
/// ```
///
/// # Panics
///
/// As [`array_tiles`] does.
#[inline]
#[track_caller]
pub fn array_tiles_mut<'a, T: Send + 'a, D: Dimension>(
    array: impl Into<ArrayViewMut<'a, T, D>>,
    size: impl IntoDimension<Dim = D>,
) -> Source<impl Indexed<Item = ArrayViewMut<'a, T, D>>> {
    Source(Parts::tiles(array.into(), size.into_dimension()))
}

/// A shared or a mutable view, so that the source is written once for both.
trait View: Sized {
    type Pointer: RawDataClone;
    type Dim: Dimension;

    fn into_raw(self) -> Raw<Self>;

    /// # Safety
    ///
    /// `raw` is a part of a `Self` that was given up, and shares no index with another such part.
    unsafe fn from_raw(raw: Raw<Self>) -> Self;
}

type Raw<V> = ArrayBase<<V as View>::Pointer, <V as View>::Dim>;

macro_rules! impl_view {
    ($view:ident, $pointer:ty, $into_raw:ident, $from_raw:ident $(, $mutable:tt)?) => {
        impl<T, D: Dimension> View for $view<'_, T, D> {
            type Pointer = RawViewRepr<$pointer>;
            type Dim = D;

            #[inline]
            fn into_raw($($mutable)? self) -> Raw<Self> {
                self.$into_raw()
            }

            #[inline]
            unsafe fn from_raw(raw: Raw<Self>) -> Self {
                // SAFETY: the caller has this part of the borrow to give. In a mutable view, no two
                // indices are one element.
                unsafe { raw.$from_raw() }
            }
        }
    };
}
impl_view!(ArrayView, *const T, raw_view, deref_into_view);
impl_view!(ArrayViewMut, *mut T, raw_view_mut, deref_into_view_mut, mut);

/// An array cut into a grid of `counts` parts. Each starts within the array or, on an empty axis,
/// at 0.
struct Parts<V: View> {
    whole: Raw<V>,
    size: V::Dim,
    counts: V::Dim,
    borrow: PhantomData<V>,
}

// SAFETY: all that a shared reference allows is to move a part of the view to that thread.
unsafe impl<V: View + Send> Sync for Parts<V> {}
// SAFETY: it is the view in another form.
unsafe impl<V: View + Send> Send for Parts<V> {}

impl<V: View> Parts<V> {
    #[track_caller]
    fn tiles(view: V, size: V::Dim) -> Self {
        let whole = view.into_raw();
        let (axes, given) = (whole.ndim(), size.ndim());
        assert!(
            axes == given,
            "cannot cut an array of {axes} axes into tiles of {given}"
        );
        Self::new(whole, |axis| Some(size[axis]))
    }

    #[track_caller]
    fn along(view: V, Axis(along): Axis, len: usize) -> Self {
        let whole = view.into_raw();
        let axes = whole.ndim();
        assert!(along < axes, "an array of {axes} axes has no axis {along}");
        Self::new(whole, |axis| (axis == along).then_some(len))
    }

    /// An axis with no size is left whole, as one part even if it is empty.
    #[track_caller]
    fn new(whole: Raw<V>, size_on: impl Fn(usize) -> Option<usize>) -> Self {
        let (mut size, mut counts) = (whole.raw_dim(), whole.raw_dim());
        for (axis, &extent) in whole.shape().iter().enumerate() {
            (size[axis], counts[axis]) = match size_on(axis) {
                Some(0) => panic!("the size on axis {axis} must not be zero"),
                Some(size) => (size, extent.div_ceil(size)),
                None => (extent, 1),
            };
        }
        Self {
            whole,
            size,
            counts,
            borrow: PhantomData,
        }
    }
}

impl<V: View> Sealed for Parts<V> {}

impl<V: View + Send> Items for Parts<V> {
    type Item = V;

    /// It cannot overflow: the product of an array's non-zero extents fits in `isize`.
    #[inline]
    fn count(&self) -> usize {
        self.counts.size()
    }

    drive_in_order_method!();
}

impl<V: View + Send> Indexed for Parts<V> {
    type Position = V::Dim;

    #[inline]
    fn seek(&self, index: usize, _: Key) -> V::Dim {
        let mut cell = self.counts.clone();
        multi_index::locate(&mut cell, &self.counts, self.counts.ndim(), index);
        cell
    }

    #[inline]
    unsafe fn take(&self, cell: &mut V::Dim) -> V {
        let mut part = self.whole.clone();
        for (axis, &extent) in self.whole.shape().iter().enumerate() {
            if self.size[axis] < extent {
                let start = cell[axis] * self.size[axis];
                let end = start + self.size[axis].min(extent - start);
                part = part.slice_axis_move(Axis(axis), Slice::from(start..end));
            }
        }
        multi_index::advance(cell, &self.counts, self.counts.ndim(), 1);
        // SAFETY: two cells of the grid share no index, and this one is taken once.
        unsafe { V::from_raw(part) }
    }
}
