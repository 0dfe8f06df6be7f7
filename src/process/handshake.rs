//! The first frame in each direction. Each begins with the fingerprint of the sender's build.
//!
//! The parent's is sent at the spawn, and requests may follow it at once: a worker of another
//! build answers with its own fingerprint, and reads no further.

use super::error::MessageError;
use super::wire::{Decoder, Encoder};

/// What the parent tells a new worker.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    pub(super) message_limit: usize,
    pub(super) memory_limit: u64,
    pub(super) log_level: usize,
}

pub(super) fn hello(fingerprint: u64, terms: Option<Terms>) -> Encoder<'static> {
    let mut body = Encoder::default();
    body.put_u64(fingerprint);
    if let Some(terms) = terms {
        body.put_u64(terms.message_limit as u64);
        body.put_u64(terms.memory_limit);
        body.put_u64(terms.log_level as u64);
    }
    body
}

/// Reads the start of a hello, and says whether its sender is our build.
pub(super) fn is_from(fingerprint: u64, hello: &mut Decoder) -> bool {
    hello.get() == Ok(fingerprint)
}

/// Reads the rest of the parent's hello.
pub(super) fn terms(hello: Decoder) -> Result<Terms, MessageError> {
    let (message_limit, memory_limit, log_level): (u64, u64, u64) = hello.finish()?;
    Ok(Terms {
        message_limit: message_limit as usize,
        memory_limit,
        log_level: log_level as usize,
    })
}
