//! Starting and joining threads, in a way that also works in a forked child.
//!
//! [`spawn_worker`] is for threads that run the user's tasks, and [`spawn`] for the crate's own
//! background work.

#[cfg(unix)]
mod gate;
#[cfg(not(unix))]
mod portable;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
pub(super) mod stack;
#[cfg(unix)]
mod unix;

#[cfg(not(unix))]
pub(crate) use portable::*;
#[cfg(unix)]
pub(crate) use {
    gate::{after_fork_in_child, after_fork_in_parent, before_fork},
    signals::*,
    unix::*,
};

#[cfg(target_os = "linux")]
pub(crate) use gate::is_original_process;

use super::cpus::CpuSet;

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

/// The stack size for a worker that was given none: no less than std's threads, or those of a C
/// program, would get from the user's settings.
pub(crate) fn default_stack_size() -> usize {
    // As much as the main thread usually has, since a task may run on either.
    const LEAST: usize = 8 << 20;

    let of_std = super::env::get(c"RUST_MIN_STACK")
        .and_then(|bytes| String::from_utf8(bytes).ok()?.parse().ok());
    let size = of_std.unwrap_or(0).max(LEAST);
    #[cfg(unix)]
    let size = size.max(stack::default_of_c_library());
    size
}
