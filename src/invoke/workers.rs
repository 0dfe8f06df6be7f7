//! An invoker's workers in one process, and the calls that they have in flight.

use std::time::{Duration, Instant};

use super::backoff::SpawnBackoff;
use super::cancel::CancelWatch;
use super::error::CallFailure;
use super::idle::{IdleWorkers, InvokerWorker};
use super::protocol::{Report, Returned};
use super::request::CallSpec;
use super::settings::InvokerSettings;
use crate::process::{excuse_waiting, wait, Encoder, Event, Failure, Wake, Worker};

/// How a call ended. A result is still encoded.
pub(super) type Answer = Result<Returned, CallFailure>;

/// A call's id, and how it ended.
pub(super) type FinishedCall = (usize, Answer);

/// A worker, and the call that it has.
#[derive(Debug)]
struct RunningCall {
    worker: InvokerWorker,
    spec: CallSpec,
    /// A copy of the request, kept while the worker starts so that another can take the call.
    request: Option<Vec<u8>>,
    /// The result, kept until the worker has dropped what the call left.
    returned: Option<Returned>,
}

impl RunningCall {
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

impl AsMut<Worker> for RunningCall {
    fn as_mut(&mut self) -> &mut Worker {
        &mut self.worker.process
    }
}

#[derive(Debug, Default)]
pub(super) struct Workers {
    running: Vec<RunningCall>,
    idle: IdleWorkers,
    backoff: SpawnBackoff,
}

impl Workers {
    /// Whether one more call can start, if `concurrency` may run at once.
    pub(super) fn has_room(&self, concurrency: usize) -> bool {
        self.backoff.deferred_calls() == 0
            && self.running.len() < self.backoff.capacity(concurrency)
    }

    /// The worker that would get the next call.
    pub(super) fn next_worker(&self) -> Option<&Worker> {
        self.idle.next()
    }

    /// Hands a request to an idle worker or a new one, or defers it until there is one.
    pub(super) fn begin(
        &mut self,
        settings: &InvokerSettings,
        cancel: &mut CancelWatch,
        spec: CallSpec,
        request: &Encoder<'_>,
    ) -> Result<(), CallFailure> {
        // Only a call that is alone may block, since nobody would attend to the others meanwhile.
        let is_alone = self.running.is_empty();
        let copy = || request.try_to_vec().map_err(CallFailure::Message);
        let worker = match self
            .off_the_clock(|this| this.idle.take(settings, spec.thread_share, is_alone))
        {
            Ok(worker) => worker,
            Err(error) if !is_alone && self.backoff.note_failure(&error, self.running.len()) => {
                self.backoff.defer(spec, copy()?);
                return Ok(());
            }
            Err(error) => return Err(CallFailure::Start(error)),
        };
        let is_starting = worker.process.is_starting();
        let mut call = RunningCall {
            worker,
            spec,
            request: None,
            returned: None,
        };
        if !is_starting {
            call.allow(spec.timeout);
        } else if self.backoff.capacity(spec.concurrency) > 1 {
            call.request = copy().ok();
        }
        let process = &mut call.worker.process;
        let sent = if is_alone && !is_starting {
            process.call_blocking(request, || cancel.is_requested())
        } else {
            self.off_the_clock(|_| process.call(request, &[]))
        };
        sent.map_err(CallFailure::Message)?;
        self.running.push(call);
        Ok(())
    }

    /// Puts off every deadline by `time`, during which nobody read from the workers.
    pub(super) fn postpone(&mut self, time: Duration) {
        (self.running.iter_mut()).for_each(|call| call.worker.process.postpone(time));
    }

    /// Does `work`, which may take long, so that it makes no running call late.
    pub(super) fn off_the_clock<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let since = self.start_of_absence();
        let result = work(self);
        self.excuse_waiting(since);
        result
    }

    /// The time now, if any call is running that could be kept waiting.
    pub(super) fn start_of_absence(&self) -> Option<Instant> {
        (!self.running.is_empty()).then(Instant::now)
    }

    pub(super) fn excuse_waiting(&mut self, since: Option<Instant>) {
        if let Some(since) = since {
            excuse_waiting(self.running.iter_mut().map(AsMut::as_mut), since.elapsed());
        }
    }

    /// Waits for any call to end. `None` means a cancellation, which has ended them all.
    pub(super) fn finish_one(
        &mut self,
        settings: &InvokerSettings,
        cancel: &mut CancelWatch,
    ) -> Option<FinishedCall> {
        let finished = self.await_one(settings, cancel);
        if finished.is_none() {
            self.abandon_calls();
        }
        if settings.wait_for_reaping {
            self.off_the_clock(|this| this.idle.reap());
        }
        finished
    }

    fn await_one(
        &mut self,
        settings: &InvokerSettings,
        cancel: &mut CancelWatch,
    ) -> Option<FinishedCall> {
        loop {
            while let Some((spec, bytes)) = self.backoff.take_deferred(self.running.len()) {
                let mut request = Encoder::default();
                request.borrow(&bytes);
                if let Err(failure) = self.begin(settings, cancel, spec, &request) {
                    return Some((spec.id, Err(failure)));
                }
            }
            if self.running.is_empty() || self.off_the_clock(|_| cancel.take_request()) {
                return None;
            }
            let (event, next_look) = cancel.wakers();
            let finished = match wait(&mut self.running, next_look, event) {
                Wake::Event(index, event) => self.handle(settings, index, event),
                Wake::Overdue(index) => Some(self.off_the_clock(|this| this.expire(index))),
                Wake::Deadline => None,
                Wake::Interrupted => {
                    cancel.reset_event();
                    None
                }
            };
            if finished.is_some() {
                return finished;
            }
        }
    }

    fn handle(
        &mut self,
        settings: &InvokerSettings,
        index: usize,
        event: Event,
    ) -> Option<FinishedCall> {
        let call = &mut self.running[index];
        let report = match event {
            Event::Ready => {
                call.request = None;
                Ok(Report::SetupEnded)
            }
            Event::Message(message) => Report::read(message.body).map_err(CallFailure::Message),
            Event::Ended(failure) => return self.handle_end(index, failure),
        };
        let answer = match report {
            Ok(Report::SetupBegan) => {
                call.allow(Some(settings.setup_timeout));
                return None;
            }
            Ok(Report::SetupEnded) => {
                call.allow(call.spec.timeout);
                return None;
            }
            // The outcome does not depend on whether we were there to see the deadline pass.
            Ok(Report::Returned(returned)) if call.is_late(&returned) => {
                return Some(self.end_with_worker(index, Err(CallFailure::Timeout)));
            }
            Ok(Report::Returned(returned)) if returned.summary.has_teardown => {
                call.allow(Some(settings.setup_timeout));
                call.returned = Some(returned);
                return None;
            }
            Ok(Report::Returned(returned)) => Ok(returned),
            Ok(Report::TornDown) => call.returned.take().ok_or_else(CallFailure::out_of_turn),
            Ok(Report::Panicked(panic)) => Err(CallFailure::panicked(panic)),
            Ok(Report::Undelivered(error)) => Err(CallFailure::Message(error)),
            Err(failure) => return Some(self.end_with_worker(index, Err(failure))),
        };
        call.allow(None);
        let RunningCall { worker, spec, .. } = self.running.swap_remove(index);
        let has_failed = (answer.as_ref()).map_or(true, |returned| returned.summary.is_error);
        self.idle.give_back(settings, worker, has_failed);
        Some((spec.id, answer))
    }

    /// Ends the call of a worker that is gone, unless it never started and another can take it.
    fn handle_end(&mut self, index: usize, failure: Failure) -> Option<FinishedCall> {
        let others = self.running.len() - 1 + self.idle.len();
        let may_retry =
            matches!(&failure, Failure::Start(error) if self.backoff.note_failure(error, others));
        let call = &mut self.running[index];
        let retry = (call.request.take().filter(|_| may_retry)).map(|request| (call.spec, request));
        let finished = self.end_with_worker(index, Err(CallFailure::ended(failure)));
        let Some((spec, request)) = retry else {
            return Some(finished);
        };
        self.backoff.defer(spec, request);
        None
    }

    /// Ends a call whose time is up. A result stands even if the tear-down after it never ends.
    fn expire(&mut self, index: usize) -> FinishedCall {
        let RunningCall {
            worker, returned, ..
        } = &mut self.running[index];
        let crash = (worker.process.expire().map(CallFailure::died))
            .or_else(|| worker.process.take_panic().map(CallFailure::panicked));
        let answer = crash.map_or_else(|| returned.take().ok_or(CallFailure::Timeout), Err);
        self.end_with_worker(index, answer)
    }

    /// Ends a call, and its worker with it.
    fn end_with_worker(&mut self, index: usize, answer: Answer) -> FinishedCall {
        let RunningCall { worker, spec, .. } = self.running.swap_remove(index);
        let pid = worker.process.pid();
        self.idle.kill(worker);
        match &answer {
            Ok(_) => {
                log::debug!(target: "forkpool", "gave up worker {pid}: its tear-down did not end")
            }
            Err(failure) => log::debug!(target: "forkpool", "gave up worker {pid}: {failure}"),
        }
        (spec.id, answer)
    }

    /// Kills the workers whose replies nobody waits for any more.
    pub(super) fn abandon_calls(&mut self) {
        self.backoff.forget_deferred();
        while !self.running.is_empty() {
            let _ = self.end_with_worker(0, Err(CallFailure::Cancelled));
        }
    }
}

impl Drop for Workers {
    /// Kills the busy workers before a destructor waits for any.
    fn drop(&mut self) {
        self.abandon_calls();
    }
}
