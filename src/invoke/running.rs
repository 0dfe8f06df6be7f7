//! One call in flight: what each report of its worker, and its deadline, mean for it.

use std::time::Duration;

use super::error::CallFailure;
use super::idle::InvokerWorker;
use super::protocol::{Report, Returned};
use super::request::CallSpec;
use super::settings::InvokerSettings;
use crate::process::{Event, WorkerProcess};

/// How a call ended. A result is still encoded.
pub(super) type Answer = Result<Returned, CallFailure>;

/// How a call ends, and what becomes of its worker.
pub(super) enum Ending {
    KeepWorker(Answer),
    KillWorker(Answer),
}

#[derive(Debug)]
enum CallStage {
    Running,
    /// The result is kept until the worker has dropped what the call left.
    TearingDown(Returned),
    /// The deadline has decided the answer, and the worker is in its grace period.
    CleaningUp(Answer),
}

/// A worker, and the call that it has.
#[derive(Debug)]
pub(super) struct RunningCall {
    pub(super) worker: InvokerWorker,
    pub(super) spec: CallSpec,
    /// A copy of the request, kept while the worker starts so that another can take the call.
    pub(super) request: Option<Vec<u8>>,
    stage: CallStage,
}

impl RunningCall {
    /// The deadline starts now, or for a new worker when that is ready.
    pub(super) fn new(worker: InvokerWorker, spec: CallSpec) -> Self {
        let mut call = Self {
            worker,
            spec,
            request: None,
            stage: CallStage::Running,
        };
        if !call.worker.process.is_starting() {
            call.allow(spec.timeout);
        }
        call
    }

    /// Takes in an event of the worker, which may end the call.
    pub(super) fn handle(&mut self, settings: &InvokerSettings, event: Event) -> Option<Ending> {
        let report = match (event, &self.stage) {
            (Event::Ended(_), CallStage::CleaningUp(_)) => {
                return Some(Ending::KillWorker(self.take_answer()));
            }
            (_, CallStage::CleaningUp(_)) => return None,
            (Event::Ended(failure), _) => Err(CallFailure::ended(failure)),
            (Event::Message(message), _) => {
                Report::read(message.body).map_err(CallFailure::Message)
            }
            (Event::Ready, _) => {
                self.request = None;
                Ok(Report::SetupEnded)
            }
        };
        let answer = match report {
            Ok(Report::SetupBegan) => {
                self.allow(Some(settings.setup_timeout));
                return None;
            }
            Ok(Report::SetupEnded) => {
                self.allow(self.spec.timeout);
                return None;
            }
            // The outcome does not depend on whether we were there to see the deadline pass.
            Ok(Report::Returned(returned)) if self.is_late(&returned) => {
                return self.end_after_grace(settings, Err(CallFailure::Timeout));
            }
            Ok(Report::Returned(returned)) if returned.summary.has_teardown => {
                self.allow(Some(settings.setup_timeout));
                self.stage = CallStage::TearingDown(returned);
                return None;
            }
            Ok(Report::Returned(returned)) => Ok(returned),
            Ok(Report::TornDown) => self.take_answer().map_err(|_| CallFailure::out_of_turn()),
            Ok(Report::Panicked(panic)) => Err(CallFailure::panicked(panic)),
            Ok(Report::Undelivered(error)) => Err(CallFailure::Message(error)),
            Err(failure) => return Some(Ending::KillWorker(Err(failure))),
        };
        self.allow(None);
        Some(Ending::KeepWorker(answer))
    }

    /// Acts on a deadline that has passed. A result stands even if its tear-down never ends.
    pub(super) fn expire(&mut self, settings: &InvokerSettings) -> Option<Ending> {
        if matches!(self.stage, CallStage::CleaningUp(_)) {
            return Some(Ending::KillWorker(self.take_answer()));
        }
        let process = &mut self.worker.process;
        if let Some(death) = process.crash() {
            return Some(Ending::KillWorker(Err(CallFailure::died(death))));
        }
        let answer = match process.take_panic() {
            Some(panic) => Err(CallFailure::panicked(panic)),
            None => self.take_answer(),
        };
        self.end_after_grace(settings, answer)
    }

    fn end_after_grace(&mut self, settings: &InvokerSettings, answer: Answer) -> Option<Ending> {
        let period = settings.worker.grace_period;
        if period.is_zero() {
            return Some(Ending::KillWorker(answer));
        }
        self.worker.process.terminate();
        self.allow(Some(period));
        self.stage = CallStage::CleaningUp(answer);
        None
    }

    /// The answer that the call has if nothing more comes.
    fn take_answer(&mut self) -> Answer {
        match std::mem::replace(&mut self.stage, CallStage::Running) {
            CallStage::Running => Err(CallFailure::Timeout),
            CallStage::TearingDown(returned) => Ok(returned),
            CallStage::CleaningUp(answer) => answer,
        }
    }

    /// Gives the call's next stage `limit` from now, if the call has a deadline at all.
    fn allow(&mut self, limit: Option<Duration>) {
        self.worker
            .process
            .set_timeout(self.spec.timeout.and(limit));
    }

    /// Whether the function's own work took longer than the timeout.
    fn is_late(&self, returned: &Returned) -> bool {
        let own = (returned.summary.running).saturating_sub(self.worker.process.stderr_wait());
        self.spec.timeout.is_some_and(|timeout| own > timeout)
    }
}

impl AsMut<WorkerProcess> for RunningCall {
    fn as_mut(&mut self) -> &mut WorkerProcess {
        &mut self.worker.process
    }
}
