//! How the errors and panics of the user's code become values that can travel.

use crate::process::{catch, clip, Codec, Decoder, Encoder, MessageError, PanicReport};

/// Any error of a dataset. Its text, with that of its sources, reaches the consumer.
pub type DatasetError = Box<dyn std::error::Error + Send + Sync>;

pub(super) type DatasetResult<T> = Result<T, DatasetError>;

/// Why one batch was not made or sent. The worker goes on.
#[derive(Clone, Debug)]
pub(super) enum BatchError {
    Failed(String),
    Panicked(PanicReport),
    Undelivered(MessageError),
}

/// The longest error text that reaches the consumer.
const MAX_MESSAGE: usize = 64 << 10;

/// Runs the user's code, and turns its error or panic into a value.
pub(super) fn attempt<T>(body: impl FnOnce() -> Result<T, DatasetError>) -> Result<T, BatchError> {
    catch(|| body().map_err(|error| BatchError::Failed(clip(describe(&error), MAX_MESSAGE))))
        .unwrap_or_else(|panic| Err(BatchError::Panicked(panic)))
}

/// An error's text, and that of each source that it does not already hold.
pub(super) fn describe(error: &DatasetError) -> String {
    /// A faulty `source` may lead in a circle.
    const MAX_SOURCES: usize = 32;
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()).take(MAX_SOURCES) {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}

impl Codec for BatchError {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        match self {
            Self::Failed(message) => encoder.put(&0_u8).and(encoder.put(message)),
            Self::Panicked(panic) => encoder.put(&1_u8).and(encoder.put(panic)),
            Self::Undelivered(error) => encoder.put(&2_u8).and(encoder.put(error)),
        }
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, MessageError> {
        match decoder.get::<u8>()? {
            0 => decoder.get().map(Self::Failed),
            1 => decoder.get().map(Self::Panicked),
            2 => decoder.get().map(Self::Undelivered),
            _ => Err(MessageError::malformed("an error has no kind")),
        }
    }
}
