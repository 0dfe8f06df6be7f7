//! Joining idle threads before a fork, for hosts that warn when a process with threads forks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::context::from_outside;
use crate::fork::hooks::Handlers;
use crate::fork::ForkLocal;
use crate::sync::{lock, per_process, Mutex};

/// The threads of one pool, which its next call can start again.
pub(crate) trait StopIfIdle: Send + Sync {
    /// Joins the threads if they have no work. It never waits for a call to end.
    fn stop_if_idle(&self);
}

type Pools = ForkLocal<Mutex<Vec<Weak<dyn StopIfIdle>>>>;

/// Relaxed: it publishes nothing.
static ENABLED: AtomicBool = AtomicBool::new(false);

/// The pools that have started threads in this process since `stop_before_fork`.
fn pools() -> &'static Pools {
    per_process!(Pools = ForkLocal::new())
}

/// Has each later fork first join the threads of every idle pool. It covers the threads that
/// start from now on.
pub fn stop_before_fork() {
    static HANDLERS: Handlers = Handlers::new(stop_idle_pools, || (), || ());
    ENABLED.store(true, Relaxed);
    HANDLERS.enable();
}

/// Notes that `pool` is starting threads. Noting it again does nothing.
pub(crate) fn track<P: StopIfIdle + 'static>(pool: &Arc<P>) {
    if ENABLED.load(Relaxed) {
        let new: Weak<dyn StopIfIdle> = Arc::downgrade(pool) as Weak<P>;
        let mut pools = lock(pools().get_or_init(Mutex::default));
        pools.retain(|pool| pool.strong_count() > 0 && !pool.ptr_eq(&new));
        pools.push(new);
    }
}

fn stop_idle_pools() {
    // A fork from a task or a start hook stops nothing: the thread might have to join itself.
    let _ = from_outside(|| {
        // The list is copied, since the workers' destructors may start a pool of their own.
        let pools = pools().get().map(|pools| lock(pools).clone());
        let live = pools.iter().flatten().filter_map(Weak::upgrade);
        live.for_each(|pool| pool.stop_if_idle());
    });
}
