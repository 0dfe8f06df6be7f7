//! Carries any serde type.
//!
//! Each value starts with a [`Tag`], and fields and variants go by name, so untagged enums,
//! flattened structs and skipped fields all work. The format is our own because the usual ones that
//! describe themselves read `Some(None)` and `Some(())` back as `None`.

mod depth;
mod key;
mod read;
mod write;

use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::de::DeserializeOwned;
use serde::Serialize;

use self::read::{Reader, View};
use self::write::Writer;
use super::{stack_size_for, Codec, Decoder, Encoder, MessageError};
use crate::process::error::clip;
use crate::sys::process::large_stack::{run_on_large_stack, StackLimit};

/// At least this many items of a value are searched for a deep part. A `Serialize` may never end.
const SEARCHED_ITEMS: usize = 1 << 24;

/// Lets any type that implements serde's `Serialize` and `Deserialize` travel to and from a worker.
///
/// A type may lie within itself 512 deep. Large arrays of numbers travel faster outside the
/// wrapper, as in `(Serde<Config>, Vec<f32>)`.
///
/// ```
/// use forkpool::invoke::{Invoker, Serde};
/// use std::collections::BTreeMap;
///
/// forkpool::timed_fn! {
///     fn total(Serde(sizes): Serde<BTreeMap<String, u32>>) -> Result<u32, String> {
///         Ok(sizes.values().sum())
///     }
/// }
///
/// let sizes = BTreeMap::from([("m".to_owned(), 8), ("n".to_owned(), 4)]);
/// assert_eq!(Invoker::new().call(total, &Serde(sizes), None)?.value, 12);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serde<T>(pub T);

impl<T> From<T> for Serde<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

impl<T> Deref for Serde<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Serde<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Serialize + DeserializeOwned> Codec for Serde<T> {
    fn encode(&self, encoder: &mut Encoder<'_>) -> Result<(), MessageError> {
        run_on_large_stack(stack_size_for::<T>(), |stack| {
            (self.0.serialize(&mut Writer::new(encoder, stack))).map_err(|Error(error)| *error)
        })
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        decoder.check_whole()?;
        let (value, size) = run_on_large_stack(stack_size_for::<T>(), |stack| {
            read_value(decoder.rest(), stack)
        })
        .map_err(|Error(error)| *error)?;
        decoder.take(size)?;
        Ok(Self(value))
    }

    fn is_too_deep_to_drop(&self, limit: usize) -> bool {
        // The writer makes two parts of each item.
        let mut sink = Encoder::discarding(limit.max(SEARCHED_ITEMS).saturating_mul(2));
        // If the sink gives up, anything may lie in the rest.
        std::mem::needs_drop::<T>()
            && (self.encode(&mut sink))
                .is_err_and(|error| error.is_too_deep() || sink.check().is_err())
    }
}

/// Reads the value at the start of `bytes`, and says how many of them it takes.
///
/// Some types read back only what JSON would show them, such as a bare value where they wrote a
/// `Some`. So if the exact view fails, or may have gone wrong unnoticed, the other one is tried. Its
/// value is taken if that encodes to something more like the bytes that it came from.
fn read_value<T: Serialize + DeserializeOwned>(
    bytes: &[u8],
    stack: StackLimit,
) -> Result<(T, usize), Error> {
    let read = |view| {
        let mut reader = Reader::new(bytes, view, stack);
        let value = T::deserialize(&mut reader);
        (
            value.map(|value| (value, bytes.len() - reader.bytes.len())),
            reader.is_ambiguous,
        )
    };
    let likeness = |read: &Result<(T, usize), Error>| match read {
        Ok((value, size)) => Likeness::of(value, &bytes[..*size], stack),
        Err(Error(error)) if matches!(**error, MessageError::OutOfMemory { .. }) => {
            Err((**error).clone())
        }
        Err(_) => Ok(Likeness::None),
    };
    let (exact, is_ambiguous) = read(View::Exact);
    if exact.is_ok() && !is_ambiguous {
        return exact;
    }
    let to_beat = likeness(&exact)?;
    if to_beat == Likeness::SameBytes {
        return exact;
    }
    let (like_json, _) = read(View::LikeJson);
    match likeness(&like_json)? > to_beat {
        true => like_json,
        false => exact,
    }
}

/// How closely a value that was read encodes to the bytes that it came from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    None,
    SameSize,
    /// In any order, since a hash map's order does not survive.
    SameBytes,
}

impl Likeness {
    fn of(value: &impl Serialize, source: &[u8], stack: StackLimit) -> Result<Self, MessageError> {
        let mut copy = Encoder::default();
        let written = value.serialize(&mut Writer::new(&mut copy, stack));
        copy.check_stored()?;
        if written.is_err() || copy.len() != source.len() {
            return Ok(Self::None);
        }
        let mut surplus = [0_isize; 256];
        let mut count = |bytes: &[u8], step| {
            bytes
                .iter()
                .for_each(|&byte| surplus[usize::from(byte)] += step)
        };
        count(source, 1);
        copy.slices().for_each(|slice| count(&slice, -1));
        Ok(match surplus == [0; 256] {
            true => Self::SameBytes,
            false => Self::SameSize,
        })
    }
}

macro_rules! tags {
    ($($name:ident)*) => {
        /// What follows. A `Sequence` or a `Map` runs until an `End`. A unit variant is its name,
        /// and any other a `Map` from its name to its content.
        #[derive(Clone, Copy, PartialEq, Eq)]
        enum Tag { $($name),* }

        impl Tag {
            const ALL: &'static [Self] = &[$(Self::$name),*];
        }
    };
}
tags!(Unit False True U8 U16 U32 U64 U128 I8 I16 I32 I64 I128 F32 F64 Char Str Bytes None Some
    Sequence Map End);

impl Tag {
    fn is_signed(self) -> bool {
        matches!(
            self,
            Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::I128
        )
    }
}

/// Private, so that serde's error traits do not show on [`MessageError`].
#[derive(Debug)]
struct Error(Box<MessageError>);

impl From<MessageError> for Error {
    fn from(error: MessageError) -> Self {
        Self(Box::new(error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        let reason = clip(reason.to_string(), 4 << 10);
        MessageError::Unserializable { reason }.into()
    }
}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        MessageError::malformed(clip(reason.to_string(), 4 << 10)).into()
    }
}
