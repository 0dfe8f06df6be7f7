//! Tells a process whether it has forked since some moment.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::fork::hooks::Hooks;

// SeqCst throughout: if a fork copies a view, its increment of `BEGUN` must be seen by the check
// that follows the view's end, and its increment of `ENDED` not by the watch before the view.
static BEGUN: AtomicUsize = AtomicUsize::new(0);
static ENDED: AtomicUsize = AtomicUsize::new(0);

/// The count of finished forks when the watch began, or `None` if forks cannot be counted.
#[derive(Clone, Copy, Debug)]
pub(super) struct ForkWatch(Option<usize>);

impl ForkWatch {
    pub(super) fn start() -> Self {
        extern "C" fn before() {
            BEGUN.fetch_add(1, SeqCst);
        }
        extern "C" fn in_parent() {
            ENDED.fetch_add(1, SeqCst);
        }
        // The forks that other threads had begun never end here.
        extern "C" fn in_child() {
            ENDED.store(BEGUN.load(SeqCst), SeqCst);
        }
        // If they are registered twice, a fork counts twice, on both sides.
        static HOOKS: Hooks = Hooks::new(before, in_parent, in_child);
        Self(HOOKS.register().then(|| ENDED.load(SeqCst)))
    }

    /// Whether a fork was under way at any time since the start. It is true in the child too.
    pub(super) fn saw_fork(self) -> bool {
        self.0 != Some(BEGUN.load(SeqCst))
    }
}
