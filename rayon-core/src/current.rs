//! The free functions, which act on the current pool.

use forkpool::__rayon::{Order, RayonTeam, YieldTo, MAX_THREADS};

use crate::global::with_current;
use crate::{BroadcastContext, Scope, ScopeFifo};

/// Whether [`yield_now`] or [`yield_local`] found a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    /// It ran one.
    Executed,
    /// There was none.
    Idle,
}

impl Yield {
    /// Runs one job of `team`, if this thread is one of them.
    pub(crate) fn to(team: &RayonTeam, reach: YieldTo) -> Option<Self> {
        let ran = team.run_one(reach)?;
        Some(if ran { Self::Executed } else { Self::Idle })
    }
}

/// The most threads that a pool can have.
pub fn max_num_threads() -> usize {
    MAX_THREADS
}

/// The number of threads in the current pool. It never changes within a process.
#[inline]
pub fn current_num_threads() -> usize {
    with_current(RayonTeam::count)
}

/// This thread's index in the pool that it works in, if any. No two threads hold one at once, and it
/// stays this thread's until the closure that asked has returned.
#[inline]
pub fn current_thread_index() -> Option<usize> {
    RayonTeam::with_current(|team| team?.current_index())
}

/// Whether jobs that this thread queued are yet to be taken. It is `None` outside a pool.
#[inline]
pub fn current_thread_has_pending_tasks() -> Option<bool> {
    RayonTeam::with_current(|team| team?.has_local_jobs())
}

/// Runs one waiting job of the pool that this thread works in. It is `None` outside a pool.
///
/// The job may be anyone's, so do not hold a lock that it could want.
pub fn yield_now() -> Option<Yield> {
    RayonTeam::with_current(|team| Yield::to(team?, YieldTo::Pool))
}

/// Like [`yield_now`], but takes only a job that was queued by this thread or broadcast to it.
pub fn yield_local() -> Option<Yield> {
    RayonTeam::with_current(|team| Yield::to(team?, YieldTo::Local))
}

/// Runs `op` in the current pool, and returns once it and every job spawned in its scope are done.
///
/// ```
/// let mut squares = [0; 4];
/// rayon_core::scope(|scope| {
///     for (n, square) in squares.iter_mut().enumerate() {
///         scope.spawn(move |_| *square = n * n);
///     }
/// });
/// assert_eq!(squares, [0, 1, 4, 9]);
/// ```
///
/// # Panics
///
/// Every spawned job runs. If `op` or any of them panics, one of the panics is then passed on.
pub fn scope<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&Scope<'scope>) -> R + Send,
    R: Send,
{
    with_current(|team| team.enter(|| Scope::run(team, op)))
}

/// Like [`scope()`], but the jobs start in the order of their spawns.
pub fn scope_fifo<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&ScopeFifo<'scope>) -> R + Send,
    R: Send,
{
    with_current(|team| team.enter(|| ScopeFifo::run(team, op)))
}

/// Like [`scope()`], but `op` always runs on the calling thread, which does not enter the pool.
pub fn in_place_scope<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&Scope<'scope>) -> R,
{
    with_current(|team| Scope::run(team, op))
}

/// Like [`in_place_scope`], but the jobs start in the order of their spawns.
pub fn in_place_scope_fifo<'scope, OP, R>(op: OP) -> R
where
    OP: FnOnce(&ScopeFifo<'scope>) -> R,
{
    with_current(|team| ScopeFifo::run(team, op))
}

/// Queues a job in the current pool, and does not wait. A pool's thread runs its own newest first.
///
/// A panic goes to the pool's [panic handler](crate::ThreadPoolBuilder::panic_handler). A forked
/// child runs none of the jobs that its parent queued.
pub fn spawn<F>(func: F)
where
    F: FnOnce() + Send + 'static,
{
    with_current(|team| team.spawn(Order::NewestFirst, func));
}

/// Like [`spawn`], but one thread's jobs start in the order of their spawns.
pub fn spawn_fifo<F>(func: F)
where
    F: FnOnce() + Send + 'static,
{
    with_current(|team| team.spawn(Order::OldestFirst, func));
}

/// Runs `op` once on each thread of the current pool, and returns the results by index.
///
/// A thread may run it while it waits in any parallel call, so `op` must not want a lock that is
/// held around such a call. If this thread is one of the pool's, it first runs the work that it has queued.
///
/// # Panics
///
/// If `op` panics on any thread, one of the panics is passed on once all threads are done.
pub fn broadcast<OP, R>(op: OP) -> Vec<R>
where
    OP: Fn(BroadcastContext<'_>) -> R + Sync,
    R: Send,
{
    with_current(|team| crate::broadcast::run(team, op))
}

/// Like [`broadcast()`], but does not wait. Each panic goes to the pool's panic handler.
pub fn spawn_broadcast<OP>(op: OP)
where
    OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
{
    with_current(|team| crate::broadcast::spawn(team, op));
}
