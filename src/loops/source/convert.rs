//! The standard types that can stand for a source.

use std::ops::{Range, RangeInclusive};

use super::grid::Indices;
use super::owned::OwnedElements;
use super::sealed::Sealed;
use super::slices::Elements;
use super::{Items, Source};

/// What [`over`](crate::over) and [`zip`](Source::zip) accept. It is sealed: to offer a type of
/// your own, return a source built with [`Source::map`].
///
/// | Argument | Stands for |
/// |---|---|
/// | a [`Source`] | itself |
/// | `start..end` or `start..=last`, of `usize` | those indices |
/// | `&` a slice, an array or a vector | [`elements`](crate::elements) |
/// | `&mut` a slice, an array or a vector | [`elements_mut`](crate::elements_mut) |
/// | a vector | [`into_elements`](crate::into_elements) |
///
/// ```
/// use forkpool::over;
///
/// let mut squares = over(1..4).collect(|i| i * i);
/// over(&mut squares).for_each(|x| *x += 1);
/// assert_eq!(over(&squares).sum::<usize>(), 2 + 5 + 10);
/// ```
///
/// An iterator is not a source, because its items cannot be reached by number:
///
/// ```compile_fail,E0277
/// forkpool::over([1, 2, 3].iter()).for_each(|_| {});
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source of items for a loop",
    label = "not a source",
    note = "for indices, write `0..n` with `usize` bounds, or `grid([m, n])`",
    note = "for a slice or a vector, write `&v[..]`, `&mut v[..]`, `chunks(&v, n)` or `chunks_mut(&mut v, n)`",
    note = "for an ndarray, write `axis_chunks(&a, axis, n)` or `array_tiles(&a, size)`",
    note = "for an iterator, collect it into a `Vec` first"
)]
pub trait IntoSource: Sealed {
    /// The kind of source that it stands for.
    type Items: Items;

    /// Makes the source.
    ///
    /// # Panics
    ///
    /// For `0..=usize::MAX`, whose number of items overflows `usize`.
    fn into_source(self) -> Source<Self::Items>;
}

/// Each row reads: `[generics] argument => its items, |argument| how to make them;`.
macro_rules! into_source {
    ($([$($generics:tt)*] $argument:ty => $items:ty, |$name:ident| $make:expr;)*) => {$(
        impl<$($generics)*> Sealed for $argument {}

        impl<$($generics)*> IntoSource for $argument {
            type Items = $items;

            #[inline]
            #[track_caller]
            fn into_source(self) -> Source<$items> {
                let $name = self;
                Source($make)
            }
        }
    )*};
}

into_source! {
    [I: Items] Source<I> => I, |source| source.0;
    [] Range<usize> => Indices, |range| Indices { first: range.start, count: range.len() };
    [] RangeInclusive<usize> => Indices, |range| inclusive(&range);
    [T: Send] Vec<T> => OwnedElements<T>, |values| OwnedElements::new(values);
    ['a, T: Sync] &'a [T] => Elements<&'a [T]>, |data| Elements::new(data);
    ['a, T: Sync] &'a Vec<T> => Elements<&'a [T]>, |data| Elements::new(&data[..]);
    ['a, T: Sync, const N: usize] &'a [T; N] => Elements<&'a [T]>, |data| Elements::new(&data[..]);
    ['a, T: Send] &'a mut [T] => Elements<&'a mut [T]>, |data| Elements::new(data);
    ['a, T: Send] &'a mut Vec<T> => Elements<&'a mut [T]>, |data| Elements::new(&mut data[..]);
    ['a, T: Send, const N: usize] &'a mut [T; N] => Elements<&'a mut [T]>,
        |data| Elements::new(&mut data[..]);
}

#[inline]
#[track_caller]
fn inclusive(range: &RangeInclusive<usize>) -> Indices {
    let Some(count) = range.size_hint().1 else {
        panic!("a loop over {range:?} overflows usize");
    };
    Indices {
        first: *range.start(),
        count,
    }
}
