//! An invoker's workers in one process, and the calls that they have in flight.

use std::time::{Duration, Instant};

use super::cancel::Canceller;
use super::error::CallFailure;
use super::protocol::{Report, Returned};
use super::settings::InvokerSettings;
use crate::process::{wait, Encoder, Event, Wake, Worker};

/// How often to look for a cancellation that cannot notify.
const CANCEL_TICK: Duration = Duration::from_millis(10);
/// A shorter absence is not worth a system call for each worker.
const NOTICEABLE: Duration = Duration::from_millis(1);

#[derive(Debug)]
struct PendingCall {
    /// The caller's number for it.
    call_id: usize,
    timeout: Option<Duration>,
    /// `None` while the worker starts, which has its own deadline.
    deadline: Option<Instant>,
}

impl PendingCall {
    /// Gives the call's next stage `limit` from now, if the call has a deadline at all.
    fn allow(&mut self, limit: Option<Duration>) {
        self.deadline = self
            .timeout
            .and(limit)
            .and_then(|limit| Instant::now().checked_add(limit));
    }

    fn postpone(&mut self, time: Duration) {
        self.deadline = self
            .deadline
            .and_then(|deadline| deadline.checked_add(time));
    }
}

#[derive(Debug)]
struct BusyWorker {
    worker: Worker,
    call: PendingCall,
}

impl AsMut<Worker> for BusyWorker {
    fn as_mut(&mut self) -> &mut Worker {
        &mut self.worker
    }
}

/// How a call ended, and its call_id.
pub(super) type Finished = (usize, Result<Returned, CallFailure>);

#[derive(Debug, Default)]
pub(super) struct Workers {
    idle: Vec<Worker>,
    busy: Vec<BusyWorker>,
    /// Killed, and not yet reaped.
    killed: Vec<Worker>,
}

impl Workers {
    pub(super) fn calls_in_flight(&self) -> usize {
        self.busy.len()
    }

    /// The worker that would get the next call.
    pub(super) fn next_worker(&self) -> Option<&Worker> {
        self.idle.iter().rfind(|worker| !worker.has_ended())
    }

    /// Hands a request to an idle worker, or to a new one.
    pub(super) fn begin(
        &mut self,
        settings: &InvokerSettings,
        canceller: &Canceller,
        call_id: usize,
        request: &Encoder<'_>,
        timeout: Option<Duration>,
    ) -> Result<(), CallFailure> {
        let worker = self.take_idle();
        // Waiting, as for a worker that is dropped, must not hold up the deadlines of other calls.
        let may_wait = self.busy.is_empty();
        self.killed
            .retain_mut(|worker| !may_wait && !worker.try_reap());
        let mut worker = worker
            .map_or_else(|| Worker::spawn(&settings.worker), Ok)
            .map_err(CallFailure::Start)?;

        let mut call = PendingCall {
            call_id,
            timeout,
            deadline: None,
        };
        if !worker.is_starting() {
            call.allow(timeout);
        }
        let event = canceller.watched().map(|request| request.event());
        match may_wait && !worker.is_starting() && !matches!(event, Some(None)) {
            true => worker.call_blocking(request, call.deadline, event.flatten()),
            false => worker.call(request, &[]),
        }
        .map_err(CallFailure::Message)?;
        self.busy.push(BusyWorker { worker, call });
        Ok(())
    }

    fn take_idle(&mut self) -> Option<Worker> {
        loop {
            let mut worker = self.idle.pop()?;
            if !worker.has_ended() {
                return Some(worker);
            }
            if let Some(death) = worker.expire() {
                log::warn!(target: "forkpool", "between calls, {}", CallFailure::died(death));
            }
            self.killed.push(worker);
        }
    }

    /// Puts off every deadline by `time`, during which nobody read from the workers.
    pub(super) fn postpone(&mut self, time: Duration) {
        for BusyWorker { call, .. } in &mut self.busy {
            call.postpone(time);
        }
    }

    /// Makes up for the time from `since`, spent on other calls, to the workers that waited for us.
    pub(super) fn make_up_for(&mut self, since: Instant) {
        let time = since.elapsed();
        for BusyWorker { worker, call } in &mut self.busy {
            if time >= NOTICEABLE && worker.awaits_us() {
                call.postpone(time);
            }
        }
    }

    /// Waits for any call to end. `None` means a cancellation, which has ended them all.
    pub(super) fn finish_one(
        &mut self,
        settings: &InvokerSettings,
        canceller: &Canceller,
    ) -> Option<Finished> {
        let finished = self.await_one(settings, canceller);
        if finished.is_none() {
            self.abandon_calls();
        }
        if settings.wait_for_reaping {
            let since = Instant::now();
            self.killed.clear();
            self.make_up_for(since);
        }
        finished
    }

    fn await_one(&mut self, settings: &InvokerSettings, canceller: &Canceller) -> Option<Finished> {
        let watched = canceller.watched();
        let event = watched.and_then(|request| request.event());
        while !self.busy.is_empty() && !canceller.withdraw() {
            let deadlines = self.busy.iter().enumerate();
            let first = deadlines
                .filter_map(|(index, busy)| Some((busy.call.deadline?, index)))
                .min();
            let tick = (watched.is_some() && event.is_none()).then(|| Instant::now() + CANCEL_TICK);
            let until = first
                .map(|(deadline, _)| deadline)
                .into_iter()
                .chain(tick)
                .min();
            // An overdue worker gets its last look alone, or a stream of replies would put it off.
            let range = match first {
                Some((deadline, index)) if Instant::now() >= deadline => index..index + 1,
                _ => 0..self.busy.len(),
            };
            let finished = match wait(&mut self.busy[range.clone()], until, event) {
                Wake::Event(index, event) => self.handle(settings, range.start + index, event),
                wake => {
                    if let (Wake::Interrupted, Some(request)) = (wake, watched) {
                        request.reset();
                    }
                    let overdue = first.filter(|&(deadline, _)| Instant::now() >= deadline);
                    overdue.map(|(_, index)| self.expire(index))
                }
            };
            if finished.is_some() {
                return finished;
            }
        }
        None
    }

    fn handle(
        &mut self,
        settings: &InvokerSettings,
        index: usize,
        event: Event,
    ) -> Option<Finished> {
        let call = &mut self.busy[index].call;
        let report = match event {
            Event::Ready => Ok(Report::SetupEnded),
            Event::Message(message) => Report::read(message.body).map_err(CallFailure::Message),
            Event::Ended(failure) => Err(CallFailure::ended(failure)),
        };
        let result = match report {
            Ok(Report::SetupBegan) => {
                call.allow(Some(settings.setup_timeout));
                return None;
            }
            Ok(Report::SetupEnded) => {
                call.allow(call.timeout);
                return None;
            }
            // The outcome does not depend on whether we were there to see the deadline pass.
            Ok(Report::Returned(late))
                if call.timeout.is_some_and(|timeout| late.elapsed > timeout) =>
            {
                return Some(self.end_with_worker(index, CallFailure::Timeout));
            }
            Ok(Report::Returned(returned)) => Ok(returned),
            Ok(Report::Panicked(panic)) => Err(CallFailure::panicked(panic)),
            Ok(Report::Undelivered(error)) => Err(CallFailure::Message(error)),
            Err(failure) => return Some(self.end_with_worker(index, failure)),
        };
        let BusyWorker { worker, call } = self.busy.swap_remove(index);
        self.idle.push(worker);
        Some((call.call_id, result))
    }

    fn expire(&mut self, index: usize) -> Finished {
        let worker = &mut self.busy[index].worker;
        let crash = (worker.expire().map(CallFailure::died))
            .or_else(|| worker.take_panic().map(CallFailure::panicked));
        self.end_with_worker(index, crash.unwrap_or(CallFailure::Timeout))
    }

    /// Ends a call, and its worker with it.
    fn end_with_worker(&mut self, index: usize, failure: CallFailure) -> Finished {
        let BusyWorker { mut worker, call } = self.busy.swap_remove(index);
        worker.kill();
        log::debug!(target: "forkpool", "gave up worker {}: {failure}", worker.pid());
        self.killed.push(worker);
        (call.call_id, Err(failure))
    }

    /// Kills the workers whose replies nobody waits for any more.
    pub(super) fn abandon_calls(&mut self) {
        while !self.busy.is_empty() {
            let _ = self.end_with_worker(0, CallFailure::Cancelled);
        }
    }
}

impl Drop for Workers {
    /// Kills all the workers before the fields' destructors wait for any.
    fn drop(&mut self) {
        self.abandon_calls();
        self.idle.iter_mut().for_each(Worker::kill);
    }
}
