//! The check that keeps a task's forked child from going on with its parent's work.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Generation;
use crate::sys;

/// Remembers one process, and tells cheaply whether this is still that process.
#[derive(Clone, Copy)]
pub(crate) struct ForkGuard {
    word: &'static AtomicU32,
    value: u32,
}

impl ForkGuard {
    pub(crate) fn new() -> Self {
        Self {
            value: Generation::current().bits(),
            word: Generation::word(),
        }
    }

    /// A guard that notices no fork, for models that pretend to make one.
    #[cfg(test)]
    #[allow(dead_code)]
    pub(crate) fn inert() -> Self {
        static WORD: AtomicU32 = AtomicU32::new(0);
        Self {
            word: &WORD,
            value: 0,
        }
    }

    /// False in a forked child, where the other threads have vanished.
    #[inline]
    pub(crate) fn holds(self) -> bool {
        // Relaxed: only this thread can have changed it.
        self.word.load(Relaxed) == self.value
    }

    /// Aborts in a forked child. Going on would hang, or end the process as a success.
    #[inline]
    pub(crate) fn check(self) {
        #[cold]
        fn abort() -> ! {
            sys::write_stderr(
                b"forkpool: a task forked and returned in the child; it must exec or _exit there\n",
            );
            std::process::abort()
        }

        if !self.holds() {
            abort();
        }
    }
}
