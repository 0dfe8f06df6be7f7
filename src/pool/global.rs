//! The global pool, and the free functions that control it.

use super::call::{current_pool, member_of};
use super::Pool;
use crate::error::Error;
use crate::runtime::context::Context;
use crate::sync::per_process;

/// The pool that the crate's free functions use, except inside [`Pool::install`] and in the tasks of
/// another pool's joins, scopes and nested loops.
///
/// Each copy of this crate in a process, such as one in each of two Python extension modules, has
/// its own.
#[inline]
pub fn global() -> &'static Pool {
    per_process!(Pool = Pool::unconfigured())
}

/// The number of threads in the global pool, of which the caller of each loop is one.
///
/// The default is the smaller of the main thread's affinity mask and the cgroup quota, unless
/// [`FORKPOOL_NUM_THREADS`](crate::env_thread_count) says otherwise. This ignores guards, caps and
/// nesting; [`available_threads`] does not.
pub fn thread_count() -> usize {
    let context = Context::current();
    // A team that is not a `Pool`'s, such as a rayon pool's, speaks for itself.
    match member_of(None, &context).filter(|_| context.env().pool.is_null()) {
        Some(member) => member.team_size(),
        None => current_pool(&context).thread_count(),
    }
}

/// The threads that a long loop on the global pool would get, if it were started here.
///
/// That is 1 inside a loop that is not [`nested`](crate::Loop::nested), or under [`no_pool`](crate::no_pool). Otherwise it is [`thread_count`],
/// less any threads that the system refused, and within the cap of
/// [`with_max_threads`](crate::with_max_threads).
pub fn available_threads() -> usize {
    Pool::threads_available_on(None)
}

/// Sets the number of threads in the global pool. 0 means the default, and the current count
/// changes nothing, unless the system refused some threads: then the next loop tries again.
///
/// Other threads may be running loops: those finish on the old threads, and this does not wait.
///
/// # Errors
///
/// [`Error::TooManyThreads`] or [`Error::InsideTask`].
pub fn set_thread_count(threads: usize) -> Result<(), Error> {
    current_pool(&Context::current()).set_thread_count(threads)
}

/// Caps the global pool's count in children forked from now on, so that several of them do not each
/// take every core. 0 removes the cap. A child may still [`set_thread_count`] as it likes.
///
/// # Errors
///
/// [`Error::TooManyThreads`].
pub fn set_child_thread_count(threads: usize) -> Result<(), Error> {
    current_pool(&Context::current()).set_child_thread_count(threads)
}

/// Joins the global pool's threads; the next loop starts them again.
///
/// It waits for the loops that other threads are running, so their tasks must not wait for this
/// thread. Inside a task it does nothing.
pub fn shutdown() {
    current_pool(&Context::current()).shutdown();
}

/// `threads`, within the cap that an ancestor set with [`set_child_thread_count`].
#[cfg(not(all(test, loom)))]
pub(crate) fn capped_as_child(threads: usize) -> usize {
    global().count.within_own_cap(threads)
}
