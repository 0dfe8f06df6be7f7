//! What a pool builds its teams from.

use std::borrow::Cow;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::Arc;

use crate::fork::{ForkGuard, Generation};
use crate::runtime::{Config, Executor, SpinTime, ThreadConfig, ThreadSource};
use crate::schedule::tuning::{SHORT_SPIN_TIME, SPIN_TIME};
use crate::sys;

/// It never changes once a pool has it, so a fork cannot catch it half-written.
#[derive(Clone)]
pub(super) struct Settings {
    pub name: Cow<'static, str>,
    pub stack_size: usize,
    pub on_start: Option<Arc<dyn Fn(usize) + Send + Sync>>,
    pub spin: SpinTime,
    /// Counted when the setting is made: counting may take a lock that a child must not.
    pub physical_cores: Option<usize>,
    pub pin: bool,
    /// With the one process that may call it.
    pub executor: Option<(Generation, Executor)>,
}

impl Settings {
    pub(super) const DEFAULT: Self = Self {
        name: Cow::Borrowed("forkpool"),
        // As much as the main thread usually has, since a task may run on either.
        stack_size: 8 << 20,
        on_start: None,
        spin: SpinTime {
            longest: SPIN_TIME,
            shortest: SHORT_SPIN_TIME,
        },
        physical_cores: None,
        pin: false,
        executor: None,
    };

    pub(super) fn team_config(&self, threads: usize) -> Config {
        let generation = Generation::current();
        let (cores, source) = match &self.executor {
            Some((owner, executor)) if *owner == generation => {
                (threads, ThreadSource::Executor(executor.clone()))
            }
            _ => (sys::cpus::simultaneous(), self.own_threads(generation)),
        };
        Config {
            threads,
            cores,
            spin: self.spin,
            source,
            guard: ForkGuard::new(),
        }
    }

    fn own_threads(&self, generation: Generation) -> ThreadSource {
        let on_start = self.on_start.clone();
        let cpus = self.pin.then(sys::cpus::pinning_order).unwrap_or_default();
        let prepare = move |worker: usize| {
            if !cpus.is_empty() {
                sys::cpus::pin_to(cpus[worker % cpus.len()]);
            }
            if let Some(hook) = &on_start {
                std::mem::forget(catch_unwind(AssertUnwindSafe(|| hook(worker))));
            }
        };
        ThreadSource::Own(ThreadConfig {
            name: self.name.clone(),
            // A little more in each generation. glibc would otherwise hand a child the stack of one
            // of its parent's threads: that is slower, and overwrites what the child may still read.
            stack_size: self
                .stack_size
                .saturating_add(generation.depth() % 64 * (64 << 10)),
            prepare: Box::new(prepare),
        })
    }
}
