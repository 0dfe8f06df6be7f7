//! How many forks have begun and ended, as the hooks count them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

// SeqCst throughout: if a fork copies something, its increment of `BEGUN` must be seen by a check
// that follows that thing's end, and its increment of `ENDED` not by a watch that began before it.
// loom cannot check that: the other side is the kernel's copy of the process, and loom treats a SeqCst
// access as a mere acquire or release.
static BEGUN: AtomicUsize = AtomicUsize::new(0);
static ENDED: AtomicUsize = AtomicUsize::new(0);

pub(super) fn begun() -> usize {
    // No model: see the note on the counts.
    BEGUN.load(SeqCst)
}

pub(super) fn ended() -> usize {
    // No model: see the note on the counts.
    ENDED.load(SeqCst)
}

pub(super) fn fork_begins() {
    // No model: see the note on the counts.
    BEGUN.fetch_add(1, SeqCst);
}

pub(super) fn fork_ends_in_parent() {
    // No model: see the note on the counts.
    ENDED.fetch_add(1, SeqCst);
}

/// The forks that other threads had begun never end in the child, so this ends them all.
pub(super) fn fork_ends_in_child() {
    // No model: see the note on the counts.
    ENDED.store(BEGUN.load(SeqCst), SeqCst);
}
