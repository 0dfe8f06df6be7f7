//! How one call is to be run.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(super) struct CallSpec {
    /// The caller's number for the call.
    pub(super) id: usize,
    pub(super) timeout: Option<Duration>,
    /// How many calls may run at once, this one included.
    pub(super) concurrency: usize,
    /// The number of its worker must be below this.
    pub(super) number_limit: usize,
    /// The threads that its worker may use, or `None` for as many as it takes by itself.
    pub(super) thread_share: Option<usize>,
}
