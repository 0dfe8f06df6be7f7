//! How many forks have begun and ended, as the hooks count them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

// SeqCst throughout: if a fork copies something, its increment of `BEGUN` must be seen by a check
// that follows that thing's end, and its increment of `ENDED` not by a watch that began before it.
static BEGUN: AtomicUsize = AtomicUsize::new(0);
static ENDED: AtomicUsize = AtomicUsize::new(0);

pub(super) fn begun() -> usize {
    BEGUN.load(SeqCst)
}

pub(super) fn ended() -> usize {
    ENDED.load(SeqCst)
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
