//! Sources made from other sources.
#![allow(unsafe_code)]

use std::fmt;
use std::ops::{ControlFlow, Range};

use super::convert::IntoSource;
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
        other: impl IntoSource<Items = J>,
    ) -> Source<impl Indexed<Item = (I::Item, J::Item)>> {
        let other = other.into_source();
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
    /// Turns each item into another, on the thread that runs it. This is how a crate offers its
    /// own views as a source, with no `unsafe`:
    ///
    /// ```
    /// use forkpool::{chunks_exact_mut, over, Indexed, Source};
    ///
    /// struct Pixel<'a>(&'a mut [u8]);
    ///
    /// fn pixels(image: &mut [u8]) -> Source<impl Indexed<Item = Pixel<'_>>> {
    ///     chunks_exact_mut(image, 3).map(Pixel)
    /// }
    ///
    /// let mut image = [1, 2, 3, 4, 5, 6];
    /// over(pixels(&mut image)).for_each(|pixel| pixel.0.reverse());
    /// assert_eq!(image, [3, 2, 1, 6, 5, 4]);
    /// ```
    ///
    /// Threads share `map`, so it must be `Sync`:
    ///
    /// ```compile_fail,E0277
    /// let count = std::cell::Cell::new(0);
    /// let _ = forkpool::indices(8).map(|i| count.set(i));
    /// ```
    #[inline]
    pub fn map<T, F: Fn(I::Item) -> T + Sync>(self, map: F) -> Source<Mapped<I, F>> {
        Source(Mapped { items: self.0, map })
    }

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

/// The items of [`Source::map`]. They are [`Indexed`] if the inner ones are.
pub struct Mapped<I, F> {
    items: I,
    map: F,
}

impl<I, F> fmt::Debug for Mapped<I, F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Mapped").finish_non_exhaustive()
    }
}

impl<I, F> Sealed for Mapped<I, F> {}

impl<I: Items, T, F: Fn(I::Item) -> T + Sync> Items for Mapped<I, F> {
    type Item = T;
    const MERGES: bool = I::MERGES;

    #[inline]
    fn count(&self) -> usize {
        self.items.count()
    }

    #[inline]
    unsafe fn drive<B>(
        &self,
        run: Range<usize>,
        key: Key,
        mut visit: impl FnMut(usize, T) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mapped = |index, item| visit(index, (self.map)(item));
        // SAFETY: the conditions are the same.
        unsafe { self.items.drive(run, key, mapped) }
    }
}

impl<I: Indexed, T, F: Fn(I::Item) -> T + Sync> Indexed for Mapped<I, F> {
    type Position = I::Position;

    #[inline]
    fn seek(&self, index: usize, key: Key) -> I::Position {
        self.items.seek(index, key)
    }

    #[inline]
    unsafe fn take(&self, position: &mut I::Position) -> T {
        // SAFETY: the conditions are the same.
        (self.map)(unsafe { self.items.take(position) })
    }
}
