//! The encoding of each standard type.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

use super::buffer::reserve;
use super::codec::{Codec, SLOW_DROP};
use super::decoder::Decoder;
use super::encoder::Encoder;
use crate::process::error::MessageError;

type Encoded = Result<(), MessageError>;

impl Codec for u8 {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Encoded {
        encoder.copy(&[*self]);
        Ok(())
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        Ok(decoder.take(1)?[0])
    }

    fn encode_all<'a>(items: &'a [Self], encoder: &mut Encoder<'a>) -> Encoded {
        encoder.borrow(items);
        Ok(())
    }

    fn decode_all(count: usize, decoder: &mut Decoder) -> Result<Vec<Self>, MessageError> {
        decoder.take_vec(count)
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Codec for $number {
            fn encode(&self, encoder: &mut Encoder<'_>) -> Encoded {
                encoder.copy(&self.to_ne_bytes());
                Ok(())
            }

            fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
                decoder.take_array().map(Self::from_ne_bytes)
            }

            #[allow(unsafe_code)]
            fn encode_all<'a>(items: &'a [Self], encoder: &mut Encoder<'a>) -> Encoded {
                // SAFETY: numbers have no padding, so all their bytes are initialised.
                encoder.borrow(unsafe {
                    std::slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items))
                });
                Ok(())
            }

            fn decode_all(count: usize, decoder: &mut Decoder) -> Result<Vec<Self>, MessageError> {
                let bytes = decoder.take(count.saturating_mul(size_of::<Self>()))?;
                let mut items = reserve(count)?;
                items.extend(bytes.chunks_exact(size_of::<Self>()).map(|chunk| {
                    Self::from_ne_bytes(chunk.try_into().expect("chunks are exact"))
                }));
                Ok(items)
            }
        }
    )*};
}
numbers!(u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

impl Codec for () {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Encoded {
        encoder.put(&0_u8)
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        match decoder.get::<u8>()? {
            0 => Ok(()),
            _ => Err(MessageError::malformed("a unit is not 0")),
        }
    }
}

impl Codec for bool {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Encoded {
        encoder.copy(&[u8::from(*self)]);
        Ok(())
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        match decoder.get::<u8>()? {
            0 => Ok(false),
            1 => Ok(true),
            _ => Err(MessageError::malformed("a flag is neither 0 nor 1")),
        }
    }
}

impl Codec for char {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Encoded {
        encoder.copy(&u32::from(*self).to_ne_bytes());
        Ok(())
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        Self::from_u32(decoder.get()?)
            .ok_or_else(|| MessageError::malformed("a char is out of range"))
    }
}

impl Codec for Duration {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Encoded {
        encoder.put_u64(self.as_secs());
        encoder.copy(&self.subsec_nanos().to_ne_bytes());
        Ok(())
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        match decoder.get()? {
            (seconds, nanos @ 0..=999_999_999) => Ok(Self::new(seconds, nanos)),
            _ => Err(MessageError::malformed("a duration is out of range")),
        }
    }
}

impl Codec for String {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Encoded {
        encoder.put_bytes(self.as_bytes());
        Ok(())
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        Self::from_utf8(decoder.get()?)
            .map_err(|_| MessageError::malformed("a string is not UTF-8"))
    }

    fn drop_cost(&self) -> usize {
        self.capacity()
    }
}

impl Codec for OsString {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Encoded {
        encoder.put_bytes(self.as_bytes());
        Ok(())
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        decoder.get().map(Self::from_vec)
    }

    fn drop_cost(&self) -> usize {
        self.capacity()
    }
}

impl Codec for PathBuf {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Encoded {
        encoder.put_bytes(self.as_os_str().as_bytes());
        Ok(())
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        decoder.get::<OsString>().map(Self::from)
    }

    fn drop_cost(&self) -> usize {
        self.capacity()
    }
}

fn encode_sequence<'a, T: Codec>(items: &'a [T], encoder: &mut Encoder<'a>) -> Encoded {
    encoder.put_u64(items.len() as u64);
    T::encode_all(items, encoder)
}

/// The cost of dropping `items`, which lie in an allocation of `own` bytes.
fn drop_cost_of<T: Codec>(items: &[T], own: usize) -> usize {
    if own >= SLOW_DROP || !std::mem::needs_drop::<T>() {
        return own;
    }
    (items.iter()).fold(own, |cost, item| cost.saturating_add(item.drop_cost()))
}

fn any_too_deep<T: Codec>(items: &[T], limit: usize) -> bool {
    std::mem::needs_drop::<T>() && items.iter().any(|item| item.is_too_deep_to_drop(limit))
}

fn wrong_length<T>(_: T) -> MessageError {
    MessageError::malformed("an array has the wrong length")
}

impl<T: Codec> Codec for Vec<T> {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Encoded {
        encode_sequence(self, encoder)
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        T::decode_all(decoder.count()?, decoder)
    }

    fn drop_cost(&self) -> usize {
        drop_cost_of(self, self.capacity() * size_of::<T>())
    }

    fn is_too_deep_to_drop(&self, limit: usize) -> bool {
        any_too_deep(self, limit)
    }
}

impl<T: Codec, const N: usize> Codec for [T; N] {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Encoded {
        encode_sequence(self, encoder)
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        Self::try_from(decoder.get::<Vec<T>>()?).map_err(wrong_length)
    }

    fn decode_boxed(decoder: &mut Decoder) -> Result<Box<Self>, MessageError> {
        decoder.get::<Vec<T>>()?.try_into().map_err(wrong_length)
    }

    fn drop_cost(&self) -> usize {
        drop_cost_of(self, 0)
    }

    fn is_too_deep_to_drop(&self, limit: usize) -> bool {
        any_too_deep(self, limit)
    }
}

impl<T: Codec> Codec for Box<T> {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Encoded {
        T::encode(self, encoder)
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        T::decode_boxed(decoder)
    }

    fn drop_cost(&self) -> usize {
        T::drop_cost(self).saturating_add(size_of::<T>())
    }

    fn is_too_deep_to_drop(&self, limit: usize) -> bool {
        T::is_too_deep_to_drop(self, limit)
    }
}

impl<T: Codec> Codec for Option<T> {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Encoded {
        encoder.copy(&[u8::from(self.is_some())]);
        self.iter().try_for_each(|value| encoder.put(value))
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        decoder.get::<bool>()?.then(|| decoder.get()).transpose()
    }

    fn drop_cost(&self) -> usize {
        self.as_ref().map_or(0, T::drop_cost)
    }

    fn is_too_deep_to_drop(&self, limit: usize) -> bool {
        any_too_deep(self.as_slice(), limit)
    }
}

impl<T: Codec, E: Codec> Codec for Result<T, E> {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Encoded {
        encoder.copy(&[u8::from(self.is_ok())]);
        match self {
            Ok(value) => encoder.put(value),
            Err(error) => encoder.put(error),
        }
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        if decoder.get()? {
            decoder.get().map(Ok)
        } else {
            decoder.get().map(Err)
        }
    }

    fn drop_cost(&self) -> usize {
        self.as_ref().map_or_else(E::drop_cost, T::drop_cost)
    }

    fn is_too_deep_to_drop(&self, limit: usize) -> bool {
        match self {
            Ok(value) => value.is_too_deep_to_drop(limit),
            Err(error) => error.is_too_deep_to_drop(limit),
        }
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Codec, $($rest: Codec),*> Codec for ($first, $($rest),*) {
            #[allow(non_snake_case)]
            fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Encoded {
                let ($first, $($rest),*) = self;
                $first.encode(encoder)?;
                $($rest.encode(encoder)?;)*
                Ok(())
            }

            fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
                Ok(($first::decode(decoder)?, $($rest::decode(decoder)?),*))
            }

            #[allow(non_snake_case)]
            fn drop_cost(&self) -> usize {
                let ($first, $($rest),*) = self;
                $first.drop_cost()$(.saturating_add($rest.drop_cost()))*
            }

            #[allow(non_snake_case)]
            fn is_too_deep_to_drop(&self, limit: usize) -> bool {
                let ($first, $($rest),*) = self;
                $first.is_too_deep_to_drop(limit) $(|| $rest.is_too_deep_to_drop(limit))*
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H I J K L);

/// A worker reports to its parent what it could not send or read.
impl Codec for MessageError {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Encoded {
        let (tag, size, limit, reason) = match self {
            Self::TooLarge { size, limit } => (0, *size, *limit, ""),
            Self::OutOfMemory { size } => (1, *size as u64, 0, ""),
            Self::Malformed { reason } => (2, 0, 0, reason.as_str()),
            Self::Unserializable { reason } => (3, 0, 0, reason.as_str()),
            Self::DescriptorsLost => (4, 0, 0, ""),
        };
        [tag, size, limit as u64]
            .into_iter()
            .for_each(|number| encoder.put_u64(number));
        encoder.put_bytes(reason.as_bytes());
        Ok(())
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        let (tag, size, limit, reason): (u64, u64, u64, String) = decoder.get()?;
        match tag {
            0 => Ok(Self::TooLarge {
                size,
                limit: limit as usize,
            }),
            1 => Ok(Self::OutOfMemory {
                size: size as usize,
            }),
            2 => Ok(Self::Malformed { reason }),
            3 => Ok(Self::Unserializable { reason }),
            4 => Ok(Self::DescriptorsLost),
            _ => Err(Self::malformed("an error has no kind")),
        }
    }
}
