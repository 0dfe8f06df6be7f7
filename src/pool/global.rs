//! The global pool, and the free functions that control it.

use super::handle::Pool;
use crate::error::Error;
use crate::fork::Generation;
use crate::runtime::context::{run_serially, Context, Member};
use crate::sync::per_process;
use crate::sys;

/// The *current pool*, which the crate's free functions use, except inside [`Pool::install`] and in the
/// tasks of another pool's joins, scopes and nested loops.
///
/// Each copy of this crate in a process, such as one in each of two Python extension modules, has
/// its own.
#[inline]
pub fn global() -> &'static Pool {
    per_process!(Pool = Pool::unconfigured())
}

/// The pool that the free functions use in `context`.
#[inline]
pub(super) fn current_pool<'a>(context: &Context<'a>) -> &'a Pool {
    let named = context.env.pool.and_then(|pool| pool.downcast_ref());
    named.unwrap_or_else(|| global())
}

/// This thread's membership of the team to which a call on `pool` goes, if it is in a task of that.
#[inline]
pub(super) fn member_of<'a>(pool: Option<&Pool>, context: &Context<'a>) -> Option<&'a Member<'a>> {
    (context.usable_member()).filter(|_| pool.map_or(true, |pool| pool.is_named_by(context)))
}

impl Pool {
    /// The threads that a loop started here would get. See
    /// [`available_threads`](crate::available_threads).
    pub fn available_threads(&self) -> usize {
        Self::threads_available_on(Some(self))
    }

    /// The same for `pool`, or with `None` for the free functions' pool.
    pub(crate) fn threads_available_on(pool: Option<&Self>) -> usize {
        Context::with(|context| Self::threads_available_in(pool, context))
    }

    fn threads_available_in(pool: Option<&Self>, context: Context<'_>) -> usize {
        let limit = context.thread_limit();
        if limit == 1 || Generation::current().is_raw() || !sys::HAS_THREADS {
            return 1;
        }
        if let Some(member) = member_of(pool, &context) {
            return member.team.live_threads().min(limit);
        }
        let pool = pool.unwrap_or_else(|| current_pool(&context));
        let live = run_serially(|| pool.registry.get().and_then(|it| it.live_threads()));
        live.unwrap_or_else(|| pool.thread_count()).min(limit)
    }
}

/// The number of threads in the current pool, of which the caller of each loop is one.
///
/// The default is the smaller of the main thread's affinity mask and the cgroup quota, unless
/// [`FORKPOOL_NUM_THREADS`](crate::env_thread_count) says otherwise. This ignores guards, caps and
/// nesting; [`available_threads`] does not.
pub fn thread_count() -> usize {
    // A team that is not a `Pool`'s, such as a rayon pool's, speaks for itself.
    Context::with(|context| {
        match member_of(None, &context).filter(|_| context.env.pool.is_none()) {
            Some(member) => member.team.size(),
            None => current_pool(&context).thread_count(),
        }
    })
}

/// The threads that a long loop on the current pool would get, if it were started here.
///
/// That is 1 inside a loop that is not [`nested`](crate::Loop::nested), or under [`no_pool`](crate::no_pool). Otherwise it is [`thread_count`],
/// less any threads that the system refused, and within the cap of
/// [`with_max_threads`](crate::with_max_threads).
pub fn available_threads() -> usize {
    Pool::threads_available_on(None)
}

/// Sets the number of threads in the current pool: the [`global`] one, or inside [`Pool::install`] the
/// installed one. 0 means the default, and the current count
/// changes nothing, unless the system refused some threads: then the next loop tries again.
///
/// Other threads may be running loops: those finish on the old threads, and this does not wait.
///
/// # Errors
///
/// [`Error::TooManyThreads`] or [`Error::InsideTask`].
pub fn set_thread_count(threads: usize) -> Result<(), Error> {
    Context::with(|context| current_pool(&context).set_thread_count(threads))
}

/// Caps the current pool's count in children forked from now on, so that several of them do not each
/// take every core. 0 removes the cap. A child may still [`set_thread_count`] as it likes.
///
/// # Errors
///
/// [`Error::TooManyThreads`].
pub fn set_child_thread_count(threads: usize) -> Result<(), Error> {
    Context::with(|context| current_pool(&context).set_child_thread_count(threads))
}

/// Joins the threads of the current pool: the [`global`] one, or inside [`Pool::install`] the installed
/// one. The next loop starts them again.
///
/// It waits for the loops that other threads are running, so their tasks must not wait for this
/// thread. Inside a task it does nothing.
pub fn shutdown() {
    Context::with(|context| current_pool(&context).shutdown());
}

/// `threads`, within the cap that an ancestor set with [`set_child_thread_count`].
#[cfg(not(all(test, loom)))]
pub(crate) fn capped_as_child(threads: usize) -> usize {
    global().count.within_own_cap(threads)
}
