//! What a `pthreadpool_t` points to: a thread count, a pool, and the lock that serialises calls.
//!
//! A thread that holds a handle's lock runs the client's code only as a task, and a task never
//! waits for any handle's lock. So neither nesting nor the order of two handles can deadlock.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};
use std::sync::MutexGuard;

use forkpool::__capi::{as_task, is_inside, is_raw_child, pin_for_threads};
use forkpool::{ForkLocal, Pool, MAX_THREADS};

use crate::executor::HostExecutor;
use crate::fair_mutex::FairMutex;

/// C's opaque `struct pthreadpool`. A pointer to it is a `pthreadpool_t`.
pub struct Pthreadpool {
    // Both counts are Relaxed: they publish nothing. They are outside the lock, so that a child
    // can read them.
    /// The thread count at creation, which is the most that it can be set to.
    max_threads: AtomicU16,
    /// How far the count has been set below that. It is written under the lock.
    lowered_by: AtomicU16,
    /// The handle's own pool and lock. `None` in a handle to the global pool.
    own: Option<Box<OwnPool>>,
}

struct OwnPool {
    /// It starts no thread while the handle has an executor.
    pool: Pool,
    lock: HandleLock,
}

/// Serialises a handle's calls, and holds its executor. A forked child finds it free and empty.
type HandleLock = ForkLocal<FairMutex<Option<ExecutorPool>>>;
type Locked<'a> = MutexGuard<'a, Option<ExecutorPool>>;

/// An executor, and the pool that runs on its threads.
struct ExecutorPool {
    executor: HostExecutor,
    pool: Pool,
}

const _: () = assert!(MAX_THREADS <= u16::MAX as usize);

/// The global pool has a handle for each count that it can have. A client sizes memory from a
/// handle's count, so that must not grow; and one handle that kept its lowest count for ever would
/// never recover from a temporary limit. The table is all zeros, so it takes no room in the file.
static GLOBAL_HANDLES: [Pthreadpool; MAX_THREADS] = [const {
    Pthreadpool {
        max_threads: AtomicU16::new(0),
        lowered_by: AtomicU16::new(0),
        own: None,
    }
}; MAX_THREADS];
static GLOBAL_LOCK: HandleLock = ForkLocal::new();

/// Whether a call that cannot use a second thread skips its handle's lock, as it does in the
/// original library. Relaxed: it publishes nothing.
static LOCK_ELISION: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_lock_elision(enabled: bool) {
    LOCK_ELISION.store(enabled, Relaxed);
}

impl Pthreadpool {
    /// A handle with threads of its own, or the executor's. `None` if there would be too many, or
    /// if this process may not allocate.
    pub(crate) fn create(threads: usize, executor: Option<HostExecutor>) -> Option<Box<Self>> {
        if is_raw_child() {
            return None;
        }
        let offered = executor.map_or(usize::MAX, HostExecutor::width);
        let pool = Pool::new(threads.min(offered)).ok()?;
        let max_threads = pool.thread_count().min(offered);
        let handle = Box::new(Self {
            max_threads: AtomicU16::new(max_threads as u16),
            lowered_by: AtomicU16::new(0),
            own: Some(Box::new(OwnPool {
                pool,
                lock: ForkLocal::new(),
            })),
        });
        handle.set_executor(executor);
        Some(handle)
    }

    /// The handle to the global pool that has its present count.
    pub(crate) fn global() -> &'static Self {
        let threads = forkpool::global().thread_count();
        let handle = &GLOBAL_HANDLES[threads - 1];
        handle.max_threads.store(threads as u16, Relaxed);
        handle
    }

    pub(crate) fn is_global(&self) -> bool {
        self.own.is_none()
    }

    /// The present thread count. Every thread index is below it.
    #[inline]
    pub(crate) fn count(&self) -> usize {
        (self.max_threads.load(Relaxed) - self.lowered_by.load(Relaxed)).into()
    }

    /// Sets the count, within the count at creation, which 0 means. Returns the count now in force.
    pub(crate) fn set_count(&self, threads: usize) -> usize {
        let max_threads = usize::from(self.max_threads.load(Relaxed));
        let threads = if threads == 0 {
            max_threads
        } else {
            threads.min(max_threads)
        };
        let guard = self.lock_for_change();
        if guard.is_none() && !is_raw_child() {
            return self.count();
        }
        self.lowered_by
            .store((max_threads - threads) as u16, Relaxed);
        threads
    }

    /// Borrows from `executor` from now on; with none, starts threads. False if nothing changed.
    pub(crate) fn set_executor(&self, executor: Option<HostExecutor>) -> bool {
        let Some(own) = &self.own else { return false };
        let Some(mut guard) = self.lock_for_change() else {
            return false;
        };
        if guard.as_ref().map(|lent| lent.executor) == executor {
            return false;
        }
        *guard = executor.and_then(|executor| {
            let pool = executor.pool(self.max_threads.load(Relaxed).into())?;
            Some(ExecutorPool { executor, pool })
        });
        own.pool.shutdown();
        true
    }

    /// Tells the executor's threads to stop spinning and return to it.
    pub(crate) fn release_executor_threads(&self) {
        if let Some(Some(lent)) = self.lock().as_deref() {
            lent.pool.shutdown();
        }
    }

    /// Waits for the calls ahead of one with so many items. `None` if it must run inline instead.
    pub(crate) fn begin_call(&self, items: usize) -> Option<CallGuard<'_>> {
        if LOCK_ELISION.load(Relaxed) && (items == 1 || self.count() == 1) {
            return None;
        }
        if items > 1 && self.count() > 1 {
            pin_for_threads();
        }
        let guard = self.lock()?;
        let offered = guard.as_ref().map(|lent| as_task(|| lent.executor.width()));
        Some(CallGuard {
            threads: self.count().min(offered.unwrap_or(usize::MAX)),
            pool: self
                .own
                .as_ref()
                .map_or(forkpool::global(), |own| &own.pool),
            guard,
        })
    }

    /// This process's mutex for the handle. `None` after a raw fork, when none can be allocated.
    #[inline]
    fn mutex(&self) -> Option<&FairMutex<Option<ExecutorPool>>> {
        let lock = self.own.as_ref().map_or(&GLOBAL_LOCK, |own| &own.lock);
        let build = || (!is_raw_child()).then(|| lock.get_or_init(FairMutex::default));
        lock.get().or_else(build)
    }

    /// Waits for the handle's lock. `None` where there is none, and in a task, which must not wait.
    #[inline]
    fn lock(&self) -> Option<Locked<'_>> {
        if is_inside() {
            return None;
        }
        Some(self.mutex()?.lock())
    }

    /// Like `lock`, but a task gets the lock of a handle that is idle.
    fn lock_for_change(&self) -> Option<Locked<'_>> {
        self.lock().or_else(|| self.mutex()?.try_lock())
    }
}

impl fmt::Debug for Pthreadpool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Pthreadpool")
            .field("count", &self.count())
            .field("is_global", &self.is_global())
            .finish_non_exhaustive()
    }
}

/// Holds a handle's lock for the length of one call.
pub(crate) struct CallGuard<'a> {
    guard: Locked<'a>,
    pool: &'a Pool,
    threads: usize,
}

impl CallGuard<'_> {
    /// The pool to run on, and the most threads to use.
    #[inline]
    pub(crate) fn pool(&self) -> (&Pool, usize) {
        let lent = self.guard.as_ref().map(|lent| &lent.pool);
        (lent.unwrap_or(self.pool), self.threads)
    }
}
