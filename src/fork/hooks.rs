//! Fork handlers that are registered on first use.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::sys::fork::{on_fork, Hook};

/// Threads that race to register the handlers may each do so, since a child could inherit a lock
/// held. So the handlers must bear being run more than once for a fork.
pub(crate) struct Hooks {
    before: Hook,
    in_parent: Hook,
    in_child: Hook,
    /// SeqCst: who reads true makes its next fork after the registration that came before the store.
    are_registered: AtomicBool,
}

impl Hooks {
    pub(crate) const fn new(before: Hook, in_parent: Hook, in_child: Hook) -> Self {
        Self {
            before,
            in_parent,
            in_child,
            are_registered: AtomicBool::new(false),
        }
    }

    /// Whether later forks run them. False if the C library is out of memory.
    pub(crate) fn register(&self) -> bool {
        if !self.are_registered.load(SeqCst)
            && on_fork(Some(self.before), Some(self.in_parent), self.in_child)
        {
            self.are_registered.store(true, SeqCst);
        }
        self.are_registered.load(SeqCst)
    }
}
