//! A pool other than the global one.

use std::fmt;

use forkpool::__rayon::{Order, RayonPool, YieldTo};

use crate::{broadcast, BroadcastContext, Scope, ScopeFifo, Yield};

/// A pool of threads, from [`ThreadPoolBuilder`](crate::ThreadPoolBuilder).
///
/// A forked child starts the threads again when it first uses the pool. Dropping the pool does not
/// wait: its threads finish the jobs that are left, and then end.
pub struct ThreadPool(pub(crate) RayonPool);

impl ThreadPool {
    /// Exists only in forkpool's core, so this line stops a build that lacks the patch:
    ///
    /// ```
    /// const _: () = rayon::ThreadPool::FORK_SAFE;
    /// ```
    pub const FORK_SAFE: () = ();

    /// Runs `op` on one of this pool's threads, which makes it the current pool inside `op`.
    ///
    /// A thread of another pool runs any of its own pool's jobs while it waits here, so it must
    /// not hold a lock that they could want.
    ///
    /// # Panics
    ///
    /// If `op` does.
    pub fn install<OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce() -> R + Send,
        R: Send,
    {
        self.0.team().enter(op)
    }

    /// Calls [`broadcast`](crate::broadcast()) on this pool.
    pub fn broadcast<OP, R>(&self, op: OP) -> Vec<R>
    where
        OP: Fn(BroadcastContext<'_>) -> R + Sync,
        R: Send,
    {
        broadcast::run(self.0.team(), op)
    }

    /// The number of threads. It never changes within a process.
    pub fn current_num_threads(&self) -> usize {
        self.0.team().count()
    }

    /// The calling thread's index, if it works in this pool.
    pub fn current_thread_index(&self) -> Option<usize> {
        self.0.team().current_index()
    }

    /// Calls [`crate::current_thread_has_pending_tasks`], if the calling thread works in this pool.
    pub fn current_thread_has_pending_tasks(&self) -> Option<bool> {
        self.0.team().has_local_jobs()
    }

    /// Calls [`join`](crate::join()) inside [`install`](Self::install).
    pub fn join<A, B, RA, RB>(&self, oper_a: A, oper_b: B) -> (RA, RB)
    where
        A: FnOnce() -> RA + Send,
        B: FnOnce() -> RB + Send,
        RA: Send,
        RB: Send,
    {
        self.install(|| crate::join(oper_a, oper_b))
    }

    /// Calls [`scope`](crate::scope()) inside [`install`](Self::install).
    pub fn scope<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| self.in_place_scope(op))
    }

    /// Calls [`scope_fifo`](crate::scope_fifo()) inside [`install`](Self::install).
    pub fn scope_fifo<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R + Send,
        R: Send,
    {
        self.install(|| self.in_place_scope_fifo(op))
    }

    /// Like [`crate::in_place_scope`], with the jobs in this pool.
    pub fn in_place_scope<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&Scope<'scope>) -> R,
    {
        Scope::run(self.0.team(), op)
    }

    /// Like [`crate::in_place_scope_fifo`], with the jobs in this pool.
    pub fn in_place_scope_fifo<'scope, OP, R>(&self, op: OP) -> R
    where
        OP: FnOnce(&ScopeFifo<'scope>) -> R,
    {
        ScopeFifo::run(self.0.team(), op)
    }

    /// Like [`crate::spawn`], in this pool.
    pub fn spawn<OP>(&self, op: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        self.0.team().spawn(Order::NewestFirst, op);
    }

    /// Like [`crate::spawn_fifo`], in this pool.
    pub fn spawn_fifo<OP>(&self, op: OP)
    where
        OP: FnOnce() + Send + 'static,
    {
        self.0.team().spawn(Order::OldestFirst, op);
    }

    /// Like [`crate::spawn_broadcast`], in this pool.
    pub fn spawn_broadcast<OP>(&self, op: OP)
    where
        OP: Fn(BroadcastContext<'_>) + Send + Sync + 'static,
    {
        broadcast::spawn(self.0.team(), op);
    }

    /// Calls [`crate::yield_now`], if the calling thread works in this pool.
    pub fn yield_now(&self) -> Option<Yield> {
        Yield::to(self.0.team(), YieldTo::Pool)
    }

    /// Calls [`crate::yield_local`], if the calling thread works in this pool.
    pub fn yield_local(&self) -> Option<Yield> {
        Yield::to(self.0.team(), YieldTo::Local)
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ThreadPool")
            .field("num_threads", &self.current_num_threads())
            .finish_non_exhaustive()
    }
}
