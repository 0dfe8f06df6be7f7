//! Sources made from other sources.
#![allow(unsafe_code)]

use std::ops::{ControlFlow, Range};

use super::grid::indices;
use super::sealed::{Key, Sealed};
use super::{drive_in_order_method, Indexed, Items, Source};
use crate::runtime::Thread;

impl<I: Indexed> Source<I> {
    /// Pairs each item with the item of the same number in `other`. Only the numbers of items
    /// must agree: chunks may differ in length, and grids in shape.
    ///
    /// ```
    /// use forkpool::{elements, elements_mut, over};
    ///
    /// let (x, mut y) = ([1.0; 64], [2.0; 64]);
    /// over(elements_mut(&mut y).zip(elements(&x))).for_each(|(y, x)| *y += 3.0 * x);
    /// assert_eq!(y, [5.0; 64]);
    /// ```
    ///
    /// # Panics
    ///
    /// If the two have different numbers of items.
    #[inline]
    #[track_caller]
    pub fn zip<J: Indexed>(
        self,
        other: Source<J>,
    ) -> Source<impl Indexed<Item = (I::Item, J::Item)>> {
        let (left, right) = (self.len(), other.len());
        assert!(
            left == right,
            "cannot zip a source of {left} items with one of {right}"
        );
        Source(Zip(self.0, other.0))
    }

    /// Pairs each item with its number, from 0.
    #[inline]
    pub fn enumerate(self) -> Source<impl Indexed<Item = (usize, I::Item)>> {
        Source(Zip(indices(self.len()).0, self.0))
    }
}

impl<I: Items> Source<I> {
    /// Pairs each item with the [`Thread`] that runs it.
    ///
    /// ```
    /// use forkpool::{indices, over};
    /// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    ///
    /// let counts: [AtomicUsize; 4] = Default::default();
    /// over(indices(100).with_thread())
    ///     .max_threads(counts.len())
    ///     .for_each(|(thread, _)| _ = counts[thread.index()].fetch_add(1, Relaxed));
    /// ```
    #[inline]
    pub fn with_thread(self) -> Source<WithThread<I>> {
        Source(WithThread(self.0))
    }
}

/// The items of [`Source::zip`]. Both sources have the same count.
struct Zip<A, B>(A, B);

impl<A, B> Sealed for Zip<A, B> {}

impl<A: Indexed, B: Indexed> Items for Zip<A, B> {
    type Item = (A::Item, B::Item);

    #[inline]
    fn count(&self) -> usize {
        self.0.count()
    }

    drive_in_order_method!();
}

impl<A: Indexed, B: Indexed> Indexed for Zip<A, B> {
    type Position = (A::Position, B::Position);

    #[inline]
    fn seek(&self, index: usize, key: Key) -> Self::Position {
        (self.0.seek(index, key), self.1.seek(index, key))
    }

    #[inline]
    unsafe fn take(&self, (first, second): &mut Self::Position) -> Self::Item {
        // SAFETY: the counts are equal, so what holds for this item holds for both halves.
        unsafe { (self.0.take(first), self.1.take(second)) }
    }
}

/// The items of [`Source::with_thread`]. They are [`Indexed`] if the inner ones are.
#[derive(Debug)]
pub struct WithThread<I>(I);

impl<I> Sealed for WithThread<I> {}

impl<I: Items> Items for WithThread<I> {
    type Item = (Thread, I::Item);
    const MERGES: bool = I::MERGES;

    #[inline]
    fn count(&self) -> usize {
        self.0.count()
    }

    #[inline]
    unsafe fn drive<B>(
        &self,
        run: Range<usize>,
        key: Key,
        mut visit: impl FnMut(usize, Self::Item) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let paired = |index, item| visit(index, (key.thread(), item));
        // SAFETY: the conditions are the same.
        unsafe { self.0.drive(run, key, paired) }
    }
}

impl<I: Indexed> Indexed for WithThread<I> {
    type Position = (Thread, I::Position);

    #[inline]
    fn seek(&self, index: usize, key: Key) -> Self::Position {
        (key.thread(), self.0.seek(index, key))
    }

    #[inline]
    unsafe fn take(&self, (thread, position): &mut Self::Position) -> Self::Item {
        // SAFETY: the conditions are the same.
        (*thread, unsafe { self.0.take(position) })
    }
}
