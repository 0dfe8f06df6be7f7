//! Sources that hand out the disjoint pieces of a slice.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::sealed::{Key, Sealed};
use super::{drive_in_order_method, Indexed, Items, Source};

/// A shared reference to each element. They must be `Sync`:
///
/// ```compile_fail,E0277
/// let data = [std::cell::Cell::new(0)];
/// forkpool::over(forkpool::elements(&data)).for_each(|_| {});
/// ```
#[inline]
pub fn elements<T: Sync>(data: &[T]) -> Source<impl Indexed<Item = &T>> {
    Source(Elements::new(data))
}

/// A mutable reference to each element. They may be `MaybeUninit`, as in every source.
///
/// The slice stays borrowed until the loop ends, and its elements must be `Send`:
///
/// ```compile_fail,E0502
/// let mut data = [0; 8];
/// forkpool::over(forkpool::elements_mut(&mut data)).for_each(|x| *x = data[0]);
/// ```
///
/// ```compile_fail,E0277
/// let mut data = [std::rc::Rc::new(0)];
/// forkpool::over(forkpool::elements_mut(&mut data)).for_each(|_| {});
/// ```
#[inline]
pub fn elements_mut<T: Send>(data: &mut [T]) -> Source<impl Indexed<Item = &mut T>> {
    Source(Elements::new(data))
}

/// Shared pieces of `chunk_len` elements. Only the last may be shorter.
///
/// # Panics
///
/// If `chunk_len` is 0.
#[inline]
#[track_caller]
pub fn chunks<T: Sync>(data: &[T], chunk_len: usize) -> Source<impl Indexed<Item = &[T]>> {
    Source(Pieces::chunks(data, chunk_len))
}

/// Mutable pieces of `chunk_len` elements. Only the last may be shorter.
///
/// One slice cannot be on both sides of a zip:
///
/// ```compile_fail,E0502
/// use forkpool::{chunks, chunks_mut, over};
///
/// let mut data = [0; 8];
/// over(chunks_mut(&mut data, 2).zip(chunks(&data, 2))).for_each(|_| {});
/// ```
///
/// # Panics
///
/// If `chunk_len` is 0.
#[inline]
#[track_caller]
pub fn chunks_mut<T: Send>(
    data: &mut [T],
    chunk_len: usize,
) -> Source<impl Indexed<Item = &mut [T]>> {
    Source(Pieces::chunks(data, chunk_len))
}

/// Shared pieces of exactly `chunk_len` elements. As with [`slice::chunks_exact`], the last
/// `data.len() % chunk_len` elements are left out.
///
/// # Panics
///
/// If `chunk_len` is 0.
#[inline]
#[track_caller]
pub fn chunks_exact<T: Sync>(data: &[T], chunk_len: usize) -> Source<impl Indexed<Item = &[T]>> {
    Source(Pieces::chunks(data, chunk_len).without_remainder())
}

/// Like [`chunks_exact`], but mutable. The elements that are left out stay as they are.
///
/// ```
/// let mut data = [1, 2, 3, 4, 5];
/// forkpool::over(forkpool::chunks_exact_mut(&mut data, 2)).for_each(|pair| pair.swap(0, 1));
/// assert_eq!(data, [2, 1, 4, 3, 5]);
/// ```
///
/// # Panics
///
/// If `chunk_len` is 0.
#[inline]
#[track_caller]
pub fn chunks_exact_mut<T: Send>(
    data: &mut [T],
    chunk_len: usize,
) -> Source<impl Indexed<Item = &mut [T]>> {
    Source(Pieces::chunks(data, chunk_len).without_remainder())
}

/// `&[T]` or `&mut [T]`, so that each source is written once for both.
pub trait Slice: Sized {
    type Element;
    type Reference;

    fn into_raw(self) -> NonNull<[Self::Element]>;

    /// # Safety
    ///
    /// `raw` is a part of a `Self` that was given up, and no other such part overlaps it.
    unsafe fn from_raw(raw: NonNull<[Self::Element]>) -> Self;

    /// # Safety
    ///
    /// As for `from_raw`.
    unsafe fn element(raw: NonNull<Self::Element>) -> Self::Reference;
}

macro_rules! impl_slice {
    ($borrow:ident $(, $mutable:tt)?) => {
        impl<'a, T> Slice for &'a $($mutable)? [T] {
            type Element = T;
            type Reference = &'a $($mutable)? T;

            #[inline]
            fn into_raw(self) -> NonNull<[T]> {
                NonNull::from(self)
            }

            #[inline]
            unsafe fn from_raw($($mutable)? raw: NonNull<[T]>) -> Self {
                // SAFETY: the caller has this part of the borrow to give.
                unsafe { raw.$borrow() }
            }

            #[inline]
            unsafe fn element($($mutable)? raw: NonNull<T>) -> Self::Reference {
                // SAFETY: the caller has this part of the borrow to give.
                unsafe { raw.$borrow() }
            }
        }
    };
}
impl_slice!(as_ref);
impl_slice!(as_mut, mut);

/// A borrowed slice held as a raw pointer, so that threads can take disjoint parts of it.
pub(super) struct RawSlice<S: Slice> {
    raw: NonNull<[S::Element]>,
    borrow: PhantomData<S>,
}

// SAFETY: all that a shared reference allows is to move a part of the slice to that thread.
unsafe impl<S: Slice + Send> Sync for RawSlice<S> {}
// SAFETY: it is the slice in another form.
unsafe impl<S: Slice + Send> Send for RawSlice<S> {}

impl<S: Slice> RawSlice<S> {
    #[inline]
    pub(super) fn new(slice: S) -> Self {
        Self {
            raw: slice.into_raw(),
            borrow: PhantomData,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.raw.len()
    }

    /// # Safety
    ///
    /// `offset` is at most the length.
    #[inline]
    pub(super) unsafe fn at(&self, offset: usize) -> NonNull<S::Element> {
        // SAFETY: it stays within the slice.
        unsafe { self.raw.cast().add(offset) }
    }
}

/// A reference to each element of a slice.
#[allow(missing_debug_implementations)] // Users cannot name it.
pub struct Elements<S: Slice>(RawSlice<S>);

impl<S: Slice> Elements<S> {
    #[inline]
    pub(super) fn new(slice: S) -> Self {
        Self(RawSlice::new(slice))
    }
}

impl<S: Slice> Sealed for Elements<S> {}

impl<S: Slice + Send> Items for Elements<S> {
    type Item = S::Reference;

    #[inline]
    fn count(&self) -> usize {
        self.0.len()
    }

    drive_in_order_method!();
}

impl<S: Slice + Send> Indexed for Elements<S> {
    type Position = usize;

    #[inline]
    fn seek(&self, index: usize, _: Key) -> usize {
        index
    }

    #[inline]
    unsafe fn take(&self, position: &mut usize) -> S::Reference {
        let index = std::mem::replace(position, *position + 1);
        // SAFETY: the element exists, and is taken once.
        unsafe { S::element(self.0.at(index)) }
    }
}

/// Evenly spaced pieces, each cut short by the end of the slice.
pub(super) struct Pieces<S: Slice> {
    data: RawSlice<S>,
    count: usize,
    len: usize,
    stride: usize,
}

impl<S: Slice> Pieces<S> {
    /// # Safety
    ///
    /// Each piece starts within `data` or at its end, and `len` is at most `stride`.
    #[inline]
    pub(super) unsafe fn new(data: RawSlice<S>, count: usize, len: usize, stride: usize) -> Self {
        Self {
            data,
            count,
            len,
            stride,
        }
    }

    #[inline]
    #[track_caller]
    fn chunks(data: S, len: usize) -> Self {
        assert!(len != 0, "chunk size must not be zero");
        let data = RawSlice::new(data);
        let count = data.len().div_ceil(len);
        // SAFETY: the last chunk starts before the end.
        unsafe { Self::new(data, count, len, len) }
    }

    /// Leaves out the last of the chunks if it is short.
    #[inline]
    fn without_remainder(mut self) -> Self {
        self.count = self.count.min(self.data.len() / self.len);
        self
    }
}

impl<S: Slice> Sealed for Pieces<S> {}

impl<S: Slice + Send> Items for Pieces<S> {
    type Item = S;

    #[inline]
    fn count(&self) -> usize {
        self.count
    }

    drive_in_order_method!();
}

impl<S: Slice + Send> Indexed for Pieces<S> {
    /// Where the piece starts.
    type Position = usize;

    #[inline]
    fn seek(&self, index: usize, _: Key) -> usize {
        index * self.stride
    }

    #[inline]
    unsafe fn take(&self, position: &mut usize) -> S {
        // It can wrap only past the last piece.
        let start = std::mem::replace(position, position.wrapping_add(self.stride));
        let len = self.len.min(self.data.len() - start);
        // SAFETY: the piece lies within the slice, ends before the next begins, and is taken once.
        unsafe { S::from_raw(NonNull::slice_from_raw_parts(self.data.at(start), len)) }
    }
}
