//! Many calls over several workers.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::iter::FusedIterator;
use std::time::{Duration, Instant};

use super::dispatcher::CallDispatcher;
use super::error::{CallError, CallFailure};
use super::function::{decode, Outcome, Reply, TimedFn};
use super::request::CallSpec;
use super::workers::FinishedCall;
use crate::fork::Generation;
use crate::process::{thread_share, Wire};

/// How many answers may wait behind a slow call before no more calls are started.
const MAX_BACKLOG_CALLS: usize = 4096;
/// The same bound, in bytes.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// The calls that were started and not yet yielded.
#[derive(Default)]
struct Backlog {
    /// By id, which is the place of the call's input. `None` while it runs.
    calls: BTreeMap<usize, Option<FinishedCall>>,
    started: usize,
    bytes: usize,
}

/// In which order outcomes are yielded.
#[derive(Clone, Copy)]
enum OutcomeOrder {
    OfInputs,
    OfCompletion,
}

impl Backlog {
    fn is_full(&self, concurrency: usize) -> bool {
        self.calls.len() >= concurrency.saturating_add(MAX_BACKLOG_CALLS)
            || self.bytes >= MAX_BACKLOG_BYTES
    }

    /// Adds an entry for a new call, and returns the call's id.
    fn push(&mut self) -> usize {
        let id = self.started;
        self.started = id.wrapping_add(1);
        self.calls.insert(id, None);
        id
    }

    fn fill(&mut self, call: FinishedCall) {
        self.bytes += size_of_outcome(&call);
        self.calls.insert(call.id, Some(call));
    }

    /// The call that comes next in `order`, if it has ended.
    fn pop(&mut self, order: OutcomeOrder) -> Option<FinishedCall> {
        let mut calls = self.calls.values_mut();
        let call = match order {
            OutcomeOrder::OfInputs => calls.next()?.take(),
            OutcomeOrder::OfCompletion => calls.find_map(Option::take),
        }?;
        self.calls.remove(&call.id);
        self.bytes -= size_of_outcome(&call);
        Some(call)
    }
}

fn size_of_outcome(call: &FinishedCall) -> usize {
    let answer = call.answer.as_ref();
    answer.map_or_else(CallFailure::text_size, |returned| {
        returned.result.remaining()
    }) + call.output.as_ref().map_or(0, String::len)
}

/// The outcomes of [`Invoker::call_many`](super::Invoker::call_many), in the order of the inputs.
///
/// Calls are started, and late ones killed, only while you ask for the next outcome; the time that
/// you take in between makes no call late. Dropping the iterator kills the calls in flight. After a
/// cancellation it yields an outcome for each call that was started, and takes no more inputs.
///
/// No more calls start while 4,096 outcomes, or 64 MiB of them, wait behind a slow call.
#[must_use = "no call is made until the iterator is advanced"]
pub struct Calls<'a, I, O, E, Inputs> {
    dispatcher: &'a mut CallDispatcher,
    function: TimedFn<I, O, E>,
    /// `None` once they are used up, or cancelled.
    inputs: Option<Inputs>,
    /// How each call is run, but for its id.
    spec: CallSpec,
    backlog: Backlog,
    /// When the last outcome was yielded.
    left_at: Instant,
    generation: Generation,
}

impl<'a, I: Wire, O: Wire, E: Wire, Inputs> Calls<'a, I, O, E, Inputs>
where
    Inputs: Iterator,
    Inputs::Item: Borrow<I>,
{
    pub(super) fn new(
        dispatcher: &'a mut CallDispatcher,
        function: TimedFn<I, O, E>,
        inputs: Inputs,
        concurrency: usize,
        timeout: Option<Duration>,
    ) -> Self {
        // None gets a thread that is left over, so that the calls' times can be compared.
        let sharers = concurrency.min(inputs.size_hint().1.unwrap_or(usize::MAX));
        let thread_share = Some(thread_share(sharers, sharers.max(1)));
        dispatcher.timeout_output = None;
        Self {
            dispatcher,
            function,
            inputs: Some(inputs),
            spec: CallSpec {
                id: 0,
                timeout,
                concurrency,
                number_limit: concurrency,
                thread_share,
            },
            backlog: Backlog::default(),
            left_at: Instant::now(),
            generation: Generation::current(),
        }
    }

    fn cancel_running(&mut self) {
        self.dispatcher.abandon_calls();
        self.inputs = None;
        for (&id, call) in &mut self.backlog.calls {
            call.get_or_insert(FinishedCall::new(id, Err(CallFailure::Cancelled)));
        }
    }

    fn next_input(&mut self) -> Option<Inputs::Item> {
        let input = (self.dispatcher).off_the_clock(|| self.inputs.as_mut()?.next());
        if input.is_none() {
            self.inputs = None;
        }
        input
    }

    /// Gives each free worker a call, and stops at one that fails at once.
    fn start_calls(&mut self) {
        let concurrency = self.spec.concurrency;
        while !self.backlog.is_full(concurrency)
            && (self.dispatcher.workers.get()).map_or(true, |workers| workers.has_room(concurrency))
        {
            let Some(input) = self.next_input() else {
                return;
            };
            let id = self.backlog.push();
            let begun = (self.dispatcher).begin(
                self.function,
                input.borrow(),
                CallSpec { id, ..self.spec },
            );
            self.dispatcher.off_the_clock(|| drop(input));
            match begun {
                Ok(()) => {}
                Err(CallFailure::Cancelled) => return self.cancel_running(),
                Err(failure) => return self.backlog.fill(FinishedCall::new(id, Err(failure))),
            }
        }
    }

    /// The next outcome, and the place of its input.
    fn next_boxed(&mut self, order: OutcomeOrder) -> Option<(usize, Outcome<O, E>)> {
        // In a forked child, the calls in flight are the parent's.
        if self.generation != Generation::current() {
            self.cancel_running();
        }
        if self.dispatcher.settings.inline {
            return self.next_inline();
        }
        if let Some(workers) = self.dispatcher.workers.get_mut() {
            workers.postpone(self.left_at.elapsed());
        }
        loop {
            self.start_calls();
            if let Some(call) = self.backlog.pop(order) {
                self.left_at = Instant::now();
                self.dispatcher.timeout_output = call.output;
                return Some((call.id, decode(call.answer)));
            }
            if self.backlog.calls.is_empty() {
                return None;
            }
            match self.dispatcher.finish_one() {
                Some(call) => self.backlog.fill(call),
                None => self.cancel_running(),
            }
        }
    }

    fn next_inline(&mut self) -> Option<(usize, Outcome<O, E>)> {
        let input = self.next_input()?;
        let id = self.backlog.started;
        self.backlog.started += 1;
        if self.dispatcher.cancel.take_request() {
            self.cancel_running();
            return Some((id, decode(Err(CallFailure::Cancelled))));
        }
        Some((id, (self.function)().run_inline(input.borrow())))
    }
}

impl<'a, I, O, E, Inputs> Calls<'a, I, O, E, Inputs> {
    /// Yields each outcome as soon as its call ends, with the index of its input, so that a slow
    /// call holds up no other. Calls that ended while you were busy come in any order.
    ///
    /// ```
    /// use forkpool::invoke::Invoker;
    ///
    /// forkpool::timed_fn! {
    ///     fn square(x: u64) -> Result<u64, ()> { Ok(x * x) }
    /// }
    ///
    /// let mut squares = [0; 4];
    /// for (index, outcome) in Invoker::new().call_many(square, 1..=4, 2, None).unordered() {
    ///     squares[index] = outcome?.value;
    /// }
    /// assert_eq!(squares, [1, 4, 9, 16]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn unordered(self) -> UnorderedCalls<'a, I, O, E, Inputs> {
        UnorderedCalls(self)
    }

    /// What the call whose outcome was yielded last had printed, if it timed out. See
    /// [`Invoker::timeout_output`](super::Invoker::timeout_output).
    pub fn timeout_output(&self) -> Option<&str> {
        self.dispatcher.timeout_output.as_deref()
    }
}

impl<I: Wire, O: Wire, E: Wire, Inputs> Iterator for Calls<'_, I, O, E, Inputs>
where
    Inputs: Iterator,
    Inputs::Item: Borrow<I>,
{
    type Item = Result<Reply<O>, CallError<E>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(*self.next_boxed(OutcomeOrder::OfInputs)?.1)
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
        f.debug_struct("Calls")
            .field("started", &self.backlog.started)
            .field("unyielded", &self.backlog.calls.len())
            .finish_non_exhaustive()
    }
}

/// The outcomes of [`Calls::unordered`], each with the index of its input. In all else it behaves
/// as [`Calls`] does.
#[must_use = "no call is made until the iterator is advanced"]
pub struct UnorderedCalls<'a, I, O, E, Inputs>(Calls<'a, I, O, E, Inputs>);

impl<I, O, E, Inputs> UnorderedCalls<'_, I, O, E, Inputs> {
    /// See [`Calls::timeout_output`].
    pub fn timeout_output(&self) -> Option<&str> {
        self.0.timeout_output()
    }
}

impl<I: Wire, O: Wire, E: Wire, Inputs> Iterator for UnorderedCalls<'_, I, O, E, Inputs>
where
    Inputs: Iterator,
    Inputs::Item: Borrow<I>,
{
    type Item = (usize, Result<Reply<O>, CallError<E>>);

    fn next(&mut self) -> Option<Self::Item> {
        let (index, outcome) = self.0.next_boxed(OutcomeOrder::OfCompletion)?;
        Some((index, *outcome))
    }
}

impl<I: Wire, O: Wire, E: Wire, Inputs> FusedIterator for UnorderedCalls<'_, I, O, E, Inputs>
where
    Inputs: Iterator,
    Inputs::Item: Borrow<I>,
{
}

impl<I, O, E, Inputs> fmt::Debug for UnorderedCalls<'_, I, O, E, Inputs> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("UnorderedCalls").field(&self.0).finish()
    }
}
