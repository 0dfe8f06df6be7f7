//! Many calls over several workers.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::fmt;
use std::iter::FusedIterator;
use std::time::{Duration, Instant};

use super::dispatcher::Dispatcher;
use super::error::CallError;
use super::function::{Outcome, Reply, TimedFn};
use crate::fork::Generation;
use crate::process::Wire;

/// How many outcomes may wait behind a slow call before no more calls are started.
const MAX_AHEAD: usize = 4096;

/// The outcomes of [`Invoker::call_many`](super::Invoker::call_many), in the order of the inputs.
///
/// Calls are started, and late ones killed, only while you ask for the next outcome; the time that
/// you take in between makes no call late. Dropping the iterator kills the calls in flight. After a
/// cancellation it yields an outcome for each call that was started, and takes no more inputs.
#[must_use = "no call is made until the iterator is advanced"]
pub struct Calls<'a, I, O, E, Inputs> {
    dispatcher: &'a mut Dispatcher,
    function: TimedFn<I, O, E>,
    /// `None` once they are used up, or cancelled.
    inputs: Option<Inputs>,
    workers: usize,
    timeout: Option<Duration>,
    /// One entry for each call that was started and not yet yielded; `None` while it runs.
    outcomes: VecDeque<Option<Outcome<O, E>>>,
    /// The call_id of the first entry.
    yielded: usize,
    /// When the last outcome was yielded.
    left_at: Instant,
    generation: Generation,
}

impl<'a, I, O, E, Inputs> Calls<'a, I, O, E, Inputs> {
    pub(super) fn new(
        dispatcher: &'a mut Dispatcher,
        function: TimedFn<I, O, E>,
        inputs: Inputs,
        workers: usize,
        timeout: Option<Duration>,
    ) -> Self {
        let (inputs, outcomes, generation) = (Some(inputs), VecDeque::new(), Generation::current());
        Self {
            dispatcher,
            function,
            inputs,
            workers,
            timeout,
            outcomes,
            yielded: 0,
            left_at: Instant::now(),
            generation,
        }
    }

    fn cancel_running(&mut self) {
        self.dispatcher.abandon_calls();
        self.inputs = None;
        for outcome in &mut self.outcomes {
            outcome.get_or_insert(Err(CallError::Cancelled));
        }
    }
}

impl<I: Wire, O: Wire, E: Wire, Inputs> Calls<'_, I, O, E, Inputs>
where
    Inputs: Iterator,
    Inputs::Item: Borrow<I>,
{
    /// Gives each free worker a call, and stops at one that ends at once, as inline calls do.
    fn start_calls(&mut self) {
        while self
            .dispatcher
            .workers()
            .map_or(0, |workers| workers.calls_in_flight())
            < self.workers
            && self.outcomes.len() < self.workers.saturating_add(MAX_AHEAD)
        {
            let Some(input) = self
                .dispatcher
                .off_the_clock(|| self.inputs.as_mut()?.next())
            else {
                self.inputs = None;
                return;
            };
            let call_id = self.yielded.wrapping_add(self.outcomes.len());
            let outcome =
                self.dispatcher
                    .begin(self.function, call_id, input.borrow(), self.timeout);
            let has_ended = outcome.is_some();
            if let Some(Err(CallError::Cancelled)) = outcome {
                self.cancel_running();
            }
            self.outcomes.push_back(outcome);
            if has_ended {
                return;
            }
        }
    }
}

impl<I: Wire, O: Wire, E: Wire, Inputs> Iterator for Calls<'_, I, O, E, Inputs>
where
    Inputs: Iterator,
    Inputs::Item: Borrow<I>,
{
    type Item = Result<Reply<O>, CallError<E>>;

    fn next(&mut self) -> Option<Self::Item> {
        // In a forked child, the calls in flight are the parent's.
        if self.generation != Generation::current() {
            self.cancel_running();
        }
        if let Some(workers) = self.dispatcher.workers() {
            workers.postpone(self.left_at.elapsed());
        }
        loop {
            self.start_calls();
            if self.outcomes.front()?.is_some() {
                self.yielded = self.yielded.wrapping_add(1);
                self.left_at = Instant::now();
                return self.outcomes.pop_front()?;
            }
            match self.dispatcher.finish_one() {
                Some((call_id, outcome)) => {
                    self.outcomes[call_id.wrapping_sub(self.yielded)] = Some(outcome)
                }
                None => self.cancel_running(),
            }
        }
    }
}

impl<I: Wire, O: Wire, E: Wire, Inputs> FusedIterator for Calls<'_, I, O, E, Inputs>
where
    Inputs: Iterator,
    Inputs::Item: Borrow<I>,
{
}

impl<I, O, E, Inputs> Drop for Calls<'_, I, O, E, Inputs> {
    fn drop(&mut self) {
        self.dispatcher.abandon_calls();
    }
}

impl<I, O, E, Inputs> fmt::Debug for Calls<'_, I, O, E, Inputs> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Calls").field("yielded", &self.yielded))
            .field("started", &self.outcomes.len())
            .finish_non_exhaustive()
    }
}
