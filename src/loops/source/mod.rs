//! What every source is: a numbered set of items, each of which can be taken once.
#![allow(unsafe_code)]

pub(super) mod adapters;
#[cfg(feature = "ndarray")]
pub(super) mod arrays;
pub(super) mod convert;
pub(super) mod grid;
pub(super) mod matrix;
mod multi_index;
pub(super) mod owned;
pub(super) mod slices;

use std::fmt;
use std::ops::{ControlFlow, Range};

use crate::runtime::Thread;

/// The items of a loop. Give it to [`over`](crate::over).
///
/// | Items | Made by |
/// |---|---|
/// | indices | [`indices`](crate::indices), [`grid`](crate::grid) |
/// | tiles of indices | [`tiles`](crate::tiles), [`dynamic_tiles`](crate::dynamic_tiles) |
/// | pieces of a slice | [`elements`](crate::elements), [`chunks`](crate::chunks), [`chunks_exact`](crate::chunks_exact), and their `_mut` forms |
/// | the elements of a vector, by value | [`into_elements`](crate::into_elements) |
/// | pieces of a matrix | [`rows`](crate::rows), [`rows_mut`](crate::rows_mut), [`tiles_mut`](crate::tiles_mut) |
/// | pieces of an ndarray, with the feature `ndarray` | `axis_chunks`, `array_tiles`, and their `_mut` forms |
/// | views of your own | any of these, then [`map`](Self::map) |
///
/// A source runs once, so no piece is handed out twice:
///
/// ```compile_fail,E0382
/// let mut data = [0; 8];
/// let source = forkpool::elements_mut(&mut data);
/// let first = forkpool::over(source).collect(|x| x);
/// let again = forkpool::over(source).collect(|x| x);
/// ```
#[must_use = "a source does nothing until a loop runs over it"]
pub struct Source<I>(pub(super) I);

impl<I: Items> Source<I> {
    /// The number of items; for dynamic tiles, the number of whole tiles.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.count()
    }

    /// Whether there are no items.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<I: Items> fmt::Debug for Source<I> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Source")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}

pub(super) mod sealed {
    /// Only this crate's sources exist, so no two items can be mutable views of one piece.
    pub trait Sealed {}

    /// An argument that other crates cannot make, so that they cannot call the hidden methods. It
    /// carries the thread that runs the items.
    #[derive(Clone, Copy, Debug)]
    pub struct Key(pub(in crate::loops) crate::runtime::Thread);
}
use sealed::{Key, Sealed};

impl Key {
    #[inline]
    pub(super) fn thread(self) -> Thread {
        self.0
    }
}

/// The kinds of [`Source`]. It is sealed; name it to write a function that takes any source.
pub trait Items: Sealed + Sync {
    /// What the task gets.
    type Item;

    /// Whether neighbouring items in a run reach the task as one.
    #[doc(hidden)]
    const MERGES: bool = false;

    #[doc(hidden)]
    fn count(&self) -> usize;

    /// Hands `visit` the items of `run` in order, each with its number, until it breaks.
    ///
    /// # Safety
    ///
    /// `run` is not empty, lies within `0..count()`, and overlaps no other run of this source.
    #[doc(hidden)]
    unsafe fn drive<B>(
        &self,
        run: Range<usize>,
        key: Key,
        visit: impl FnMut(usize, Self::Item) -> ControlFlow<B>,
    ) -> ControlFlow<B>;
}

/// The kinds of [`Source`] that are cut the same way in every run: all but dynamic tiles. These
/// can be zipped, collected and reduced. It is sealed.
pub trait Indexed: Items {
    #[doc(hidden)]
    type Position;

    /// The position of item `index`, which is below `count()`.
    #[doc(hidden)]
    fn seek(&self, index: usize, key: Key) -> Self::Position;

    /// Takes the item at `position`, and steps to the next.
    ///
    /// # Safety
    ///
    /// There is such an item, and it has not been taken before.
    #[doc(hidden)]
    unsafe fn take(&self, position: &mut Self::Position) -> Self::Item;
}

/// The items of `run`, in order. Those that the iterator does not reach stay in the source.
///
/// # Safety
///
/// As for [`Items::drive`].
#[inline]
pub(super) unsafe fn take_run<I: Indexed>(
    items: &I,
    run: Range<usize>,
    key: Key,
) -> impl Iterator<Item = I::Item> + '_ {
    let mut position = items.seek(run.start, key);
    // SAFETY: it is called at most once for each item of the run, which is this call's alone.
    run.map(move |_| unsafe { items.take(&mut position) })
}

/// [`Items::drive`], for any indexed source.
///
/// # Safety
///
/// As for that.
#[inline]
unsafe fn drive_in_order<I: Indexed, B>(
    items: &I,
    run: Range<usize>,
    key: Key,
    mut visit: impl FnMut(usize, I::Item) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut position = items.seek(run.start, key);
    for index in run {
        // SAFETY: the run is within the source, and is this call's alone.
        visit(index, unsafe { items.take(&mut position) })?;
    }
    ControlFlow::Continue(())
}

/// Writes [`Items::drive`] for an indexed source.
macro_rules! drive_in_order_method {
    () => {
        #[inline]
        unsafe fn drive<Break>(
            &self,
            run: std::ops::Range<usize>,
            key: $crate::loops::source::sealed::Key,
            visit: impl FnMut(usize, Self::Item) -> std::ops::ControlFlow<Break>,
        ) -> std::ops::ControlFlow<Break> {
            // SAFETY: the conditions are the same.
            unsafe { $crate::loops::source::drive_in_order(self, run, key, visit) }
        }
    };
}
use drive_in_order_method;
