//! Tells a process whether it has forked since some moment.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::hooks;

// SeqCst throughout: if a fork copies something, its increment of `BEGUN` must be seen by a check
// that follows that thing's end, and its increment of `ENDED` not by a watch that began before it.
static BEGUN: AtomicUsize = AtomicUsize::new(0);
static ENDED: AtomicUsize = AtomicUsize::new(0);

/// The number of forks that had ended when the watch began, or `None` if forks cannot be seen.
#[derive(Clone, Copy, Debug)]
#[allow(dead_code)] // Only optional features watch.
pub(crate) struct ForkWatch(Option<usize>);

#[allow(dead_code)]
impl ForkWatch {
    pub(crate) fn start() -> Self {
        Self(hooks::register().then(|| ENDED.load(SeqCst)))
    }

    /// Whether a fork was under way at any time since the start. It is true in the child too.
    pub(crate) fn saw_fork(self) -> bool {
        self.0 != Some(BEGUN.load(SeqCst))
    }
}

pub(super) fn fork_begins() {
    BEGUN.fetch_add(1, SeqCst);
}

pub(super) fn fork_ends_in_parent() {
    ENDED.fetch_add(1, SeqCst);
}

/// The forks that other threads had begun never end in the child, so this ends them all.
pub(super) fn fork_ends_in_child() {
    ENDED.store(BEGUN.load(SeqCst), SeqCst);
}
