//! Allocations that give an error where the usual ones would abort.

use crate::process::error::MessageError;
use crate::sys::process::current::advise_huge_pages;

/// Byte strings of this size are sent from where they lie, and received in place.
pub(super) const LARGE: usize = 4096;

/// An empty vector with room for `count` items, or an error where `Vec` would abort.
pub(in crate::process) fn reserve<T>(count: usize) -> Result<Vec<T>, MessageError> {
    let mut items = Vec::new();
    items
        .try_reserve_exact(count)
        .map_err(|_| MessageError::OutOfMemory {
            size: count.saturating_mul(size_of::<T>()),
        })?;
    advise_huge_pages(items.spare_capacity_mut());
    Ok(items)
}

/// A copy of `bytes`, or an error where `to_vec` would abort.
pub(crate) fn try_copy(bytes: &[u8]) -> Result<Vec<u8>, MessageError> {
    let mut copy = reserve(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// A box that holds `value`, or an error where `Box::new` would abort.
#[allow(unsafe_code)]
pub(super) fn boxed<T>(value: T) -> Result<Box<T>, MessageError> {
    let mut one = reserve(1)?;
    one.push(value);
    // SAFETY: a boxed slice of one item has that item's layout, and comes from the same allocator.
    Ok(unsafe { Box::from_raw(Box::into_raw(one.into_boxed_slice()).cast()) })
}

/// A part of a value that travels beside the message, which holds only its number.
#[cfg(feature = "loader")]
pub(crate) type MessageAttachment = std::sync::Arc<dyn std::any::Any + Send + Sync>;
