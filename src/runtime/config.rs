//! What a team is told when it is built.

use std::borrow::Cow;
use std::sync::Arc;

use crate::fork::ForkGuard;
use crate::sys::thread::Options;

pub(crate) struct Config {
    /// The caller counts as thread 0; workers are numbered from 1.
    pub threads: usize,
    /// How many threads can run at once. Workers from this number up are *oversubscribed*: they get
    /// no share of a loop and never spin, and only the watcher wakes them.
    pub cores: usize,
    pub spin: SpinTime,
    pub source: ThreadSource,
    pub guard: ForkGuard,
}

impl Config {
    /// How many threads have a core of their own, the caller among them.
    #[inline]
    pub(super) fn parallelism(&self) -> usize {
        self.threads.min(self.cores)
    }

    #[inline]
    pub(super) fn has_executor(&self) -> bool {
        matches!(self.source, ThreadSource::Executor(_))
    }
}

/// How long a thread spins before it sleeps, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpinTime {
    pub longest: u64,
    /// What a worker spins for instead, while work keeps coming too late for `longest` to pay.
    pub shortest: u64,
}

/// Runs a closure on one of the host's threads, at some time or never.
pub(crate) type Executor = Arc<dyn Fn(Box<dyn FnOnce() + Send>) + Send + Sync>;

/// Where workers get their threads.
pub(crate) enum ThreadSource {
    /// The team starts them.
    Own(ThreadConfig),
    /// The host lends them. A worker is woken by an executor task, and sleeps by returning from it.
    Executor(Executor),
    /// Whoever built the team has started them.
    Started,
}

/// How a team starts a thread.
pub(crate) struct ThreadConfig {
    /// Each thread's name is this, a hyphen and its number.
    pub name: Cow<'static, str>,
    pub options: Options,
    /// Runs on each new thread before its first job. It does not unwind.
    pub prepare: Box<dyn Fn(usize) + Send + Sync>,
}
