//! A worker's turn on a thread that the host lends.

use std::sync::Arc;

use super::staff::Staff;
use super::worker::Worker;

/// The duty to wake a worker that has been taken off the sleepers' list. Dropped without being run,
/// it puts the worker back, so that the next job asks again. In a forked child it does nothing.
pub(crate) struct Errand {
    /// `None` once it has run.
    staff: Option<Arc<Staff>>,
    worker: usize,
}

impl Errand {
    pub(super) fn new(staff: Arc<Staff>, worker: usize) -> Self {
        Self {
            staff: Some(staff),
            worker,
        }
    }

    /// Helps with jobs until there are none.
    pub(crate) fn run(mut self) {
        if let Some(staff) = self.take_staff() {
            Worker::new(&staff, self.worker).visit();
        }
    }

    fn take_staff(&mut self) -> Option<Arc<Staff>> {
        let staff = self.staff.take()?;
        if !staff.config.lifeline.holds() {
            std::mem::forget(staff);
            return None;
        }
        Some(staff)
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        if let Some(staff) = self.take_staff() {
            staff.sleepers.enlist(self.worker);
        }
    }
}
