//! Turns typed calls into requests for workers, and their reports into outcomes.

use std::time::{Duration, Instant};

use super::cancel::Canceller;
use super::error::CallError;
use super::function::{Outcome, TimedFn};
use super::settings::InvokerSettings;
use super::workers::{Finished, Workers};
use crate::process::Wire;
use crate::ForkLocal;

/// The state behind an invoker, which single calls and `call_many` both drive.
#[derive(Debug)]
pub(super) struct Dispatcher {
    pub(super) settings: InvokerSettings,
    pub(super) workers: ForkLocal<Workers>,
    pub(super) canceller: Canceller,
}

impl Dispatcher {
    pub(super) fn new(settings: InvokerSettings) -> Self {
        Self {
            settings,
            workers: ForkLocal::new(),
            canceller: Canceller::new(),
        }
    }

    /// Starts a call, and returns its outcome if that is known at once.
    pub(super) fn begin<I: Wire, O: Wire, E: Wire>(
        &mut self,
        function: TimedFn<I, O, E>,
        call_id: usize,
        input: &I,
        timeout: Option<Duration>,
    ) -> Option<Outcome<O, E>> {
        if self.canceller.withdraw() {
            return Some(Err(CallError::Cancelled));
        }
        if self.settings.inline {
            return Some(function().run_inline(input));
        }
        let limit = self.settings.worker.message_limit;
        let begun = (self.off_the_clock(|| function().request(input, limit)))
            .map_err(CallError::Message)
            .and_then(|request| {
                let workers = self.workers.get_mut_or_init(Workers::default);
                workers.begin(&self.settings, &self.canceller, call_id, &request, timeout)
            });
        begun.err().map(|failure| Err(failure.widen()))
    }

    /// Waits for any call to end. `None` means that all were cancelled, or belong to the process
    /// that this one was forked from.
    pub(super) fn finish_one<O: Wire, E: Wire>(&mut self) -> Option<(usize, Outcome<O, E>)> {
        let (call_id, result): Finished = self
            .workers
            .get_mut()?
            .finish_one(&self.settings, &self.canceller)?;
        Some((
            call_id,
            result
                .map_err(CallError::widen)
                .and_then(|returned| self.off_the_clock(|| returned.decode())),
        ))
    }

    /// Does `work`, which may take long, so that it makes no call in flight late.
    pub(super) fn off_the_clock<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let since = (self
            .workers()
            .filter(|workers| workers.calls_in_flight() > 0))
        .map(|_| Instant::now());
        let result = work();
        if let (Some(since), Some(workers)) = (since, self.workers()) {
            workers.make_up_for(since);
        }
        result
    }

    /// This process's workers, unless it has had none.
    pub(super) fn workers(&mut self) -> Option<&mut Workers> {
        self.workers.get_mut()
    }

    /// Calls are left in flight by an iterator that is dropped early, or a logger that panics.
    pub(super) fn abandon_calls(&mut self) {
        if let Some(workers) = self.workers.get_mut() {
            workers.abandon_calls();
        }
    }
}
