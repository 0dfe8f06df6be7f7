//! The error type of our serializer and deserializer.

use std::fmt;

use crate::process::error::{clip, MessageError};

/// Private, so that serde's error traits do not show on [`MessageError`].
#[derive(Debug)]
pub(super) struct SerdeError(pub(super) Box<MessageError>);

impl From<MessageError> for SerdeError {
    fn from(error: MessageError) -> Self {
        Self(Box::new(error))
    }
}

impl fmt::Display for SerdeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for SerdeError {}

impl serde::ser::Error for SerdeError {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        let reason = clip(reason.to_string(), 4 << 10);
        MessageError::Unserializable { reason }.into()
    }
}

impl serde::de::Error for SerdeError {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        MessageError::malformed(clip(reason.to_string(), 4 << 10)).into()
    }
}
