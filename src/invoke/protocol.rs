//! What a timed function reports to its caller.

use std::time::Duration;

use crate::process::{struct_codecs, Decoder, MessageError, PanicReport};

// The first byte of each report.
pub(super) const SETUP_BEGAN: &u8 = &0;
pub(super) const SETUP_ENDED: &u8 = &1;
pub(super) const RETURNED: &u8 = &2;
pub(super) const PANICKED: &u8 = &3;
pub(super) const UNDELIVERED: &u8 = &4;
pub(super) const TORN_DOWN: &u8 = &5;

/// A message from a timed function to its caller.
pub(super) enum Report {
    /// Work begins that has the set-up's time limit: the set-up, or the tear-down after a failure.
    SetupBegan,
    SetupEnded,
    Returned(Returned),
    Panicked(PanicReport),
    /// The worker could not read the argument, or could not send the result.
    Undelivered(MessageError),
    /// The arguments, the set-up and the result have been dropped.
    TornDown,
}

impl Report {
    pub(super) fn read(mut body: Decoder) -> Result<Self, MessageError> {
        Ok(match &body.get()? {
            SETUP_BEGAN => Self::SetupBegan,
            SETUP_ENDED => Self::SetupEnded,
            RETURNED => Self::Returned(Returned {
                summary: body.get()?,
                result: body,
            }),
            PANICKED => Self::Panicked(body.finish()?),
            UNDELIVERED => Self::Undelivered(body.finish()?),
            TORN_DOWN => Self::TornDown,
            _ => return Err(MessageError::malformed("a report has no kind")),
        })
    }
}

/// A function's result, still encoded.
#[derive(Debug)]
pub(super) struct Returned {
    pub(super) summary: Summary,
    pub(super) result: Decoder,
}

/// What the caller needs to know about a result without decoding it.
#[derive(Debug)]
pub(super) struct Summary {
    pub(super) elapsed: Duration,
    /// `elapsed`, less any time for which the worker was stopped, frozen or waiting to log.
    pub(super) running: Duration,
    pub(super) is_error: bool,
    /// Whether one more report follows: `TornDown`, or a destructor's panic.
    pub(super) has_teardown: bool,
}

struct_codecs! {
    Summary { elapsed, running, is_error, has_teardown }
}
