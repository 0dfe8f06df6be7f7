//! Building a pool with other settings than the defaults.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::context::from_outside;
use super::creator::Creator;
use super::global::global;
use super::handle::Pool;
use super::settings::Settings;
use crate::error::Error;
use crate::fork::Generation;
use crate::sys;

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
    nested: Option<bool>,
    block_signals: Option<bool>,
    physical_cores_only: bool,
    settings: Settings,
}

impl Pool {
    /// A pool of `threads` threads, of which the caller of each loop is one. 0 means the default.
    ///
    /// # Errors
    ///
    /// [`Error::TooManyThreads`].
    pub fn new(threads: usize) -> Result<Self, Error> {
        Self::builder().threads(threads).build()
    }

    /// A builder, for more settings than the count.
    pub fn builder() -> PoolBuilder {
        PoolBuilder::default()
    }
}

impl Default for PoolBuilder {
    fn default() -> Self {
        Self {
            threads: 0,
            child_threads: 0,
            nested: None,
            block_signals: None,
            physical_cores_only: false,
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

    /// Whether every loop on this pool is [`nested`](crate::Loop::nested). The default is no, unless
    /// `FORKPOOL_NESTED` is 1. The C library's loops never are.
    pub fn nested(mut self, nested: bool) -> Self {
        self.nested = Some(nested);
        self
    }

    /// Names the workers `prefix-1`, `prefix-2` and so on; the default prefix is `forkpool`. Linux keeps
    /// only the first 15 bytes of a name.
    pub fn thread_name(mut self, prefix: impl Into<String>) -> Self {
        self.settings.name = Cow::Owned(prefix.into());
        self
    }

    /// The room that a task has on a worker's stack, in bytes. Thread-local storage comes on top.
    ///
    /// The least is 128 KiB. The default is the largest of 8 MiB, `RUST_MIN_STACK` and the C
    /// library's default, which glibc takes from `ulimit -s`.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.settings.stack_size = Some(bytes);
        self
    }

    /// Whether workers block the signals that are sent to the process, so that the host's threads
    /// get them. The default is yes, unless `FORKPOOL_BLOCK_SIGNALS` is 0.
    ///
    /// With `false`, workers have the signal mask of the thread that builds the pool. Choose it if
    /// tasks spawn programs, which inherit the mask.
    ///
    /// ```
    /// let pool = forkpool::Pool::builder().block_signals(false).build()?;
    /// # Ok::<(), forkpool::Error>(())
    /// ```
    pub fn block_signals(mut self, block: bool) -> Self {
        self.block_signals = Some(block);
        self
    }

    /// Runs `hook` on each worker before its first task, with the worker's number, from 1.
    ///
    /// It runs again for the workers that start after a resize, a shutdown or a fork. It counts as
    /// a task, so its loops run inline. If it panics, the worker carries on. A floating-point mode
    /// that it sets does not reach tasks, which run in their caller's.
    pub fn on_thread_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.settings.on_start = Some(Arc::new(hook));
        self
    }

    /// About how long a waiting thread spins before it sleeps.
    ///
    /// By default that is 200 µs, or 2 µs while loops keep coming further apart than that, unless
    /// `FORKPOOL_SPIN_MICROS` gives a time. A time that is set in either way does not adapt.
    pub fn spin_time(mut self, time: Duration) -> Self {
        let nanos = u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        self.settings.spin = Some(nanos);
        self
    }

    /// Whether the default count is one thread for each physical core, rather than for each
    /// hardware thread. An explicit count and `FORKPOOL_NUM_THREADS` both override it.
    pub fn physical_cores_only(mut self, only: bool) -> Self {
        self.physical_cores_only = only;
        self
    }

    /// Whether each worker is bound to one of the pool's processors, on distinct physical
    /// cores first. The first is left for the caller, which is never pinned. It acts on Linux only.
    pub fn pin_threads(mut self, pin: bool) -> Self {
        self.settings.pin = pin;
        self
    }

    /// Borrows the host's threads instead of starting any.
    ///
    /// When a loop wants a worker, its caller hands `spawn` a closure. That helps with loops
    /// until none has come for the spin time and no join or scope is open, and returns. It may be run on any thread, at once,
    /// late or never: loops do not wait for it. The settings for a pool's own threads do not apply,
    /// and [`shutdown`](Pool::shutdown) tells running ones to return.
    ///
    /// A forked child never calls or drops an executor that it inherited. It starts its own threads.
    ///
    /// ```
    /// let pool = forkpool::Pool::builder()
    ///     .executor(|work| drop(std::thread::spawn(work)))
    ///     .build()?;
    /// pool.parallelize_1d(100, |_| {});
    /// # Ok::<(), forkpool::Error>(())
    /// ```
    pub fn executor(
        mut self,
        spawn: impl Fn(Box<dyn FnOnce() + Send>) + Send + Sync + 'static,
    ) -> Self {
        // The closures may outlive the pool.
        sys::pin_library();
        // The cell is what keeps a child from dropping it.
        let cell = crate::ForkLocal::new();
        cell.get_or_init(|| spawn);
        let executor = move |work| {
            if let Some(spawn) = cell.get() {
                spawn(work);
            }
        };
        self.settings.executor = Some((Generation::current(), Arc::new(executor)));
        self
    }

    /// Builds the pool, on this thread's processors. It starts no thread yet.
    ///
    /// # Errors
    ///
    /// [`Error::TooManyThreads`].
    pub fn build(mut self) -> Result<Pool, Error> {
        self.settings.creator = Some(Creator::this_thread());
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
        from_outside(|| {
            let pool = global();
            self.configure(pool)?;
            if let Some(registry) = pool.registry() {
                registry.retire_if(|_| true);
            }
            Ok(())
        })?
    }

    fn configure(mut self, pool: &Pool) -> Result<(), Error> {
        Error::check_count(self.threads.max(self.child_threads))?;
        if self.physical_cores_only {
            self.settings.physical_cores = Some(self.settings.cpus().physical_cores());
        }
        let settings = pool
            .settings
            .set(Box::new(self.settings.with_defaults(self.block_signals)));
        settings.map_err(|_| Error::AlreadyConfigured)?;
        pool.count.cap_children(self.child_threads);
        if let Some(nested) = self.nested {
            pool.nesting.set(nested);
        }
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
            .field("nested", &self.nested)
            .field("thread_name", &self.settings.name)
            .field("stack_size", &self.settings.stack_size)
            .field(
                "spin_time",
                &Duration::from_nanos(self.settings.spin_time().longest),
            )
            .field("block_signals", &self.block_signals)
            .field("physical_cores_only", &self.physical_cores_only)
            .field("pin_threads", &self.settings.pin)
            .finish_non_exhaustive()
    }
}
