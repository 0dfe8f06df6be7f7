//! What a team is told when it is built.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::Arc;

use super::executor::ExecutorTask;
use crate::sys;

pub(crate) struct Config {
    /// The caller counts as thread 0; workers are numbered from 1.
    pub threads: usize,
    /// How many threads can run at once. Workers from this number up are *surplus*.
    pub cores: usize,
    pub spin: Spin,
    pub staffing: ThreadSource,
    pub guard: ForkGuard,
}

/// How long a thread spins before it sleeps, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spin {
    pub longest: u64,
    /// What a worker spins for instead, while jobs keep coming too late for `longest` to pay.
    pub shortest: u64,
}

/// Where workers get their threads.
pub(crate) enum ThreadSource {
    /// The team starts them.
    Own(ThreadConfig),
    /// The host lends them: a worker is woken by an errand, and sleeps by returning from it.
    Lent(Arc<dyn Fn(ExecutorTask) + Send + Sync>),
}

/// How a team starts a thread.
pub(crate) struct ThreadConfig {
    /// Each thread's name is this, a hyphen and its number.
    pub name: Cow<'static, str>,
    pub stack_size: usize,
    /// Runs on each new thread before its first job. It does not unwind.
    pub prepare: Box<dyn Fn(usize) + Send + Sync>,
}

impl ThreadSource {
    #[inline]
    pub(super) fn recipe(&self) -> Option<&ThreadConfig> {
        match self {
            Self::Own(recipe) => Some(recipe),
            Self::Lent(_) => None,
        }
    }
}

/// A word that changes when the team's other threads vanish, as they do in a forked child.
#[derive(Clone, Copy)]
pub(crate) struct ForkGuard {
    pub word: &'static AtomicU32,
    pub value: u32,
}

impl ForkGuard {
    #[inline]
    pub(super) fn holds(self) -> bool {
        // Relaxed: only this thread can have changed it.
        self.word.load(Relaxed) == self.value
    }

    /// Aborts if the word has changed. Going on would hang, or end the process as a success.
    #[inline]
    pub(super) fn check(self) {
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
