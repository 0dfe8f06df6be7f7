//! Tells a process whether it has forked since some moment.

use super::{counts, hooks};

/// The number of forks that had ended when the watch began, or `None` if forks cannot be seen.
#[derive(Clone, Copy, Debug)]
#[allow(dead_code)] // Only optional features watch.
pub(crate) struct ForkWatch(Option<usize>);

#[allow(dead_code)]
impl ForkWatch {
    pub(crate) fn start() -> Self {
        Self(hooks::register().then(counts::ended))
    }

    /// Whether a fork was under way at any time since the start. It is true in the child too.
    pub(crate) fn saw_fork(self) -> bool {
        self.0 != Some(counts::begun())
    }
}
