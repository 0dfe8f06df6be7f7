//! The settings of a thread that runs tasks.

use super::SignalMask;
use crate::sys::cpus::CpuSet;

/// What a worker starts with. It inherits none of these from the thread that happens to start it.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// The room for the body's own frames, in bytes.
    pub stack_size: usize,
    pub cpus: CpuSet,
    pub signal_mask: SignalMask,
    /// Whether some thread will wait for it to end.
    #[cfg_attr(not(unix), allow(dead_code))]
    pub is_joined: bool,
}
