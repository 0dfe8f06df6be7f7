//! Tells the process that loaded this code from its forks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The process that loaded this code, or zero in its forks. The id also shows a fork that ran no
/// hooks. Relaxed: it is written only while nothing else here runs.
static LOADED_IN: AtomicU32 = AtomicU32::new(0);

/// Whether this is the process that loaded the code, and not a fork of it.
pub(crate) fn is_original_process() -> bool {
    let loaded_in = LOADED_IN.load(Relaxed);
    loaded_in != 0 && loaded_in == std::process::id()
}

/// Notes that this process loaded the code.
pub(super) fn remember() {
    LOADED_IN.store(std::process::id(), Relaxed);
}

/// For a forked child, which may one day be given the id that the original process had.
pub(super) fn forget() {
    LOADED_IN.store(0, Relaxed);
}
