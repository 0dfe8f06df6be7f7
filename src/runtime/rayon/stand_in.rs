//! The one index of a pool that could have no threads, which its callers hold in turn.

use crate::runtime::context::Context;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{lock, AtomicUsize, Mutex, MutexGuard};

#[derive(Default)]
pub(super) struct StandIn {
    lock: Mutex<()>,
    /// The holder's thread id, or zero. Relaxed: a thread only compares it with its own.
    holder: AtomicUsize,
}

pub(super) struct StandInGuard<'a> {
    holder: &'a AtomicUsize,
    _locked: MutexGuard<'a, ()>,
}

impl StandIn {
    /// Waits for the index. `None` if this thread has it already, and came back through another pool.
    pub(super) fn hold(&self) -> Option<StandInGuard<'_>> {
        (self.holder.load(Relaxed) != Context::thread_id()).then(|| {
            let locked = lock(&self.lock);
            self.holder.store(Context::thread_id(), Relaxed);
            StandInGuard {
                holder: &self.holder,
                _locked: locked,
            }
        })
    }
}

impl Drop for StandInGuard<'_> {
    fn drop(&mut self) {
        self.holder.store(0, Relaxed);
    }
}
