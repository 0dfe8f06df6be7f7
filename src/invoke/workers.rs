//! An invoker's workers in one process, and the calls that they have in flight.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::cancel::CancelWatch;
use super::error::CallFailure;
use super::idle::IdleWorkers;
use super::request::CallSpec;
use super::running::{Answer, Ending, RunningCall};
use super::settings::InvokerSettings;
use crate::process::{excuse_waiting, wait, Capacity, Encoder, StartError, Wake, WorkerProcess};

/// How long to stay at a smaller number of workers before trying for more again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct FinishedCall {
    pub(super) id: usize,
    pub(super) answer: Answer,
    /// What it had printed, if it timed out.
    pub(super) output: Option<String>,
}

impl FinishedCall {
    pub(super) fn new(id: usize, answer: Answer) -> Self {
        let output = None;
        Self { id, answer, output }
    }
}

#[derive(Debug, Default)]
pub(super) struct WorkerSet {
    running: Vec<RunningCall>,
    idle: IdleWorkers,
    capacity: Capacity,
    /// The calls for whose workers the system had no room, by id, each with its encoded request.
    deferred: BTreeMap<usize, (CallSpec, Vec<u8>)>,
}

impl WorkerSet {
    /// Whether one more call can start, if `concurrency` may run at once.
    pub(super) fn has_room(&self, concurrency: usize) -> bool {
        self.deferred.is_empty() && self.running.len() < self.capacity.of(concurrency)
    }

    /// The worker that would get the next call.
    pub(super) fn next_worker(&self) -> Option<&WorkerProcess> {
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
        let taken = self.off_the_clock(|this| {
            let busy = this.running.iter().map(|call| call.worker.number);
            this.idle.take(settings, spec, busy)
        });
        let mut call = match taken {
            Ok(worker) => RunningCall::new(worker, spec),
            Err(error) if !is_alone && self.is_shortage(&error, self.running.len()) => {
                self.deferred.insert(spec.id, (spec, copy()?));
                return Ok(());
            }
            Err(error) => return Err(CallFailure::Start(error)),
        };
        let is_starting = call.worker.process.is_starting();
        if is_starting && self.capacity.of(spec.concurrency) > 1 {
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
            while let Some((spec, bytes)) = self.take_deferred() {
                let mut request = Encoder::default();
                request.borrow(&bytes);
                if let Err(failure) = self.begin(settings, cancel, spec, &request) {
                    return Some(FinishedCall::new(spec.id, Err(failure)));
                }
            }
            if self.running.is_empty() || self.off_the_clock(|_| cancel.take_request()) {
                return None;
            }
            let (event, next_look) = cancel.wakers();
            let (index, ending) = match wait(&mut self.running, next_look, event) {
                Wake::Event(index, event) => (index, self.running[index].handle(settings, event)),
                Wake::Overdue(index) => {
                    let expire = |this: &mut Self| this.running[index].expire(settings);
                    (index, self.off_the_clock(expire))
                }
                Wake::Deadline => continue,
                Wake::Interrupted => {
                    cancel.reset_event();
                    continue;
                }
            };
            if let Some(finished) = ending.and_then(|ending| self.end(settings, index, ending)) {
                return Some(finished);
            }
        }
    }

    /// Notes a failed start beside `others` workers, and says whether fewer workers might help.
    fn is_shortage(&mut self, error: &StartError, others: usize) -> bool {
        self.capacity.note_failure(error, others, Some(RETRY_AFTER))
    }

    /// The earliest deferred call, if there is room for it.
    fn take_deferred(&mut self) -> Option<(CallSpec, Vec<u8>)> {
        let first = self.deferred.first_entry()?;
        let has_room = self.running.len() < self.capacity.of(first.get().0.concurrency);
        has_room.then(|| first.remove())
    }

    /// Ends a call, unless its worker never started and another can take it.
    fn end(
        &mut self,
        settings: &InvokerSettings,
        index: usize,
        ending: Ending,
    ) -> Option<FinishedCall> {
        let mut call = self.running.swap_remove(index);
        let (spec, request) = (call.spec, call.request.take());
        let finished = match ending {
            Ending::KeepWorker(answer) => {
                let has_failed = (answer.as_ref()).map_or(true, |it| it.summary.is_error);
                self.idle.give_back(settings, call.worker, has_failed);
                return Some(FinishedCall::new(spec.id, answer));
            }
            Ending::KillWorker(answer) => self.off_the_clock(|this| this.kill(call, answer)),
        };
        if let Err(CallFailure::Start(error)) = &finished.answer {
            let is_shortage = self.is_shortage(error, self.running.len() + self.idle.len());
            if let Some(request) = request.filter(|_| is_shortage) {
                self.deferred.insert(spec.id, (spec, request));
                return None;
            }
        }
        Some(finished)
    }

    /// Ends a call, and its worker with it.
    fn kill(&mut self, call: RunningCall, answer: Answer) -> FinishedCall {
        let RunningCall {
            mut worker, spec, ..
        } = call;
        let (id, pid) = (spec.id, worker.process.pid());
        // The kill reads the last of its output.
        worker.process.kill();
        let has_timed_out = matches!(answer, Err(CallFailure::Timeout));
        let output = has_timed_out.then(|| worker.process.output_of_call());
        self.idle.kill(worker);
        match &answer {
            Ok(_) => {
                log::debug!(target: "forkpool", "gave up worker {pid}: its tear-down did not end")
            }
            Err(failure) => log::debug!(target: "forkpool", "gave up worker {pid}: {failure}"),
        }
        FinishedCall { id, answer, output }
    }

    /// Kills the workers whose replies nobody waits for any more.
    pub(super) fn abandon_calls(&mut self) {
        self.deferred.clear();
        while let Some(call) = self.running.pop() {
            self.kill(call, Err(CallFailure::Cancelled));
        }
    }
}

impl Drop for WorkerSet {
    /// Kills the busy workers before a destructor waits for any.
    fn drop(&mut self) {
        self.abandon_calls();
    }
}
