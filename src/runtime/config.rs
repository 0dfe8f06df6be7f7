//! What a team is told when it is built.

use std::borrow::Cow;
use std::sync::Arc;

use super::source::WorkSource;
use crate::fork::ForkGuard;
use crate::schedule::tuning::{SHORT_SPIN_TIME, SPIN_TIME, YIELD_INTERVAL};
use crate::sys::thread::Options;

/// The fixed facts about one team.
pub(crate) struct Config {
    /// How many threads one call can have. Its caller is thread 0, and workers are numbered from 1.
    pub threads: usize,
    /// How many workers there are: one less than `threads`, unless the team's callers only wait.
    pub workers: usize,
    /// How many threads can run at once. Workers from this number up are *oversubscribed*. They would
    /// only take time from the others, so they get no share of a loop and never spin.
    pub cores: usize,
    pub spin: SpinTime,
    pub thread_source: ThreadSource,
    pub work_source: Option<Box<dyn WorkSource>>,
    /// Tells the process that built the team from its forked children.
    pub guard: ForkGuard,
}

impl Config {
    /// One more than the number of the last worker that has a core of its own.
    #[inline]
    pub(super) fn parallelism(&self) -> usize {
        (self.workers + 1).min(self.cores)
    }
}

/// How a thread spins before it sleeps, in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpinTime {
    pub longest: u64,
    /// What a worker spins for instead, while work keeps coming too late for `longest` to pay.
    pub shortest: u64,
    /// How often a thread that sees no work offers its core to others.
    pub yield_interval: u64,
}

impl SpinTime {
    pub(crate) const DEFAULT: Self = Self {
        longest: SPIN_TIME,
        shortest: SHORT_SPIN_TIME,
        yield_interval: YIELD_INTERVAL,
    };

    /// A time that the user has chosen, which does not adapt.
    pub(crate) fn fixed(self, nanos: u64) -> Self {
        Self {
            longest: nanos,
            shortest: nanos,
            ..self
        }
    }
}

/// Runs a closure on one of the host's threads, at some time or never.
pub(crate) type Executor = Arc<dyn Fn(Box<dyn FnOnce() + Send>) + Send + Sync>;

/// Where workers get their threads.
pub(crate) enum ThreadSource {
    /// The team starts them, at its first call.
    Own(ThreadConfig),
    /// The host lends them. A worker gives its thread back when it has nothing to do.
    Executor(Executor),
    /// Whoever built the team brings them.
    Builder,
}

/// How a team starts a thread.
pub(crate) struct ThreadConfig {
    /// Each thread's name is this, a hyphen and its number.
    pub name: Cow<'static, str>,
    pub options: Options,
    /// Runs on each new thread before its first task. It does not unwind.
    pub prepare: Box<dyn Fn(usize) + Send + Sync>,
}
