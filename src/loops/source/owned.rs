//! The source that consumes a vector.
#![allow(unsafe_code)]

use super::sealed::{Key, Sealed};
use super::{drive_in_order_method, Indexed, Items, Source};
use crate::loops::buffer::Buffer;

/// Each element of `values`, by value. Elements that no task gets, because the loop panics, stops
/// early or never runs, are dropped with the source.
///
/// ```
/// let words = vec![String::from("fork"), String::from("pool")];
/// let bytes = forkpool::over(forkpool::into_elements(words)).collect(String::into_bytes);
/// assert_eq!(bytes.concat(), b"forkpool");
/// ```
///
/// The elements must be `Send`:
///
/// ```compile_fail,E0277
/// let _ = forkpool::into_elements(vec![std::rc::Rc::new(0)]);
/// ```
#[inline]
pub fn into_elements<T: Send>(values: Vec<T>) -> Source<impl Indexed<Item = T>> {
    Source(OwnedElements::new(values))
}

/// The items of [`into_elements`].
#[allow(missing_debug_implementations)] // Users cannot name it.
pub struct OwnedElements<T>(Buffer<T>);

impl<T> OwnedElements<T> {
    #[inline]
    pub(super) fn new(values: Vec<T>) -> Self {
        Self(Buffer::holding(values))
    }
}

impl<T> Sealed for OwnedElements<T> {}

impl<T: Send> Items for OwnedElements<T> {
    type Item = T;

    #[inline]
    fn count(&self) -> usize {
        self.0.len()
    }

    drive_in_order_method!();
}

impl<T: Send> Indexed for OwnedElements<T> {
    type Position = usize;

    #[inline]
    fn seek(&self, index: usize, _: Key) -> usize {
        index
    }

    #[inline]
    unsafe fn take(&self, position: &mut usize) -> T {
        let index = std::mem::replace(position, *position + 1);
        // SAFETY: the element exists, and is taken once.
        unsafe { self.0.slots().take(index) }
    }
}
