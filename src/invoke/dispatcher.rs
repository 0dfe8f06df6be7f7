//! The state behind an invoker, which single calls and `call_many` both drive.

use super::cancel::CancelWatch;
use super::error::CallFailure;
use super::function::TimedFn;
use super::request::CallSpec;
use super::settings::InvokerSettings;
use super::workers::{FinishedCall, WorkerSet};
use crate::process::Wire;
use crate::ForkLocal;

#[derive(Debug)]
pub(super) struct CallDispatcher {
    pub(super) settings: InvokerSettings,
    pub(super) workers: ForkLocal<WorkerSet>,
    pub(super) cancel: CancelWatch,
    /// What the call had printed whose outcome was given last, if it timed out.
    pub(super) timeout_output: Option<String>,
}

impl CallDispatcher {
    pub(super) fn new(settings: InvokerSettings) -> Self {
        Self {
            cancel: CancelWatch::new(settings.cancel_when.clone()),
            settings,
            workers: ForkLocal::new(),
            timeout_output: None,
        }
    }

    /// Encodes a request, and starts its call.
    pub(super) fn begin<I: Wire, O: Wire, E: Wire>(
        &mut self,
        function: TimedFn<I, O, E>,
        input: &I,
        spec: CallSpec,
    ) -> Result<(), CallFailure> {
        let workers = self.workers.get_mut_or_init(WorkerSet::default);
        let request = workers.off_the_clock(|_| {
            if self.cancel.take_request() {
                return Err(CallFailure::Cancelled);
            }
            (function().request(input, self.settings.worker.message_limit))
                .map_err(CallFailure::Message)
        })?;
        workers.begin(&self.settings, &mut self.cancel, spec, &request)
    }

    /// Waits for any call to end. `None` means that all were cancelled, or belong to the process
    /// that this one was forked from.
    pub(super) fn finish_one(&mut self) -> Option<FinishedCall> {
        (self.workers.get_mut()?).finish_one(&self.settings, &mut self.cancel)
    }

    /// Runs the user's `work`, which may take long or fork, so that it makes no running call late.
    pub(super) fn off_the_clock<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let since = self.workers.get().and_then(WorkerSet::start_of_absence);
        let result = work();
        if let Some(workers) = self.workers.get_mut() {
            workers.excuse_waiting(since);
        }
        result
    }

    /// Calls are left in flight by an iterator that is dropped early, or a logger that panics.
    pub(super) fn abandon_calls(&mut self) {
        if let Some(workers) = self.workers.get_mut() {
            workers.abandon_calls();
        }
    }
}
