//! Starting and joining threads, in a way that also works in a forked child.
//!
//! [`spawn_worker`] is for threads that run the user's tasks, and [`spawn`] for the crate's own
//! background work.

#[cfg(unix)]
mod gate;
#[cfg(unix)]
mod join_limit;
#[cfg(not(unix))]
mod no_signals;
mod options;
#[cfg(not(unix))]
mod portable;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
pub(super) mod stack;
#[cfg(unix)]
mod unix;

pub(crate) use options::Options;
#[cfg(unix)]
pub(crate) use {
    gate::{after_fork_in_child, after_fork_in_parent, before_fork},
    join_limit::with_bounded_joins,
    signals::*,
    unix::*,
};
#[cfg(not(unix))]
pub(crate) use {no_signals::SignalMask, portable::*};

/// Only Unix has forks, so no join needs a limit.
#[cfg(not(unix))]
pub(crate) fn with_bounded_joins(body: impl FnOnce()) {
    body();
}

/// The stack size for a worker that was given none: no less than std's threads, or those of a C
/// program, would get from the user's settings.
pub(crate) fn default_stack_size() -> usize {
    // As much as the main thread usually has, since a task may run on either.
    const LEAST: usize = 8 << 20;

    let size = stack_size_of_std().max(LEAST);
    #[cfg(unix)]
    let size = size.max(stack::default_of_c_library());
    size
}

/// The stack size of a thread that std starts.
pub(crate) fn stack_size_of_std() -> usize {
    let bytes = super::env::get(c"RUST_MIN_STACK");
    let size = bytes.and_then(|bytes| String::from_utf8(bytes).ok()?.parse().ok());
    size.unwrap_or(2 << 20)
}

/// Whether the process's memory limits leave room for stacks of this many `bytes`.
pub(crate) fn has_room_for(bytes: usize) -> bool {
    #[cfg(unix)]
    return stack::fits_with_room_to_spare(bytes);
    #[cfg(not(unix))]
    return bytes < isize::MAX as usize;
}
