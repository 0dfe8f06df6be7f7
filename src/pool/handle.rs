//! `Pool`: a thread count and settings, and whichever team they have in this process.

use std::fmt;
use std::num::NonZeroUsize;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::context::from_outside;
use super::count::{self, Count};
use super::nesting::Nesting;
use super::registry::Registry;
use super::settings::Settings;
use crate::error::Error;
use crate::fork::{ForkLocal, Generation};
use crate::runtime::context::Context;
use crate::runtime::{Env, Team};
use crate::sync::const_unless_loom;
use crate::sys;

/// A set of threads that runs loops, and that a forked child rebuilds on first use.
///
/// Most programs need only the global pool, which the crate's free functions use. A pool of your
/// own has its own thread count and [settings](crate::PoolBuilder). Its threads start with its first loop,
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
    pub(super) count: Count,
    pub(super) nesting: Nesting,
    pub(super) settings: OnceBox<Settings>,
    pub(super) registry: ForkLocal<Arc<Registry>>,
}

impl Pool {
    const_unless_loom! {
        pub(super) fn unconfigured() -> Self {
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
    /// pool. Only [`global`](crate::global) still names the global pool.
    #[inline]
    pub fn install<R>(&self, body: impl FnOnce() -> R) -> R {
        Context::with(|outer| {
            if self.is_named_by(&outer) {
                return body();
            }
            let env = self.named_in(outer.env);
            outer.in_other_pool(&env).run(body)
        })
    }

    /// Whether the free functions use this pool in `context`, because it has been installed or called.
    #[inline]
    pub(super) fn is_named_by(&self, context: &Context<'_>) -> bool {
        context
            .env
            .pool
            .is_some_and(|pool| std::ptr::addr_eq(pool, self))
    }

    /// `env`, with this as the pool of the free functions.
    #[inline]
    pub(super) fn named_in<'a>(&'a self, env: &Env<'a>) -> Env<'a> {
        Env {
            pool: Some(self),
            ..*env
        }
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
    pub(super) fn registry(&self) -> Option<&Arc<Registry>> {
        let build =
            || (!Generation::current().is_raw()).then(|| self.registry.get_or_init(Registry::new));
        self.registry.get().or_else(build)
    }

    #[cold]
    pub(super) fn new_team(&self) -> Arc<Team> {
        let settings = self.settings.get().unwrap_or_else(|| Settings::usual());
        Team::new(settings.team_config(self.thread_count()))
    }

    #[cold]
    pub(super) fn default_count(&self) -> usize {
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
