//! What limits the loops that this thread starts.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::error::Error;
use crate::sync::per_thread;

struct Context {
    /// Set while the thread runs a task or the pool's own code. A loop from either, such as one in
    /// a signal handler or an allocator, runs inline.
    inside: Cell<bool>,
    guards: Cell<usize>,
    cap: Cell<usize>,
}

// It has no destructor, so it works in other thread-locals' destructors too.
per_thread!(CONTEXT: Context = Context {
    inside: Cell::new(false),
    guards: Cell::new(0),
    cap: Cell::new(usize::MAX),
});

impl Context {
    #[inline]
    fn thread_limit(&self) -> usize {
        match self.inside.get() || self.guards.get() > 0 {
            true => 1,
            false => self.cap.get(),
        }
    }
}

/// The most threads that a loop started here may use.
pub(super) fn thread_limit() -> usize {
    CONTEXT.with(Context::thread_limit)
}

/// Whether this thread is running a task or the pool's own code.
#[inline]
pub fn is_inside() -> bool {
    CONTEXT.with(|context| context.inside.get())
}

/// Runs `body` as if it were a task, so that its loops run inline.
#[inline]
pub fn as_task<R>(body: impl FnOnce() -> R) -> R {
    let _inside = InsidePool::enter();
    body()
}

/// Whether this thread holds a [`NoPoolGuard`].
pub fn is_guarded() -> bool {
    CONTEXT.with(|context| context.guards.get() > 0)
}

/// Marks this thread as inside the pool until it is dropped.
pub(super) struct InsidePool {
    pub was_inside: bool,
}

impl InsidePool {
    /// Also returns the thread limit as it was before.
    #[inline]
    pub(super) fn enter() -> (Self, usize) {
        CONTEXT.with(|context| {
            let limit = context.thread_limit();
            let was_inside = context.inside.replace(true);
            (Self { was_inside }, limit)
        })
    }

    pub(super) fn enter_from_outside() -> Result<Self, Error> {
        let (inside, _) = Self::enter();
        match inside.was_inside {
            true => Err(Error::InsideTask),
            false => Ok(inside),
        }
    }
}

impl Drop for InsidePool {
    #[inline]
    fn drop(&mut self) {
        CONTEXT.with(|context| context.inside.set(self.was_inside));
    }
}

/// Makes this thread's loops, on any pool, run inline and in order until the guard is dropped.
/// They start no thread.
///
/// Guards nest, and may be dropped in any order.
///
/// ```
/// let _guard = forkpool::no_pool();
/// let order = std::sync::Mutex::new(Vec::new());
/// forkpool::parallelize_1d(4, |i| order.lock().unwrap().push(i));
/// assert_eq!(order.into_inner().unwrap(), [0, 1, 2, 3]);
/// ```
pub fn no_pool() -> NoPoolGuard {
    CONTEXT.with(|context| context.guards.set(context.guards.get().saturating_add(1)));
    NoPoolGuard(PhantomData)
}

/// Keeps its thread's loops inline. See [`no_pool`].
///
/// It cannot move to another thread:
///
/// ```compile_fail,E0277
/// let guard = forkpool::no_pool();
/// std::thread::spawn(move || drop(guard));
/// ```
#[derive(Debug)]
#[must_use = "loops run inline only while the guard lives"]
pub struct NoPoolGuard(PhantomData<*const ()>);

impl Drop for NoPoolGuard {
    fn drop(&mut self) {
        CONTEXT.with(|context| context.guards.set(context.guards.get().saturating_sub(1)));
    }
}

/// Runs `scope`, in which this thread's loops, on any pool, use at most `threads` threads.
///
/// 0 sets no cap. An inner scope can lower the cap, but not raise it.
///
/// ```
/// forkpool::with_max_threads(2, || assert!(forkpool::available_threads() <= 2));
/// ```
pub fn with_max_threads<R>(threads: usize, scope: impl FnOnce() -> R) -> R {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            CONTEXT.with(|context| context.cap.set(self.0));
        }
    }

    let outer = Restore(CONTEXT.with(|context| context.cap.get()));
    if threads != 0 {
        CONTEXT.with(|context| context.cap.set(threads.min(outer.0)));
    }
    scope()
}
