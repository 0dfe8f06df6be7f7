//! The settings of a new pool.

use std::any::Any;
use std::{fmt, io, thread};

use forkpool::__rayon::{Pool, Settings};

use crate::error::{Cause, ThreadPoolBuildError};
use crate::thread::{CustomSpawn, DefaultSpawn, ThreadBuilder, ThreadSpawn};
use crate::{environment, global, ThreadPool};

/// Builds a [`ThreadPool`], or the global pool.
///
/// A forked child starts the pool's threads again with the same names, stack size and handlers.
///
/// ```
/// let pool = rayon_core::ThreadPoolBuilder::new().num_threads(3).build()?;
/// assert_eq!(pool.install(rayon_core::current_num_threads), 3);
/// # Ok::<(), rayon_core::ThreadPoolBuildError>(())
/// ```
pub struct ThreadPoolBuilder<S = DefaultSpawn> {
    settings: Settings,
    name: Option<Box<dyn FnMut(usize) -> String>>,
    spawn: S,
}

impl Default for ThreadPoolBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl ThreadPoolBuilder {
    /// A builder with the default settings.
    pub fn new() -> Self {
        Self {
            settings: Settings::default(),
            name: None,
            spawn: DefaultSpawn,
        }
    }

    /// Calls `with_pool` with a pool whose threads may borrow from the caller, and joins them.
    ///
    /// Each thread calls `wrapper`, which must call [`ThreadBuilder::run`]. In a child that is
    /// forked inside `with_pool`, the pool works on threads that have not been through `wrapper`.
    /// Such a child must exit before `with_pool` returns: the threads to join are its parent's.
    pub fn build_scoped<W, F, R>(self, wrapper: W, with_pool: F) -> Result<R, ThreadPoolBuildError>
    where
        W: Fn(ThreadBuilder) + Sync,
        F: FnOnce(&ThreadPool) -> R,
    {
        let wrapper = &wrapper;
        thread::scope(|scope| {
            let spawn = |worker: ThreadBuilder| {
                let mut builder = thread::Builder::new();
                if let Some(name) = worker.name() {
                    builder = builder.name(name.into());
                }
                if let Some(size) = worker.stack_size() {
                    builder = builder.stack_size(size);
                }
                builder.spawn_scoped(scope, || wrapper(worker)).map(drop)
            };
            Ok(with_pool(&self.spawn_handler(spawn).build()?))
        })
    }
}

impl<S: ThreadSpawn> ThreadPoolBuilder<S> {
    /// Starts a pool's threads.
    ///
    /// # Errors
    ///
    /// If a thread cannot be started, or [`use_current_thread`](Self::use_current_thread) was asked
    /// of a thread that is in a pool.
    pub fn build(self) -> Result<ThreadPool, ThreadPoolBuildError> {
        self.start().map(ThreadPool)
    }

    /// Builds the global pool, which would otherwise get the default settings on first use.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), or if this process or an ancestor has built the global pool.
    pub fn build_global(mut self) -> Result<(), ThreadPoolBuildError> {
        let settings = &mut self.settings;
        let threads_are_special = S::IS_CUSTOM
            || self.name.is_some()
            || settings.stack_size.is_some()
            || settings.start_handler.is_some()
            || settings.exit_handler.is_some()
            || settings.use_current_thread;
        settings.caller_works = !threads_are_special && environment::lets_caller_work();
        settings.is_global = true;
        global::set(|| self.start())
    }

    fn start(self) -> Result<Pool, ThreadPoolBuildError> {
        let Self {
            mut settings,
            mut name,
            mut spawn,
        } = self;
        if settings.use_current_thread && crate::current_thread_index().is_some() {
            return Err(ThreadPoolBuildError(Cause::ThreadInAnotherPool));
        }
        settings.default_threads = environment::thread_count();
        let mut name = |index| name.as_mut().map(|name| name(index));
        Pool::start(settings, &mut name, &mut |worker| {
            spawn.spawn(ThreadBuilder(worker))
        })
        .map_err(|error| ThreadPoolBuildError(Cause::Spawn(error)))
    }
}

impl<S> ThreadPoolBuilder<S> {
    /// Has `spawn` start each thread, which must call [`ThreadBuilder::run`].
    ///
    /// It is called only while the pool is built. A forked child starts threads of its own.
    pub fn spawn_handler<F>(self, spawn: F) -> ThreadPoolBuilder<CustomSpawn<F>>
    where
        F: FnMut(ThreadBuilder) -> io::Result<()>,
    {
        ThreadPoolBuilder {
            settings: self.settings,
            name: self.name,
            spawn: CustomSpawn(spawn),
        }
    }

    /// Names each thread after its index.
    pub fn thread_name<F>(mut self, closure: F) -> Self
    where
        F: FnMut(usize) -> String + 'static,
    {
        self.name = Some(Box::new(closure));
        self
    }

    /// Sets the number of threads, which is cut to [`max_num_threads`](crate::max_num_threads).
    ///
    /// With 0, the default, it is `RAYON_NUM_THREADS` or the older `RAYON_RS_NUM_CPUS`, and
    /// otherwise the count of a default forkpool.
    pub fn num_threads(mut self, num_threads: usize) -> Self {
        self.settings.threads = num_threads;
        self
    }

    /// Makes the building thread the pool's thread 0, for the rest of its life.
    ///
    /// No handler is called for it, and it runs jobs only while it waits in a parallel call or
    /// yields. The pool's memory is never freed.
    pub fn use_current_thread(mut self) -> Self {
        self.settings.use_current_thread = true;
        self
    }

    /// Receives the panics that have no caller to reach: those of detached jobs and of the start
    /// and exit handlers. Without a handler, or if it panics itself, the process aborts.
    pub fn panic_handler<H>(mut self, panic_handler: H) -> Self
    where
        H: Fn(Box<dyn Any + Send>) + Send + Sync + 'static,
    {
        self.settings.panic_handler = Some(Box::new(panic_handler));
        self
    }

    /// Sets the size of each thread's stack, in bytes.
    pub fn stack_size(mut self, stack_size: usize) -> Self {
        self.settings.stack_size = Some(stack_size);
        self
    }

    /// Makes every `scope` and `spawn` on this pool behave as its FIFO form.
    #[deprecated(note = "call `scope_fifo` or `spawn_fifo` where the order matters")]
    pub fn breadth_first(mut self) -> Self {
        self.settings.always_fifo = true;
        self
    }

    /// Has each thread call `start_handler` with its index, before its first job.
    pub fn start_handler<H>(mut self, start_handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.settings.start_handler = Some(Box::new(start_handler));
        self
    }

    /// Has each thread call `exit_handler` with its index, after its last job.
    pub fn exit_handler<H>(mut self, exit_handler: H) -> Self
    where
        H: Fn(usize) + Send + Sync + 'static,
    {
        self.settings.exit_handler = Some(Box::new(exit_handler));
        self
    }
}

impl<S> fmt::Debug for ThreadPoolBuilder<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ThreadPoolBuilder")
            .field("num_threads", &self.settings.threads)
            .field("stack_size", &self.settings.stack_size)
            .field("use_current_thread", &self.settings.use_current_thread)
            .finish_non_exhaustive()
    }
}
