//! What a team keeps for each of its threads.

use super::deque::Deque;
use crate::schedule::tuning::PUBLIC_LEVELS;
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
    /// With room for `depth` frames before the deque has to allocate, in a team of `threads`.
    pub(super) fn new(depth: usize, threads: usize) -> Self {
        let deque = match cfg!(all(test, loom)) {
            // The models reach a deque's growth, and its private part, with their second frame.
            true => Deque::new(1, 1),
            false => Deque::new(depth, threads.ilog2() as usize + PUBLIC_LEVELS),
        };
        Self {
            deque,
            parker: Parker::default(),
            mailbox: AtomicU32::new(0),
            has_tasks: AtomicBool::new(false),
            watched: AtomicUsize::new(0),
        }
    }
}
