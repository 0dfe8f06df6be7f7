//! How values become bytes and come back.
//!
//! Both ends are the same build on the same machine, so the format carries no types and no
//! version, and is never stored. Every value takes at least one byte, which bounds the work that
//! a damaged count can cause by the size of the message.

mod decoder;
mod encoder;
#[cfg(feature = "serde")]
pub(super) mod serde;
#[cfg(test)]
mod tests;
mod values;

pub use decoder::Decoder;
pub use encoder::Encoder;

use super::error::MessageError;
use crate::sys::process::current::advise_huge_pages;
use crate::sys::process::large_stack::run_on_large_stack;

/// A type whose values can travel to and from a worker process.
///
/// It is implemented for the integers, `f32`, `f64`, `bool`, `char`, `()`, `String`, `PathBuf`,
/// `OsString` and `Duration`, and for `Vec`, arrays, `Box`, `Option`, `Result` and tuples (of up
/// to 12) of such types. With the feature `serde`, the wrapper `Serde` carries any other type.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel to or from a worker process",
    note = "use numbers, strings, `Vec`, `Option`, `Result` and tuples, or enable the feature \
            `serde` and wrap the type in `forkpool::invoke::Serde`"
)]
pub trait Wire: Codec {}

impl<T: Codec> Wire for T {}

/// The methods behind [`Wire`], which users cannot name.
pub trait Codec: Sized {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError>;

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError>;

    /// Encodes the items of a sequence. Numbers do it in bulk.
    fn encode_all<'a>(items: &'a [Self], encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        items.iter().try_for_each(|item| {
            encoder.check()?;
            item.encode(encoder)
        })
    }

    /// Decodes `count` items of a sequence. Numbers do it in bulk.
    fn decode_all(count: usize, decoder: &mut Decoder) -> Result<Vec<Self>, MessageError> {
        let plausible = decoder.remaining() / size_of::<Self>().max(1);
        let mut items = reserve(count.min(plausible))?;
        with_stack_for::<Self, _>(|| {
            for _ in 0..count {
                let size = size_of_val(&items[..]).saturating_mul(2);
                (items.try_reserve(1)).map_err(|_| MessageError::OutOfMemory { size })?;
                items.push(Self::decode(decoder)?);
            }
            Ok(items)
        })
    }

    /// Decodes a value that may be too large for the caller's stack.
    fn decode_boxed(decoder: &mut Decoder) -> Result<Box<Self>, MessageError> {
        with_stack_for::<Self, _>(|| values::boxed(Self::decode(decoder)?))
    }

    /// About how many bytes dropping the value frees, or `usize::MAX` if it runs unknown code.
    /// Counting may stop at [`SLOW_DROP`].
    fn drop_cost(&self) -> usize {
        if std::mem::needs_drop::<Self>() {
            usize::MAX
        } else {
            0
        }
    }

    /// Whether dropping the value may take long enough to matter to a deadline.
    fn is_slow_to_drop(&self) -> bool {
        self.drop_cost() >= SLOW_DROP
    }

    /// Whether the value's destructor may recurse further than any stack allows. Ask it of a value
    /// that failed to encode within `limit` bytes, which may have been before its deep part.
    fn is_too_deep_to_drop(&self, _limit: usize) -> bool {
        false
    }
}

/// Freeing fewer bytes than this takes some microseconds, however they are divided.
const SLOW_DROP: usize = 64 << 10;

/// Runs `body`, which holds some `T`s by value, on a stack that has room for them.
pub(crate) fn with_stack_for<T, R>(body: impl FnOnce() -> R) -> R {
    with_stack_above::<T, R>(2 << 10, body)
}

/// Like [`with_stack_for`], for a user's function, which leaves its own stack only if it must.
pub(crate) fn with_stack_for_call<T, R>(body: impl FnOnce() -> R) -> R {
    with_stack_above::<T, R>(64 << 10, body)
}

#[inline(always)]
fn with_stack_above<T, R>(threshold: usize, body: impl FnOnce() -> R) -> R {
    if size_of::<T>() <= threshold {
        return body();
    }
    run_on_large_stack(stack_size_for::<T>(), |_| body())
}

/// An unoptimised build keeps a copy of a value for each step that moves it.
fn stack_size_for<T>() -> usize {
    size_of::<T>().saturating_mul(128)
}

/// Byte strings of this size are sent from where they lie, and received in place.
const LARGE: usize = 4096;

/// An empty vector with room for `count` items, or an error where `Vec` would abort.
pub(super) fn reserve<T>(count: usize) -> Result<Vec<T>, MessageError> {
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

/// A part of a value that travels beside the message, which holds only its number.
#[cfg(feature = "loader")]
pub(crate) type Attachment = std::sync::Arc<dyn std::any::Any + Send + Sync>;
