//! The first frame in each direction. Each begins with the fingerprint of the sender's build.
//!
//! The parent's is sent at the spawn, and requests may follow it at once: a worker of another
//! build answers with its own fingerprint, and reads no further.

use crate::process::error::MessageError;
use crate::process::wire::{Decoder, Encoder};

/// What the parent tells a new worker.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkerConfig {
    pub(crate) message_limit: usize,
    pub(crate) memory_limit: u64,
    pub(crate) log_level: usize,
    /// The parent's process id, in its own pid namespace.
    pub(crate) parent_pid: u32,
}

pub(crate) fn hello(fingerprint: u64, config: Option<WorkerConfig>) -> Encoder<'static> {
    let mut body = Encoder::default();
    body.put_u64(fingerprint);
    if let Some(config) = config {
        body.put_u64(config.message_limit as u64);
        body.put_u64(config.memory_limit);
        body.put_u64(config.log_level as u64);
        body.put_u64(config.parent_pid.into());
    }
    body
}

/// Reads the start of a hello, and says whether its sender is our build.
pub(crate) fn is_from(fingerprint: u64, hello: &mut Decoder) -> bool {
    hello.get() == Ok(fingerprint)
}

/// Reads the rest of the parent's hello.
pub(crate) fn read_config(hello: Decoder) -> Result<WorkerConfig, MessageError> {
    let (message_limit, memory_limit, log_level, parent_pid): (u64, u64, u64, u64) =
        hello.finish()?;
    Ok(WorkerConfig {
        message_limit: message_limit as usize,
        memory_limit,
        log_level: log_level as usize,
        parent_pid: parent_pid as u32,
    })
}
