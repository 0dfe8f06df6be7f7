//! Making do with fewer workers when the system has no room for more.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::request::CallSpec;
use crate::process::StartError;

/// How long to stay at a smaller number of workers before trying for more again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The calls whose workers could not be started, and the number of workers that there is room for.
#[derive(Debug, Default)]
pub(super) struct SpawnBackoff {
    /// By call id, each with its encoded request.
    deferred: BTreeMap<usize, (CallSpec, Vec<u8>)>,
    /// The most workers, and until when.
    cap: Option<(usize, Instant)>,
}

impl SpawnBackoff {
    /// How many calls may run at once, of the `wanted` number.
    pub(super) fn capacity(&self, wanted: usize) -> usize {
        match self.cap {
            Some((cap, until)) if Instant::now() < until => cap.min(wanted),
            _ => wanted,
        }
    }

    /// Notes a failed start beside `others` workers, and says whether fewer workers might help.
    pub(super) fn note_failure(&mut self, error: &StartError, others: usize) -> bool {
        let may_be_shortage = error.may_be_shortage();
        if may_be_shortage {
            self.cap = Some((others.max(1), Instant::now() + RETRY_AFTER));
        }
        may_be_shortage
    }

    pub(super) fn defer(&mut self, spec: CallSpec, request: Vec<u8>) {
        self.deferred.insert(spec.id, (spec, request));
    }

    /// The earliest deferred call, if there is room for it beside `running` others.
    pub(super) fn take_deferred(&mut self, running: usize) -> Option<(CallSpec, Vec<u8>)> {
        let (_, (spec, _)) = self.deferred.first_key_value()?;
        if running >= self.capacity(spec.concurrency) {
            return None;
        }
        self.deferred.pop_first().map(|(_, call)| call)
    }

    pub(super) fn deferred_calls(&self) -> usize {
        self.deferred.len()
    }

    pub(super) fn forget_deferred(&mut self) {
        self.deferred.clear();
    }
}
