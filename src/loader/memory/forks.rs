//! Tells a process whether it has forked since some moment.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::sys::fork::on_fork;

// SeqCst throughout: if a fork copies a view, its increment of `BEGUN` must be seen by the check
// that follows the view's end, and its increment of `ENDED` not by the watch before the view.
static BEGUN: AtomicUsize = AtomicUsize::new(0);
static ENDED: AtomicUsize = AtomicUsize::new(0);
static IS_HOOKED: AtomicBool = AtomicBool::new(false);

/// A moment. It holds `None` if forks cannot be seen.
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
        // Racing threads may each register the hooks. A fork then counts twice, on both sides.
        if !IS_HOOKED.load(SeqCst) && on_fork(Some(before), Some(in_parent), in_child) {
            IS_HOOKED.store(true, SeqCst);
        }
        Self(IS_HOOKED.load(SeqCst).then(|| ENDED.load(SeqCst)))
    }

    /// Whether a fork was under way at any time since the start. It is true in the child too.
    pub(super) fn saw_fork(self) -> bool {
        self.0 != Some(BEGUN.load(SeqCst))
    }
}
