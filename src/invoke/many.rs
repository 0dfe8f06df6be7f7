//! Many calls over several workers.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::fmt;
use std::iter::FusedIterator;
use std::time::{Duration, Instant};

use super::dispatcher::Dispatcher;
use super::error::{CallError, CallFailure};
use super::function::{decode, Outcome, Reply, TimedFn};
use super::request::CallSpec;
use super::workers::Answer;
use crate::fork::Generation;
use crate::process::Wire;

/// How many answers may wait behind a slow call before no more calls are started.
const MAX_BACKLOG_CALLS: usize = 4096;
/// The same bound, in bytes.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// One entry for each call that was started and not yet yielded; `None` while it runs.
#[derive(Default)]
struct Backlog {
    answers: VecDeque<Option<Answer>>,
    /// The id of the first entry's call, which is also the number of calls yielded.
    first_id: usize,
    bytes: usize,
}

impl Backlog {
    fn is_full(&self, concurrency: usize) -> bool {
        self.answers.len() >= concurrency.saturating_add(MAX_BACKLOG_CALLS)
            || self.bytes >= MAX_BACKLOG_BYTES
    }

    /// Adds an entry for a new call, and returns the call's id.
    fn push(&mut self) -> usize {
        self.answers.push_back(None);
        self.first_id.wrapping_add(self.answers.len() - 1)
    }

    fn fill(&mut self, id: usize, answer: Answer) {
        self.bytes += size_of_answer(&answer);
        self.answers[id.wrapping_sub(self.first_id)] = Some(answer);
    }

    /// The first entry's answer, if it has come.
    fn pop(&mut self) -> Option<Answer> {
        let answer = self.answers.front_mut()?.take()?;
        self.answers.pop_front();
        self.first_id = self.first_id.wrapping_add(1);
        self.bytes -= size_of_answer(&answer);
        Some(answer)
    }
}

fn size_of_answer(answer: &Answer) -> usize {
    (answer.as_ref()).map_or_else(CallFailure::text_size, |returned| {
        returned.result.remaining()
    })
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
    dispatcher: &'a mut Dispatcher,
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
        dispatcher: &'a mut Dispatcher,
        function: TimedFn<I, O, E>,
        inputs: Inputs,
        concurrency: usize,
        timeout: Option<Duration>,
    ) -> Self {
        // The shares are equal, so that the calls' times can be compared.
        let sharers = concurrency.min(inputs.size_hint().1.unwrap_or(usize::MAX));
        let thread_share = Some((crate::thread_count() / sharers.max(1)).max(1));
        Self {
            dispatcher,
            function,
            inputs: Some(inputs),
            spec: CallSpec {
                id: 0,
                timeout,
                concurrency,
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
        for answer in &mut self.backlog.answers {
            answer.get_or_insert(Err(CallFailure::Cancelled));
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
                Err(failure) => return self.backlog.fill(id, Err(failure)),
            }
        }
    }

    fn next_boxed(&mut self) -> Option<Outcome<O, E>> {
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
            if let Some(answer) = self.backlog.pop() {
                self.left_at = Instant::now();
                return Some(decode(answer));
            }
            if self.backlog.answers.is_empty() {
                return None;
            }
            match self.dispatcher.finish_one() {
                Some((id, answer)) => self.backlog.fill(id, answer),
                None => self.cancel_running(),
            }
        }
    }

    fn next_inline(&mut self) -> Option<Outcome<O, E>> {
        let input = self.next_input()?;
        if self.dispatcher.cancel.take_request() {
            self.cancel_running();
            return Some(decode(Err(CallFailure::Cancelled)));
        }
        Some((self.function)().run_inline(input.borrow()))
    }
}

impl<I: Wire, O: Wire, E: Wire, Inputs> Iterator for Calls<'_, I, O, E, Inputs>
where
    Inputs: Iterator,
    Inputs::Item: Borrow<I>,
{
    type Item = Result<Reply<O>, CallError<E>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(*self.next_boxed()?)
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
        (f.debug_struct("Calls")
            .field("yielded", &self.backlog.first_id))
        .field("started", &self.backlog.answers.len())
        .finish_non_exhaustive()
    }
}
