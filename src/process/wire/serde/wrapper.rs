//! The public wrapper, and the choice between the two ways to read a value.

use std::ops::{Deref, DerefMut};

use serde::de::DeserializeOwned;
use serde::Serialize;

use super::error::SerdeError;
use super::read::{Reader, Reading};
use super::write::Writer;
use crate::process::error::MessageError;
use crate::process::wire::stack::stack_size_for;
use crate::process::wire::{Codec, Decoder, Encoder};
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
///
/// # What travels
///
/// Whatever round-trips through `serde_json` does, and so do `Some(None)`, NaN and keys of any type. A
/// value may be deserialized twice, to find out how its type wants to be read. These are refused, or
/// inside an untagged enum may arrive as another variant that accepts them:
///
/// - A type that reads a `Box<RawValue>` where it wrote an ordinary value, since there is no JSON text.
/// - A type that deserializes only from JSON-shaped data, if it also holds `Some(None)` or NaN, or comes
///   back with content of another size than it wrote.
///
/// If a type's own `Deserialize` runs out of memory, Rust aborts.
///
/// # Deep values
///
/// Sequences, maps and options with no named type between them may also lie 512 deep, and all levels
/// together 8,192. A deeper result is leaked in the worker, since its destructor could overflow any
/// stack.
///
/// A result that fails for another reason, such as its size, is searched for such a part before it is
/// dropped. The search ends at a `Serialize` that fails, and misses what follows. It also ends, and the
/// result is leaked, after as many items as the message limit has bytes, or 2²⁴ if that is more.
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
            (self.0.serialize(&mut Writer::new(encoder, stack))).map_err(|SerdeError(error)| *error)
        })
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        decoder.check_whole()?;
        let (value, size) = run_on_large_stack(stack_size_for::<T>(), |stack| {
            read_value(decoder.rest(), stack)
        })
        .map_err(|SerdeError(error)| *error)?;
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
) -> Result<(T, usize), SerdeError> {
    let read = |view| {
        let mut reader = Reader::new(bytes, view, stack);
        let value = T::deserialize(&mut reader);
        (
            value.map(|value| (value, bytes.len() - reader.bytes.len())),
            reader.is_ambiguous,
        )
    };
    let likeness = |read: &Result<(T, usize), SerdeError>| match read {
        Ok((value, size)) => Likeness::of(value, &bytes[..*size], stack),
        Err(SerdeError(error)) if matches!(**error, MessageError::OutOfMemory { .. }) => {
            Err((**error).clone())
        }
        Err(_) => Ok(Likeness::None),
    };
    let (exact, is_ambiguous) = read(Reading::Exact);
    if exact.is_ok() && !is_ambiguous {
        return exact;
    }
    let to_beat = likeness(&exact)?;
    if to_beat == Likeness::SameBytes {
        return exact;
    }
    let (like_json, _) = read(Reading::LikeJson);
    if likeness(&like_json)? > to_beat {
        like_json
    } else {
        exact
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
        Ok(if surplus == [0; 256] {
            Self::SameBytes
        } else {
            Self::SameSize
        })
    }
}
