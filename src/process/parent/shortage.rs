//! Making do with fewer workers when the system has no room for more.

use std::time::{Duration, Instant};

use super::deadline::Deadline;
use crate::process::error::StartError;

/// How many workers the system was found to have room for.
#[derive(Debug, Default)]
pub(crate) struct Capacity {
    /// The most workers, and until when.
    limit: Option<(usize, Deadline)>,
}

impl Capacity {
    /// How many of the `wanted` workers may run now.
    pub(crate) fn of(&self, wanted: usize) -> usize {
        match self.limit {
            Some((most, until)) if !until.has_passed(Instant::now()) => most.min(wanted),
            _ => wanted,
        }
    }

    /// Takes in a failed start, and says whether fewer workers might help. If so there is room for
    /// `kept` of them, and at least one, for the time `lasting` or else for good.
    pub(crate) fn note_failure(
        &mut self,
        error: &StartError,
        kept: usize,
        lasting: Option<Duration>,
    ) -> bool {
        if error.may_be_shortage() {
            self.limit = Some((kept.max(1), Deadline::after(lasting)));
        }
        error.may_be_shortage()
    }
}
