//! Carries any serde type.
//!
//! Each value starts with a [`Tag`], and fields and variants go by name, so untagged enums,
//! flattened structs and skipped fields all work. The format is our own because the usual ones that
//! describe themselves read `Some(None)` and `Some(())` back as `None`.

mod read;
mod write;

use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::de::DeserializeOwned;
use serde::Serialize;

use super::{Codec, Decoder, Encoder, MessageError};
use crate::process::error::clip;

/// Lets any type that implements serde's `Serialize` and `Deserialize` travel to and from a worker.
///
/// Values may be nested 512 deep. Large arrays of numbers travel faster outside the wrapper, as in
/// `(Serde<Config>, Vec<f32>)`.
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
        (self.0.serialize(&mut write::Writer(encoder)))
            .map_err(|Error(reason)| MessageError::Unserializable { reason })
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        T::deserialize(&mut read::Reader::new(decoder))
            .map(Self)
            .map_err(|Error(reason)| MessageError::malformed(reason))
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

/// Private, so that serde's error traits do not show on [`MessageError`].
#[derive(Debug)]
struct Error(String);

impl From<MessageError> for Error {
    fn from(error: MessageError) -> Self {
        match error {
            MessageError::Malformed { reason } => Self(reason),
            other => Self(other.to_string()),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self(clip(reason.to_string(), 4 << 10))
    }
}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        serde::ser::Error::custom(reason)
    }
}
