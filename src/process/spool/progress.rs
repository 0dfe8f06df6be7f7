//! The step that a worker is at, which its parent can read after a crash.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;

use crate::sys::process::spool::SpoolFile;

/// A word in a worker's spool file. With no spool it holds nothing.
///
/// Relaxed throughout: the word publishes nothing, and is read only once its writer is stuck or dead.
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress(Option<Arc<SpoolFile>>);

#[cfg_attr(not(feature = "loader"), allow(dead_code))]
impl Progress {
    pub(crate) fn new(file: Arc<SpoolFile>) -> Self {
        Self(Some(file))
    }

    #[inline]
    pub(crate) fn set(&self, step: Option<usize>) {
        if let Some(file) = &self.0 {
            (file.progress()).store(step.map_or(0, |step| step as u64 + 1), Relaxed);
        }
    }

    pub(crate) fn get(&self) -> Option<usize> {
        let word = self.0.as_ref()?.progress().load(Relaxed);
        Some(word.checked_sub(1)? as usize)
    }
}
