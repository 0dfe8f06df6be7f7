//! What limits the calls that this thread makes.

use std::marker::PhantomData;

use crate::error::Error;
use crate::runtime::context::{self, run_serially, Context};

/// Whether this thread is running a task or the pool's own code.
#[inline]
pub fn is_inside() -> bool {
    Context::with(|context| context.is_inside())
}

/// Runs `body` as if it were a task, so that its loops run inline.
#[inline]
pub fn as_task<R>(body: impl FnOnce() -> R) -> R {
    run_serially(body)
}

/// Whether this thread holds a [`NoPoolGuard`].
pub fn is_guarded() -> bool {
    context::no_pool_guards().get() > 0
}

/// Runs `change` as the pool's own code, unless a task asks for it.
pub(super) fn from_outside<R>(change: impl FnOnce() -> R) -> Result<R, Error> {
    if is_inside() {
        return Err(Error::InsideTask);
    }
    Ok(run_serially(change))
}

/// Makes this thread's loops, joins and scopes, on any pool, run inline and in order until the guard is dropped.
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
    context::no_pool_guards().set(context::no_pool_guards().get().saturating_add(1));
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
        context::no_pool_guards().set(context::no_pool_guards().get().saturating_sub(1));
    }
}

/// Runs `scope`, in which this thread's loops, on any pool, use at most `threads` threads. So
/// does a join, a scope or a nested loop, together with all the work that its tasks start.
///
/// 0 sets no cap. An inner scope can lower the cap, but not raise it.
///
/// ```
/// forkpool::with_max_threads(2, || assert!(forkpool::available_threads() <= 2));
/// ```
pub fn with_max_threads<R>(threads: usize, scope: impl FnOnce() -> R) -> R {
    match threads {
        0 => scope(),
        _ => context::with_max_threads(threads, scope),
    }
}

/// The limit that [`set_thread_limit`] has set, or 0.
pub fn thread_limit() -> usize {
    match context::process_limit() {
        usize::MAX => 0,
        threads => threads,
    }
}

/// Limits every later call, on every pool and from every thread, to `threads`. 0 sets no limit.
pub fn set_thread_limit(threads: usize) {
    context::set_process_limit(if threads == 0 { usize::MAX } else { threads });
}
