//! What a pool builds its teams from.

use std::borrow::Cow;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::creator::Creator;
use crate::fork::{ForkGuard, Generation};
use crate::runtime::{Config, Executor, SpinTime, ThreadConfig, ThreadSource};
use crate::sys;
use crate::sys::cpus::CpuSet;
use crate::sys::thread::{default_stack_size, Options, SignalMask};

/// It never changes once a pool has it, so a fork cannot catch it half-written.
#[derive(Clone)]
pub(super) struct Settings {
    pub name: Cow<'static, str>,
    /// `None` in the global pool.
    pub creator: Option<Creator>,
    /// `None` until the builder, or [`usual`](Self::usual), has looked up the default.
    pub stack_size: Option<usize>,
    /// Likewise.
    pub signal_mask: Option<SignalMask>,
    pub on_start: Option<Arc<dyn Fn(usize) + Send + Sync>>,
    /// In nanoseconds, if the builder or the environment has chosen a time.
    pub spin: Option<u64>,
    /// Counted when the pool is built: counting may take a lock that a child must not.
    pub physical_cores: Option<usize>,
    pub pin: bool,
    /// With the one process that may call it.
    pub executor: Option<(Generation, Executor)>,
}

impl Settings {
    pub(super) const DEFAULT: Self = Self {
        name: Cow::Borrowed("forkpool"),
        creator: None,
        stack_size: None,
        signal_mask: None,
        on_start: None,
        spin: None,
        physical_cores: None,
        pin: false,
        executor: None,
    };

    /// The processors that the pool's own threads run on.
    pub(super) fn cpus(&self) -> CpuSet {
        let creator = self.creator.as_ref();
        creator.map_or_else(CpuSet::of_process, Creator::cpus)
    }

    /// The settings of a global pool that nobody built.
    pub(super) fn usual() -> &'static Self {
        static USUAL: OnceBox<Settings> = OnceBox::new();
        USUAL.get_or_init(|| Box::new(Self::DEFAULT.with_defaults(None)))
    }

    /// Reads the environment and this thread's signal mask. That is done once, because each call
    /// into the C library costs a forked child a page fault.
    pub(super) fn with_defaults(mut self, block_signals: Option<bool>) -> Self {
        let blocks_by_default = || {
            let value = sys::env::get(c"FORKPOOL_BLOCK_SIGNALS");
            !value.is_some_and(|value| sys::env::trimmed(&value) == "0")
        };
        self.signal_mask = Some(if block_signals.unwrap_or_else(blocks_by_default) {
            SignalMask::for_workers()
        } else {
            SignalMask::of_this_thread()
        });
        self.spin = self.spin.or_else(spin_from_environment);
        self.stack_size.get_or_insert_with(default_stack_size);
        self
    }

    pub(super) fn spin_time(&self) -> SpinTime {
        (self.spin).map_or(SpinTime::DEFAULT, |nanos| SpinTime::DEFAULT.fixed(nanos))
    }

    pub(super) fn team_config(&self, threads: usize) -> Config {
        let generation = Generation::current();
        let (cores, source) = match &self.executor {
            Some((owner, executor)) if *owner == generation => {
                (threads, ThreadSource::Executor(executor.clone()))
            }
            _ => {
                let cpus = self.cpus();
                (cpus.simultaneous(), self.own_threads(cpus))
            }
        };
        #[cfg(instrumented)]
        let cores = cores.max(crate::sync::machine().cores());
        Config {
            threads,
            workers: threads - 1,
            cores,
            spin: self.spin_time(),
            thread_source: source,
            work_source: None,
            guard: ForkGuard::new(),
        }
    }

    fn own_threads(&self, cpus: CpuSet) -> ThreadSource {
        let on_start = self.on_start.clone();
        let pins = if self.pin {
            cpus.pinning_order()
        } else {
            Vec::new()
        };
        let prepare = move |worker: usize| {
            if !pins.is_empty() {
                sys::cpus::pin_to(pins[worker % pins.len()]);
            }
            if let Some(hook) = &on_start {
                std::mem::forget(catch_unwind(AssertUnwindSafe(|| hook(worker))));
            }
        };
        ThreadSource::Own(ThreadConfig {
            name: self.name.clone(),
            options: Options {
                stack_size: stack_size_here(self.stack_size),
                cpus,
                signal_mask: self.signal_mask.unwrap_or_else(SignalMask::for_workers),
                is_joined: true,
            },
            prepare: Box::new(prepare),
        })
    }
}

/// The spin time that `FORKPOOL_SPIN_MICROS` asks for, in nanoseconds, if that is a whole number.
pub(crate) fn spin_from_environment() -> Option<u64> {
    let micros: u64 = sys::env::number(c"FORKPOOL_SPIN_MICROS")?;
    Some(micros.saturating_mul(1_000))
}

/// The stack size for the threads that this process starts for a pool.
///
/// It is a little more in each generation. glibc would otherwise hand a child the stack of one of its
/// parent's threads: that is slower, and overwrites what the child may still read.
pub(crate) fn stack_size_here(requested: Option<usize>) -> usize {
    let extra = Generation::current().depth() % 64 * (64 << 10);
    requested
        .unwrap_or_else(default_stack_size)
        .saturating_add(extra)
}
