//! `Pool`, its builder, the global pool and the guard.

mod builder;
mod call;
mod context;
mod count;
mod creator;
mod global;
pub(crate) mod idle;
#[cfg(all(test, loom))]
mod models;
mod nesting;
mod registry;
mod retirement;
mod settings;

use std::fmt;
use std::num::NonZeroUsize;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use once_cell::race::OnceBox;

pub use builder::PoolBuilder;
pub(crate) use call::{run_first_task, run_loop, run_tasks};
pub use context::{
    as_task, is_guarded, is_inside, no_pool, set_thread_limit, thread_limit, with_max_threads,
    NoPoolGuard,
};
pub use count::env_thread_count;
pub(crate) use count::follow_omp_num_threads;
pub use global::{
    available_threads, global, set_child_thread_count, set_thread_count, shutdown, thread_count,
};
#[cfg(not(all(test, loom)))]
pub(crate) use {
    count::default as default_count, creator::Creator, global::capped_as_child,
    settings::stack_size_here,
};

use crate::error::Error;
use crate::fork::{ForkLocal, Generation};
use crate::runtime::context::{run_serially, with_pool, Context};
use crate::runtime::Team;
use crate::sync::const_unless_loom;
use crate::sys;
use context::from_outside;
use count::Count;
use nesting::Nesting;
use registry::Registry;
use settings::Settings;

/// A set of threads that runs loops, and that a forked child rebuilds on first use.
///
/// Most programs need only the global pool, which the crate's free functions use. A pool of your
/// own has its own thread count and [settings](PoolBuilder). Its threads start with its first loop,
/// and dropping it joins them.
///
/// ```
/// let pool = forkpool::Pool::new(2)?;
/// let mut squares = [0; 100];
/// pool.parallelize_chunks_mut(&mut squares, 1, |i, square| square[0] = i * i);
/// assert_eq!(squares[9], 81);
/// # Ok::<(), forkpool::Error>(())
/// ```
pub struct Pool {
    // These three are outside the registry, because a child reads them and never touches that.
    count: Count,
    nesting: Nesting,
    settings: OnceBox<Settings>,
    registry: ForkLocal<Arc<Registry>>,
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

    const_unless_loom! {
        fn unconfigured() -> Self {
            Self {
                count: Count::new(),
                nesting: Nesting::new(),
                settings: OnceBox::new(),
                registry: ForkLocal::new(),
            }
        }
    }

    /// The number of threads, with the caller. See [`thread_count`](crate::thread_count).
    #[inline]
    pub fn thread_count(&self) -> usize {
        self.count.get(|| self.default_count())
    }

    /// The threads that a loop started here would get. See
    /// [`available_threads`](crate::available_threads).
    pub fn available_threads(&self) -> usize {
        Self::threads_available_on(Some(self))
    }

    /// The same for `pool`, or with `None` for the free functions' pool.
    pub(crate) fn threads_available_on(pool: Option<&Self>) -> usize {
        let context = Context::current();
        let limit = context.thread_limit();
        if limit == 1 || Generation::current().is_raw() || !sys::HAS_THREADS {
            return 1;
        }
        if let Some(member) = call::member_of(pool, &context) {
            return member.live_threads().min(limit);
        }
        let pool = pool.unwrap_or_else(|| call::current_pool(&context));
        let live = run_serially(|| pool.registry.get().and_then(|it| it.live_threads()));
        live.unwrap_or_else(|| pool.thread_count()).min(limit)
    }

    /// Runs `body` on this thread, with this pool as the one that the free functions use: inside it,
    /// and in the tasks that it starts. This is how an application redirects a library's loops.
    ///
    /// ```
    /// let pool = forkpool::Pool::new(3)?;
    /// pool.install(|| {
    ///     assert_eq!(forkpool::available_threads(), 3);
    ///     forkpool::parallelize_1d(100, |_| {});
    /// });
    /// # Ok::<(), forkpool::Error>(())
    /// ```
    ///
    /// Unlike rayon's, it is not itself a task: `body` need not be `Send`, and may fork or resize the
    /// pool. Only [`global`] still names the global pool.
    #[inline]
    pub fn install<R>(&self, body: impl FnOnce() -> R) -> R {
        with_pool(std::ptr::from_ref(self).cast(), body)
    }

    /// Sets the number of threads. See [`set_thread_count`](crate::set_thread_count).
    ///
    /// # Errors
    ///
    /// [`Error::TooManyThreads`] or [`Error::InsideTask`].
    pub fn set_thread_count(&self, threads: usize) -> Result<(), Error> {
        let threads = NonZeroUsize::new(Error::check_count(threads)?);
        from_outside(|| {
            let threads = threads.map_or_else(|| self.default_count(), usize::from);
            self.count.set(threads);
            // The registry is built even if there is none, so that its lock orders this call with a
            // thread that is building a team from the old count.
            if let Some(registry) = self.registry() {
                registry.retire_if(|team| team.live_threads() != self.thread_count());
            }
        })
    }

    /// Caps the number of threads in forked children. See
    /// [`set_child_thread_count`](crate::set_child_thread_count).
    ///
    /// # Errors
    ///
    /// [`Error::TooManyThreads`].
    pub fn set_child_thread_count(&self, threads: usize) -> Result<(), Error> {
        self.count.cap_children(Error::check_count(threads)?);
        Ok(())
    }

    /// Joins the pool's threads. See [`shutdown`](crate::shutdown).
    pub fn shutdown(&self) {
        let _ = from_outside(|| self.registry.get().map(|it| it.shut_down()));
    }

    /// This process's registry, unless the process may not allocate one.
    #[inline]
    fn registry(&self) -> Option<&Arc<Registry>> {
        let build =
            || (!Generation::current().is_raw()).then(|| self.registry.get_or_init(Registry::new));
        self.registry.get().or_else(build)
    }

    #[cold]
    fn new_team(&self) -> Team {
        let settings = self.settings.get().unwrap_or_else(|| Settings::usual());
        Team::new(settings.team_config(self.thread_count()))
    }

    #[cold]
    fn default_count(&self) -> usize {
        // Finding the default allocates.
        if Generation::current().is_raw() || !sys::HAS_THREADS {
            return 1;
        }
        let default = Settings::DEFAULT;
        let settings = self.settings.get().unwrap_or(&default);
        count::default(&settings.cpus(), settings.physical_cores)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // Not left to the registry's own drop, which a fork handler's reference could put off.
        if let Some(registry) = self.registry.get() {
            registry.retire_if(|_| true);
        }
    }
}

// A panic leaves a pool usable, and its hooks only ever run where no panic of the caller reaches.
impl UnwindSafe for Pool {}
impl RefUnwindSafe for Pool {}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Pool")
            .field("thread_count", &self.thread_count())
            .finish_non_exhaustive()
    }
}
