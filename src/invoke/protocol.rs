//! What a timed function and its caller send each other.

use std::time::Duration;

use crate::process::{Decoder, Encoder, MessageError, Panic, Wire};

// The first byte of each report.
pub(super) const SETUP_BEGAN: &u8 = &0;
pub(super) const SETUP_ENDED: &u8 = &1;
pub(super) const RETURNED: &u8 = &2;
pub(super) const PANICKED: &u8 = &3;
pub(super) const UNDELIVERED: &u8 = &4;

/// Adds the user's `value` to a message, unless it is over `limit`.
pub(super) fn with_value<'a>(
    mut message: Encoder<'a>,
    value: &'a impl Wire,
    limit: usize,
) -> Result<Encoder<'a>, MessageError> {
    let envelope = message.len();
    message.put(value)?;
    MessageError::check_size(message.len() - envelope, limit)?;
    Ok(message)
}

/// A message from a timed function to its caller.
pub(super) enum Report {
    SetupBegan,
    SetupEnded,
    Returned(Returned),
    Panicked(Panic),
    /// The worker could not read the argument, or could not send the result.
    Undelivered(MessageError),
}

impl Report {
    pub(super) fn read(mut body: Decoder) -> Result<Self, MessageError> {
        Ok(match &body.get()? {
            SETUP_BEGAN => Self::SetupBegan,
            SETUP_ENDED => Self::SetupEnded,
            RETURNED => Self::Returned(Returned {
                elapsed: body.get()?,
                result: body,
            }),
            PANICKED => Self::Panicked(body.finish()?),
            UNDELIVERED => Self::Undelivered(body.finish()?),
            _ => return Err(MessageError::malformed("a report has no kind")),
        })
    }
}

/// A function's result, still encoded.
pub(super) struct Returned {
    pub(super) elapsed: Duration,
    pub(super) result: Decoder,
}
