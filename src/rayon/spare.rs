//! Spare threads, which do queued work on the turn of a waiter that sleeps.
//!
//! The waiter cannot do that work itself, because it may hold a lock that the work wants.

use std::sync::Arc;

use super::team::RayonTeam;
use super::thread::{Role, WorkerThread};
use super::turns::{Event, ThreadHandle};
use crate::runtime::context::{stay_serial, Member};
use crate::runtime::{Lease, Occasion, Reach, Task, Thief};
use crate::sync::{lock, Mutex};

/// Whether another thread may stand in for one of the threads of `pool`.
pub(super) fn is_allowed(pool: &RayonTeam) -> bool {
    !pool.settings.has_prepared_threads() && !pool.jobs().has_broadcast()
}

/// A job that one of the pool's threads has spawned, or else one from outside.
pub(super) fn take_job(pool: &RayonTeam, member: &Member<'_>) -> Option<Task> {
    let spawned = Thief::new(member, Reach::Detached).look_thoroughly(true);
    spawned.or_else(|| pool.jobs().injected.pop())
}

/// Starts a spare for `task`, on the turn of `waiter`. If that has to keep its index, the spare starts
/// with no turn, and has to wait for one only if it is asked for its own index.
///
/// The task is queued again unless the waiter still `is_stuck`, or if the system refuses the thread.
pub(super) fn start(waiter: &WorkerThread<'_>, task: Task, is_stuck: &dyn Fn() -> bool) {
    let (pool, index) = (waiter.pool, waiter.handle.index().unwrap_or(0));
    let lease = Lease::new(pool.team.clone());
    let handle = ThreadHandle::new(lease.key(), lease.parker().clone(), None);
    let lender = Some(waiter.handle).filter(|_| !waiter.is_pinned());
    if !pool.turns().add_spare(&handle, lender, is_stuck) {
        pool.jobs().injected.put_back(task);
        return pool.announce(Event::Job);
    }
    pool.jobs().open();

    // The task comes back through this if the system refuses the thread.
    let slot = Arc::new(Mutex::new(Some(task)));
    let theirs = (pool.this.upgrade(), handle.clone(), slot.clone());
    let body = Box::new(move || {
        let (pool, handle, slot) = theirs;
        let task = lock(&slot).take();
        if let Some(pool) = pool {
            stay_serial();
            lease.enter_as_worker(|member| work(&pool, &handle, member, task));
            pool.turns().remove_spare(&handle);
            pool.close();
        }
    });
    // A thread starts in its creator's floating-point mode, which is that of the waiter's caller.
    let _mode = pool.first_mode.enter();
    if (pool.spawner)(index, body).is_err() {
        let task = lock(&slot).take();
        task.into_iter()
            .for_each(|task| pool.jobs().injected.put_back(task));
        pool.turns().remove_spare(&handle);
        pool.announce(Event::Job);
        pool.close();
    }
}

/// Runs `next`, and then more jobs for as long as no other thread has a better use for the turn.
fn work(pool: &RayonTeam, handle: &Arc<ThreadHandle>, member: &Member<'_>, mut next: Option<Task>) {
    WorkerThread::new(pool, handle, Role::Spare, Some(member)).run(|| {
        while let Some(task) = next.take() {
            task.run(member, Occasion::Idle);
            if handle.index().is_some() && pool.turns().ready() == 0 && is_allowed(pool) {
                let own = Thief::new(member, Reach::Any).take_newest();
                next = own.or_else(|| take_job(pool, member));
            }
        }
    });
}
