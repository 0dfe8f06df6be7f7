//! What a `pthreadpool_t` points to: a thread count, a pool, and the lock that serialises calls.
//!
//! A thread that holds a handle's lock runs the client's code only as a task, and a task never
//! waits for any handle's lock. So neither nesting nor the order of two handles can deadlock.

use std::fmt;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::MutexGuard;

use forkpool::__capi::{as_task, is_inside, is_raw_child};
use forkpool::{ForkLocal, Pool, MAX_THREADS};

use crate::executor::Executor;
use crate::turnstile::Turnstile;

/// C's opaque `struct pthreadpool`. A pointer to it is a `pthreadpool_t`.
pub struct Pthreadpool {
    // Both counts are Relaxed: they publish nothing. They are outside the lock, so that a child
    // can read them.
    /// The count at creation.
    most: AtomicU16,
    /// How far the count has been set below that. It is written under the lock.
    lowered_by: AtomicU16,
    /// `None` in a handle to the global pool.
    own: Option<Box<Own>>,
}

struct Own {
    /// It starts no thread for as long as there is a loan.
    pool: Pool,
    lock: Lock,
}

/// A child finds the lock free, and has no loan.
type Lock = ForkLocal<Turnstile<Option<Loan>>>;
type Guard<'a> = MutexGuard<'a, Option<Loan>>;

/// An executor, and the pool that runs on its threads.
struct Loan {
    executor: Executor,
    pool: Pool,
}

const _: () = assert!(MAX_THREADS <= u16::MAX as usize);

/// The global pool has a handle for each count that it can have. A client sizes memory from a
/// handle's count, so that must not grow; and one handle that kept its lowest count for ever would
/// never recover from a temporary limit. The table is all zeros, so it takes no room in the file.
static GLOBAL_HANDLES: [Pthreadpool; MAX_THREADS] = [const {
    Pthreadpool {
        most: AtomicU16::new(0),
        lowered_by: AtomicU16::new(0),
        own: None,
    }
}; MAX_THREADS];
static GLOBAL_LOCK: Lock = ForkLocal::new();

impl Pthreadpool {
    /// A handle with threads of its own, or the executor's. `None` if there would be too many, or
    /// if this process may not allocate.
    pub(crate) fn create(threads: usize, executor: Option<Executor>) -> Option<Box<Self>> {
        if is_raw_child() {
            return None;
        }
        let offered = executor.map_or(usize::MAX, Executor::width);
        let pool = Pool::new(threads.min(offered)).ok()?;
        let most = pool.thread_count().min(offered);
        let handle = Box::new(Self {
            most: AtomicU16::new(most as u16),
            lowered_by: AtomicU16::new(0),
            own: Some(Box::new(Own {
                pool,
                lock: ForkLocal::new(),
            })),
        });
        handle.set_executor(executor);
        Some(handle)
    }

    /// The handle to the global pool that has its present count.
    pub(crate) fn global() -> &'static Self {
        let threads = forkpool::thread_count();
        let handle = &GLOBAL_HANDLES[threads - 1];
        handle.most.store(threads as u16, Relaxed);
        handle
    }

    pub(crate) fn is_global(&self) -> bool {
        self.own.is_none()
    }

    /// No thread index reaches this.
    #[inline]
    pub(crate) fn count(&self) -> usize {
        (self.most.load(Relaxed) - self.lowered_by.load(Relaxed)).into()
    }

    /// Sets the count, within the count at creation, which 0 means. Returns the count now in force.
    pub(crate) fn set_count(&self, threads: usize) -> usize {
        let most = usize::from(self.most.load(Relaxed));
        let threads = if threads == 0 {
            most
        } else {
            threads.min(most)
        };
        let guard = self.lock_for_change();
        if guard.is_none() && !is_raw_child() {
            return self.count();
        }
        self.lowered_by.store((most - threads) as u16, Relaxed);
        threads
    }

    /// Borrows from `executor` from now on; with none, starts threads. False if nothing changed.
    pub(crate) fn set_executor(&self, executor: Option<Executor>) -> bool {
        let Some(own) = &self.own else { return false };
        let Some(mut loan) = self.lock_for_change() else {
            return false;
        };
        if loan.as_ref().map(|loan| loan.executor) == executor {
            return false;
        }
        *loan = executor.and_then(|executor| {
            let pool = executor.pool(self.most.load(Relaxed).into())?;
            Some(Loan { executor, pool })
        });
        own.pool.shutdown();
        true
    }

    /// Tells the executor's threads to stop spinning and return to it.
    pub(crate) fn release_lent_threads(&self) {
        if let Some(Some(loan)) = self.lock().as_deref() {
            loan.pool.shutdown();
        }
    }

    /// Waits for the calls ahead of this one. `None` if it must run inline instead.
    pub(crate) fn turn(&self) -> Option<Turn<'_>> {
        let loan = self.lock()?;
        let offered = loan.as_ref().map(|loan| as_task(|| loan.executor.width()));
        Some(Turn {
            threads: self.count().min(offered.unwrap_or(usize::MAX)),
            pool: self
                .own
                .as_ref()
                .map_or(forkpool::global(), |own| &own.pool),
            loan,
        })
    }

    /// `None` in a process that may not allocate one.
    #[inline]
    fn turnstile(&self) -> Option<&Turnstile<Option<Loan>>> {
        let lock = self.own.as_ref().map_or(&GLOBAL_LOCK, |own| &own.lock);
        let build = || (!is_raw_child()).then(|| lock.get_or_init(Turnstile::default));
        lock.get().or_else(build)
    }

    /// `None` inside a task too.
    #[inline]
    fn lock(&self) -> Option<Guard<'_>> {
        if is_inside() {
            return None;
        }
        Some(self.turnstile()?.lock())
    }

    /// Like `lock`, but a task gets the lock of a handle that is idle.
    fn lock_for_change(&self) -> Option<Guard<'_>> {
        self.lock().or_else(|| self.turnstile()?.try_lock())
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

/// One call's sole use of a handle.
pub(crate) struct Turn<'a> {
    loan: Guard<'a>,
    pool: &'a Pool,
    threads: usize,
}

impl Turn<'_> {
    /// The pool to run on, and the most threads to use.
    #[inline]
    pub(crate) fn pool(&self) -> (&Pool, usize) {
        let lent = self.loan.as_ref().map(|loan| &loan.pool);
        (lent.unwrap_or(self.pool), self.threads)
    }
}
