//! For systems that have no signal masks.

/// Stands in for a signal mask.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SignalMask;

impl SignalMask {
    pub(crate) fn of_this_thread() -> Self {
        Self
    }

    pub(crate) fn for_workers() -> Self {
        Self
    }
}
