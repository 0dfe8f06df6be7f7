//! A pool's settings.

use std::borrow::Cow;
use std::fmt;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use super::context::InsidePool;
use super::{global, Pool};
use crate::error::Error;
use crate::fork::Generation;
use crate::runtime::{Config, ExecutorTask, ForkGuard, Spin, ThreadConfig, ThreadSource};
use crate::sys;

type Executor = Arc<dyn Fn(ExecutorTask) + Send + Sync>;

/// What a child builds its team from. It never changes, so a fork cannot catch it half-written.
#[derive(Clone)]
pub(super) struct Settings {
    name: Cow<'static, str>,
    stack_size: usize,
    on_start: Option<Arc<dyn Fn(usize) + Send + Sync>>,
    spin: Spin,
    /// Counted when the setting is made: counting may take a lock that a child must not.
    pub physical_cores: Option<usize>,
    pin: bool,
    /// With the one process that may call it.
    executor: Option<(Generation, Executor)>,
}

impl Settings {
    pub(super) const DEFAULT: Self = Self {
        name: Cow::Borrowed("forkpool"),
        // As much as the main thread usually has, since a task may run on either.
        stack_size: 8 << 20,
        on_start: None,
        spin: Spin {
            longest: 200_000,
            shortest: 2_000,
        },
        physical_cores: None,
        pin: false,
        executor: None,
    };

    pub(super) fn team_config(&self, threads: usize) -> Config {
        let generation = Generation::current();
        let (cores, staffing) = match &self.executor {
            Some((owner, executor)) if *owner == generation => {
                (threads, ThreadSource::Lent(executor.clone()))
            }
            _ => (sys::cpus::simultaneous(), self.own_staffing(generation)),
        };
        Config {
            threads,
            cores,
            spin: self.spin,
            staffing,
            guard: ForkGuard {
                word: Generation::word(),
                value: generation.bits(),
            },
        }
    }

    fn own_staffing(&self, generation: Generation) -> ThreadSource {
        let on_start = self.on_start.clone();
        let cpus = self.pin.then(sys::cpus::pinning_order).unwrap_or_default();
        let prepare = move |worker: usize| {
            // For the rest of the thread's life, its destructors included.
            std::mem::forget(InsidePool::enter());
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

/// Builds a [`Pool`]. A forked child's threads get the same settings.
///
/// ```
/// let pool = forkpool::Pool::builder()
///     .threads(4)
///     .thread_name("gemm")
///     .stack_size(1 << 20)
///     .build()?;
/// assert_eq!(pool.thread_count(), 4);
/// # Ok::<(), forkpool::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct PoolBuilder {
    threads: usize,
    child_threads: usize,
    settings: Settings,
}

impl Default for PoolBuilder {
    fn default() -> Self {
        Self {
            threads: 0,
            child_threads: 0,
            settings: Settings::DEFAULT,
        }
    }
}

impl PoolBuilder {
    /// The number of threads, of which the caller of each loop is one. 0 means the default.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// The most threads in a forked child. See
    /// [`set_child_thread_count`](crate::set_child_thread_count).
    pub fn child_threads(mut self, threads: usize) -> Self {
        self.child_threads = threads;
        self
    }

    /// Names the workers `prefix-1`, `prefix-2` and so on; the default prefix is `forkpool`. A name
    /// is cut to 15 bytes, which is all that Linux keeps.
    pub fn thread_name(mut self, prefix: impl Into<String>) -> Self {
        self.settings.name = Cow::Owned(prefix.into());
        self
    }

    /// Each worker's stack size in bytes. The default is 8 MiB, and the least is 128 KiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.settings.stack_size = bytes;
        self
    }

    /// Runs `hook` on each worker before its first task, with the worker's number, from 1.
    ///
    /// It runs again for the workers that start after a resize, a shutdown or a fork. It counts as
    /// a task, so its loops run inline. If it panics, the worker carries on.
    pub fn on_thread_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.settings.on_start = Some(Arc::new(hook));
        self
    }

    /// About how long a waiting thread spins before it sleeps.
    ///
    /// By default that is 200 µs, or 2 µs while loops keep coming further apart than that. A time
    /// set here does not adapt.
    pub fn spin_time(mut self, time: Duration) -> Self {
        let nanos = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        self.settings.spin = Spin {
            longest: nanos,
            shortest: nanos,
        };
        self
    }

    /// Whether the default count is one thread for each physical core, rather than for each
    /// hardware thread. An explicit count and `FORKPOOL_NUM_THREADS` both override it.
    pub fn physical_cores_only(mut self, only: bool) -> Self {
        self.settings.physical_cores = only.then(sys::cpus::physical);
        self
    }

    /// Whether each worker is bound to one processor of the affinity mask, on distinct physical
    /// cores first. The first is left for the caller, which is never pinned. It acts on Linux only.
    pub fn pin_threads(mut self, pin: bool) -> Self {
        self.settings.pin = pin;
        self
    }

    /// Borrows the host's threads instead of starting any.
    ///
    /// When a loop wants a worker, its caller hands `spawn` an errand. The errand helps with loops
    /// until none has come for the spin time, and returns. It may be run on any thread, at once,
    /// late or never: loops do not wait for it. The settings for a pool's own threads do not apply,
    /// and [`shutdown`](Pool::shutdown) tells running errands to return.
    ///
    /// A forked child never calls or drops an executor that it inherited. It starts its own threads.
    ///
    /// ```
    /// let pool = forkpool::Pool::builder()
    ///     .executor(|errand| drop(std::thread::spawn(errand)))
    ///     .build()?;
    /// pool.parallelize_1d(100, |_| {});
    /// # Ok::<(), forkpool::Error>(())
    /// ```
    pub fn executor(
        mut self,
        spawn: impl Fn(Box<dyn FnOnce() + Send>) + Send + Sync + 'static,
    ) -> Self {
        // An errand may outlive the pool.
        sys::pin_library();
        // The cell is what keeps a child from dropping it.
        let cell = crate::ForkLocal::new();
        cell.get_or_init(|| spawn);
        let executor = move |errand: ExecutorTask| {
            if let Some(spawn) = cell.get() {
                spawn(Box::new(move || {
                    // Run on the spot, by a loop's own caller, it would only be in that loop's way.
                    if let Ok(_inside) = InsidePool::enter_from_outside() {
                        errand.run();
                    }
                }));
            }
        };
        self.settings.executor = Some((Generation::current(), Arc::new(executor)));
        self
    }

    /// Builds the pool. It starts no thread yet.
    ///
    /// # Errors
    ///
    /// [`Error::TooManyThreads`].
    pub fn build(self) -> Result<Pool, Error> {
        let pool = Pool::unconfigured();
        self.configure(&pool)?;
        Ok(pool)
    }

    /// Gives these settings to the global pool, whose running workers are replaced. This is for
    /// programs rather than libraries, since it works once.
    ///
    /// # Errors
    ///
    /// [`Error::TooManyThreads`], [`Error::InsideTask`] or [`Error::AlreadyConfigured`].
    pub fn build_global(self) -> Result<(), Error> {
        let _inside = InsidePool::enter_from_outside()?;
        let pool = global();
        self.configure(pool)?;
        if let Some(registry) = pool.registry() {
            registry.retire_if(|_| true);
        }
        Ok(())
    }

    fn configure(self, pool: &Pool) -> Result<(), Error> {
        Error::check_count(self.threads.max(self.child_threads))?;
        let settings = pool.settings.set(Box::new(self.settings));
        settings.map_err(|_| Error::AlreadyConfigured)?;
        pool.count.cap_children(self.child_threads);
        pool.count.set(match self.threads {
            0 => pool.default_count(),
            threads => threads,
        });
        Ok(())
    }
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("PoolBuilder")
            .field("threads", &self.threads)
            .field("child_threads", &self.child_threads)
            .field("thread_name", &self.settings.name)
            .field("stack_size", &self.settings.stack_size)
            .field(
                "spin_time",
                &Duration::from_nanos(self.settings.spin.longest),
            )
            .field("physical_cores", &self.settings.physical_cores)
            .field("pin_threads", &self.settings.pin)
            .finish_non_exhaustive()
    }
}
