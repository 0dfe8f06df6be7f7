//! What a team keeps for each of its threads.

use std::sync::Arc;

use super::deque::Deque;
use super::queue::Queue;
use crate::schedule::tuning::{FIRST_DEQUE_CAPACITY, PUBLIC_LEVELS};
use crate::sync::{AtomicBool, AtomicU32, AtomicUsize, Padded, Parker};

/// A worker has one for life. A caller has the one in the slot that it has leased.
pub(super) struct Place {
    /// Its frames.
    pub deque: Deque,
    /// Its spawned tasks.
    pub queue: Queue,
    /// Whether this is a caller whose call has tasks that may start others, on any thread.
    pub has_tasks: AtomicBool,
    /// The rest is apart from the lines that thieves poll.
    pub thread: Padded<ThreadState>,
}

/// How other threads reach the thread that is in a place.
#[derive(Default)]
pub(super) struct ThreadState {
    /// Whether there is one. See `Member::enter`.
    pub is_taken: AtomicBool,
    pub parker: Arc<Parker>,
    /// A worker's wake-up message, or zero. See `Sleep`.
    pub mailbox: AtomicU32,
    /// The watcher's note of what was waiting here at its last check.
    pub watched: AtomicUsize,
}

impl Place {
    /// A place in a team of `threads`.
    pub(super) fn new(threads: usize) -> Self {
        let deque = if cfg!(all(test, loom)) {
            // The models reach a deque's growth, and its private part, with their second frame.
            Deque::new(1, 1)
        } else {
            Deque::new(
                FIRST_DEQUE_CAPACITY,
                threads.ilog2() as usize + PUBLIC_LEVELS,
            )
        };
        Self {
            deque,
            queue: Queue::default(),
            has_tasks: AtomicBool::new(false),
            thread: Padded::default(),
        }
    }

    /// Whether a thief might find work here. It is only a hint.
    #[inline]
    pub(super) fn has_pending(&self) -> bool {
        self.deque.pending() > 0 || !self.queue.is_empty()
    }

    /// A number that stays the same while the same work is waiting here.
    #[inline]
    pub(super) fn serial(&self) -> usize {
        // A thread with a long queue runs one short call after another, which would hide the queue.
        if self.queue.is_empty() {
            self.deque.serial() << 1
        } else {
            self.queue.serial() << 1 | 1
        }
    }
}
