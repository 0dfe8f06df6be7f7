//! The trait of the values that travel, and how one is put into a message or taken out.

use super::buffer::{boxed, reserve};
use super::decoder::Decoder;
use super::encoder::Encoder;
use super::stack::with_stack_for;
use crate::process::error::MessageError;

/// A type whose values can travel to and from a worker process.
///
/// It is implemented for the integers, `f32`, `f64`, `bool`, `char`, `()`, `String`, `PathBuf`,
/// `OsString` and `Duration`, and for `Vec`, arrays, `Box`, `Option`, `Result` and tuples (of up
/// to 12) of such types. With the feature `serde`, the wrapper `Serde` carries any other type.
///
/// A value travels, or its call gives a [`MessageError`] and the worker lives on. On x86-64, aarch64
/// and riscv64, values are converted on a stack of the library's own, so a `Box<[f32; N]>` takes none
/// of yours. A value that is not boxed needs room for your own copies of it.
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
        with_stack_for::<Self, _>(|| boxed(Self::decode(decoder)?))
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

/// Implements [`Codec`] for structs, whose fields travel in the order given.
macro_rules! struct_codecs {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl $crate::process::Codec for $name {
            fn encode<'a>(
                &'a self,
                encoder: &mut $crate::process::Encoder<'a>,
            ) -> Result<(), $crate::process::MessageError> {
                $(encoder.put(&self.$field)?;)*
                Ok(())
            }

            fn decode(
                decoder: &mut $crate::process::Decoder,
            ) -> Result<Self, $crate::process::MessageError> {
                Ok(Self { $($field: decoder.get()?),* })
            }
        }
    )*};
}
pub(crate) use struct_codecs;

/// Freeing fewer bytes than this takes some microseconds, however they are divided.
pub(super) const SLOW_DROP: usize = 64 << 10;

impl<'a> Encoder<'a> {
    /// A message that holds `value`.
    pub(crate) fn of(value: &'a impl Wire) -> Result<Self, MessageError> {
        let mut encoder = Self::default();
        encoder.put(value)?;
        Ok(encoder)
    }

    pub(crate) fn put(&mut self, value: &'a impl Wire) -> Result<(), MessageError> {
        value.encode(self)?;
        self.end_value()
    }

    /// Appends a user's value, unless it takes more than `limit` bytes. It stores no more than that.
    pub(crate) fn put_within(
        &mut self,
        value: &'a impl Wire,
        limit: usize,
    ) -> Result<(), MessageError> {
        self.within(limit, |encoder| value.encode(encoder))
    }
}

impl Decoder {
    pub(crate) fn get<T: Wire>(&mut self) -> Result<T, MessageError> {
        T::decode(self)
    }

    /// Decodes the last value, and checks that nothing follows it.
    pub(crate) fn finish<T: Wire>(mut self) -> Result<T, MessageError> {
        self.check_whole()?;
        let value = self.get()?;
        match self.remaining() {
            0 => Ok(value),
            _ => Err(MessageError::malformed("bytes follow the last value")),
        }
    }
}
