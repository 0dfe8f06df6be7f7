//! What a team keeps for each of its threads.

use super::deque::Deque;
use crate::sync::{AtomicBool, AtomicU32, AtomicUsize, Parker};

/// A worker has one for life. A caller has the one in the slot that it has leased.
pub(super) struct Place {
    pub deque: Deque,
    pub parker: Parker,
    /// A worker's wake-up message, or zero. See `Sleep`.
    pub mailbox: AtomicU32,
    /// Whether this caller is in a call whose tasks may start others on any thread.
    pub has_tasks: AtomicBool,
    /// The watcher's note of what was waiting in the deque at its last check.
    pub watched: AtomicUsize,
}

impl Place {
    /// With room for `depth` frames before the deque has to allocate.
    pub(super) fn new(depth: usize) -> Self {
        Self {
            // The models reach a deque's growth with their second frame.
            deque: Deque::new(if cfg!(all(test, loom)) { 1 } else { depth }),
            parker: Parker::default(),
            mailbox: AtomicU32::new(0),
            has_tasks: AtomicBool::new(false),
            watched: AtomicUsize::new(0),
        }
    }
}
