//! A worker's turn on a thread that the host lends.

use std::sync::Arc;

use super::shared::Shared;
use super::worker::Worker;

/// The duty to wake a worker that has been taken off the sleepers' list. Dropped without being run,
/// it puts the worker back, so that the next job asks again. In a forked child it does nothing.
pub(crate) struct ExecutorTask {
    /// `None` once it has run.
    shared: Option<Arc<Shared>>,
    worker: usize,
}

impl ExecutorTask {
    pub(super) fn new(shared: Arc<Shared>, worker: usize) -> Self {
        Self {
            shared: Some(shared),
            worker,
        }
    }

    /// Helps with jobs until there are none.
    pub(crate) fn run(mut self) {
        if let Some(shared) = self.take_staff() {
            Worker::new(&shared, self.worker).visit();
        }
    }

    fn take_staff(&mut self) -> Option<Arc<Shared>> {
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
        if let Some(shared) = self.take_staff() {
            shared.sleepers.enlist(self.worker);
        }
    }
}
