//! The first frame in each direction. Each begins with the fingerprint of the sender's build.
//!
//! The parent's is sent at the spawn, and requests may follow it at once: a worker of another
//! build answers with its own fingerprint, and reads no further.

use std::time::Duration;

use crate::process::wire::{struct_codecs, Decoder, Encoder};

/// What the parent tells a new worker, after its fingerprint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkerConfig {
    pub(crate) message_limit: usize,
    pub(crate) memory_limit: Option<u64>,
    pub(crate) log_level: usize,
    /// The parent's process id, in its own pid namespace.
    pub(crate) parent_pid: u32,
    pub(crate) number: Option<usize>,
    pub(crate) grace_period: Duration,
}

/// The start of a hello, which from a worker is all of it.
pub(crate) fn hello<'a>(fingerprint: u64) -> Encoder<'a> {
    let mut body = Encoder::default();
    body.put_u64(fingerprint);
    body
}

/// Reads the start of a hello, and says whether its sender is our build.
pub(crate) fn is_from(fingerprint: u64, hello: &mut Decoder) -> bool {
    hello.get() == Ok(fingerprint)
}

struct_codecs! {
    WorkerConfig { message_limit, memory_limit, log_level, parent_pid, number, grace_period }
}
