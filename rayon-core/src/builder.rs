//! The settings of a new pool.

use std::any::Any;
use std::{fmt, io, thread};

use forkpool::__rayon::{RayonPool, RayonSettings, RayonTeam};

use crate::error::{ErrorKind, ThreadPoolBuildError};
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
    settings: RayonSettings,
    name: Option<Box<dyn FnMut(usize) -> String>>,
    spawn: S,
    /// Where these two are not set, the environment decides.
    caller_works: Option<bool>,
    waiters_take_jobs: Option<bool>,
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
            settings: RayonSettings::default(),
            name: None,
            spawn: DefaultSpawn,
            caller_works: None,
            waiters_take_jobs: None,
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
    /// of a thread that is in a pool. But a pool that has no spawn handler, and whose count nobody chose,
    /// starts with the threads that it gets.
    pub fn build(self) -> Result<ThreadPool, ThreadPoolBuildError> {
        self.start().map(ThreadPool)
    }

    /// Builds the global pool, which would otherwise get the default settings on first use. It returns
    /// when the threads are running.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), or if this process or an ancestor has built the global pool.
    pub fn build_global(self) -> Result<(), ThreadPoolBuildError> {
        global::set(|| self.start_global()).map(RayonPool::wait_for_threads)
    }

    pub(crate) fn start_global(mut self) -> Result<RayonPool, ThreadPoolBuildError> {
        let settings = &mut self.settings;
        let threads_are_special = S::IS_CUSTOM
            || settings.has_prepared_threads()
            || settings.stack_size.is_some()
            || self.name.is_some()
            || environment::sets_stack_size();
        settings.caller_works |= !threads_are_special
            && self.caller_works.is_none()
            && environment::caller_works() == Some(true);
        settings.is_global = true;
        self.start()
    }

    fn start(mut self) -> Result<RayonPool, ThreadPoolBuildError> {
        let mut settings = self.settings;
        if settings.use_current_thread && RayonTeam::with_current(|team| team.is_some()) {
            return Err(ErrorKind::CurrentThreadAlreadyInPool.into_error());
        }
        settings.default_threads = environment::thread_count();
        settings.has_spawn_handler = S::IS_CUSTOM;
        settings.caller_works |=
            self.caller_works == Some(true) && environment::caller_works() != Some(false);
        settings.waiters_take_jobs = (self
            .waiters_take_jobs
            .or_else(environment::waiters_take_jobs))
        .unwrap_or(false);
        let mut name = |index| self.name.as_mut().map(|name| name(index));
        let mut spawn = |thread| self.spawn.spawn(ThreadBuilder(thread));
        RayonPool::start(settings, &mut name, &mut spawn)
            .map_err(|error| ErrorKind::IOError(error).into_error())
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
            caller_works: self.caller_works,
            waiters_take_jobs: self.waiters_take_jobs,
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

    /// Lets a thread outside the pool work on its own call, in place of one of the pool's threads. That
    /// saves two wake-ups on each call. **Only forkpool's core has this method.**
    ///
    /// Tasks then see the caller's thread-locals and use its stack, so choose it only for code that you
    /// know. It applies while the pool has nothing else to do, and stops for good after a broadcast.
    ///
    /// The default is no, but `FORKPOOL_CALLER_WORKS=1` makes it yes for a global pool with plain threads.
    /// `FORKPOOL_CALLER_WORKS=0` overrides this method.
    ///
    /// ```
    /// let pool = rayon_core::ThreadPoolBuilder::new().caller_works(true).build()?;
    /// let caller = std::thread::current().id();
    /// assert_eq!(pool.install(|| std::thread::current().id()), caller);
    /// # Ok::<(), rayon_core::ThreadPoolBuildError>(())
    /// ```
    pub fn caller_works(mut self, works: bool) -> Self {
        self.caller_works = Some(works);
        self
    }

    /// Lets a thread that waits run any queued work, as rayon's threads do. **Only forkpool's core has
    /// this method.**
    ///
    /// It is for pools that get no spare threads, such as those with a start handler, if their tasks block
    /// on queued jobs. The price is rayon's: a lock that is held around a parallel call can deadlock on
    /// itself. The default is no, unless `FORKPOOL_WAITERS_TAKE_JOBS` is 1.
    pub fn waiters_take_jobs(mut self, take: bool) -> Self {
        self.waiters_take_jobs = Some(take);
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

    /// Sets the least size of each thread's stack, in bytes.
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
        let settings = &self.settings;
        let closure = |is_set: bool| is_set.then_some(format_args!("<closure>"));
        formatter
            .debug_struct("ThreadPoolBuilder")
            .field("num_threads", &settings.threads)
            .field("use_current_thread", &settings.use_current_thread)
            .field("get_thread_name", &closure(self.name.is_some()))
            .field("panic_handler", &closure(settings.panic_handler.is_some()))
            .field("stack_size", &settings.stack_size)
            .field("start_handler", &closure(settings.start_handler.is_some()))
            .field("exit_handler", &closure(settings.exit_handler.is_some()))
            .field("breadth_first", &settings.always_fifo)
            .finish()
    }
}
