//! The adapters of a source, offered on a loop too, so that they may come after `over`.

use super::run::Loop;
use super::source::adapters::Mapped;
use super::source::convert::IntoSource;
use super::source::{Indexed, Items, Source};

impl<'p, I: Items> Loop<'p, I> {
    /// Turns each item into another. See [`Source::map`].
    ///
    /// ```
    /// let squares: usize = forkpool::over(0..4).map(|i| i * i).sum();
    /// assert_eq!(squares, 14);
    /// ```
    ///
    /// To gather the results, give the function to [`collect`](Self::collect) instead.
    #[inline]
    pub fn map<T, F: Fn(I::Item) -> T + Sync>(self, map: F) -> Loop<'p, Mapped<I, F>> {
        Loop {
            items: Source(self.items).map(map).0,
            options: self.options,
        }
    }
}

impl<'p, I: Indexed> Loop<'p, I> {
    /// Pairs each item with the item of the same number in `other`. See [`Source::zip`].
    ///
    /// ```
    /// let (x, mut y) = (vec![1.0; 64], vec![2.0; 64]);
    /// forkpool::over(&mut y).zip(&x).for_each(|(y, x)| *y += 3.0 * x);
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
    ) -> Loop<'p, impl Indexed<Item = (I::Item, J::Item)>> {
        Loop {
            items: Source(self.items).zip(other).0,
            options: self.options,
        }
    }

    /// Pairs each item with its number, from 0.
    #[inline]
    pub fn enumerate(self) -> Loop<'p, impl Indexed<Item = (usize, I::Item)>> {
        Loop {
            items: Source(self.items).enumerate().0,
            options: self.options,
        }
    }
}
