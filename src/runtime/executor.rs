//! Workers on threads that the host lends.

use std::ops::Range;
use std::sync::Arc;

use super::config::Executor;
use super::context::{run_serially, Context, Member};
use super::shared::Shared;
use super::worker::Worker;

/// Asks `executor` for a thread for each of `workers` that has none. Only callers do this: the host's
/// executor may be gone by the time that a worker would call it.
#[cold]
pub(super) fn request_threads(shared: &Arc<Shared>, executor: &Executor, workers: Range<usize>) {
    let absent = shared.sleep.sleepers(workers);
    for worker in absent.filter(|&worker| shared.sleep.remove(worker)) {
        let task = ExecutorTask {
            shared: Some(shared.clone()),
            worker,
        };
        run_serially(|| executor(Box::new(|| task.run())));
    }
}

/// The duty to run a worker that has been taken off the sleepers' list. Dropped without being run,
/// it puts the worker back, so that the next call asks again. In a forked child it does nothing.
struct ExecutorTask {
    /// `None` once it has run.
    shared: Option<Arc<Shared>>,
    worker: usize,
}

impl ExecutorTask {
    fn run(mut self) {
        // Run on the spot, by the caller that asked for it, it would only be in that call's way. Run
        // from a wait, it could stay for ever for the sake of the call that waits.
        if !Context::current().can_lend_thread() {
            return;
        }
        if let Some(shared) = self.take_shared() {
            let member = Member::new(&shared, shared.sleep.place(self.worker), self.worker);
            run_serially(|| Worker::new(&member).run_borrowed());
        }
    }

    fn take_shared(&mut self) -> Option<Arc<Shared>> {
        let shared = self.shared.take()?;
        if !shared.config.guard.holds() {
            std::mem::forget(shared);
            return None;
        }
        Some(shared)
    }
}

impl Drop for ExecutorTask {
    fn drop(&mut self) {
        if let Some(shared) = self.take_shared() {
            shared.sleep.enlist(self.worker);
        }
    }
}
