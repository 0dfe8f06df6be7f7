//! The public handle.

use std::borrow::Borrow;
use std::time::{Duration, Instant};

use super::builder::InvokerBuilder;
use super::cancel::Canceller;
use super::crew::{Crew, Finished};
use super::error::CallError;
use super::function::{Outcome, Reply, TimedFn};
use super::many::Calls;
use crate::process::{Wire, Worker};
use crate::ForkLocal;

/// Runs functions declared with [`timed_fn!`](crate::timed_fn) in a worker process.
///
/// The worker starts on first use, is reused, and is replaced after a crash or a timeout. Dropping
/// the invoker kills and reaps it. In a forked child the invoker leaves its parent's worker alone,
/// and starts its own.
///
/// See the [module](crate::invoke) for an example.
#[derive(Debug)]
pub struct Invoker {
    settings: InvokerBuilder,
    crew: ForkLocal<Crew>,
    canceller: Canceller,
}

impl Invoker {
    /// An invoker with the default settings. It starts no worker yet.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// The default settings, to be changed.
    pub fn builder() -> InvokerBuilder {
        InvokerBuilder::default()
    }

    pub(super) fn with(settings: InvokerBuilder) -> Self {
        Self {
            settings,
            crew: ForkLocal::new(),
            canceller: Canceller::new(),
        }
    }

    /// Runs `function` on a copy of `input` in the worker, and waits for at most `timeout`, which
    /// is a [`Duration`], or `None` for no deadline.
    ///
    /// The deadline covers the function, and the travel of its argument and its result. The
    /// worker's start and the function's `setup` block have [limits](InvokerBuilder) of their own.
    ///
    /// # Errors
    ///
    /// Every other ending is a [`CallError`], after which the invoker is ready for the next call.
    pub fn call<I: Wire, O: Wire, E: Wire>(
        &mut self,
        function: TimedFn<I, O, E>,
        input: &I,
        timeout: impl Into<Option<Duration>>,
    ) -> Result<Reply<O>, CallError<E>> {
        self.abandon_calls();
        if let Some(outcome) = self.begin(function, 0, input, timeout.into()) {
            return outcome;
        }
        self.finish_one()
            .map_or(Err(CallError::Cancelled), |(_, outcome)| outcome)
    }

    /// Runs `function` on each of `inputs`, on up to `workers` workers at once, and yields the
    /// outcomes in the order of the inputs. A count of 0 means one worker for each core.
    ///
    /// Each call has its own `timeout`, as in [`call`](Self::call), and one that fails does not
    /// disturb the others. Calls that run at once compete for the machine, which shows in their
    /// times.
    ///
    /// ```
    /// use forkpool::invoke::Invoker;
    /// use std::time::Duration;
    ///
    /// forkpool::timed_fn! {
    ///     fn square(x: u64) -> Result<u64, ()> { Ok(x * x) }
    /// }
    ///
    /// let mut invoker = Invoker::new();
    /// let squares: Vec<u64> = invoker
    ///     .call_many(square, 1..=4, 2, Duration::from_secs(10))
    ///     .map(|outcome| outcome.unwrap().value)
    ///     .collect();
    /// assert_eq!(squares, [1, 4, 9, 16]);
    /// ```
    pub fn call_many<I: Wire, O: Wire, E: Wire, Inputs>(
        &mut self,
        function: TimedFn<I, O, E>,
        inputs: Inputs,
        workers: usize,
        timeout: impl Into<Option<Duration>>,
    ) -> Calls<'_, I, O, E, Inputs::IntoIter>
    where
        Inputs: IntoIterator,
        Inputs::Item: Borrow<I>,
    {
        self.abandon_calls();
        let workers = match workers {
            0 => crate::sys::cpus::available(),
            count => count,
        };
        Calls::new(self, function, inputs.into_iter(), workers, timeout.into())
    }

    /// Kills the workers and their process groups, and waits until the workers are gone. With none
    /// it does nothing. The next call starts a new one.
    pub fn kill(&mut self) {
        self.crew.take();
    }

    /// A handle with which another thread can end a call.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// The process id of the worker that would get the next call, if one is alive.
    pub fn worker_pid(&self) -> Option<u32> {
        self.crew.get()?.next_worker().map(Worker::pid)
    }

    /// Starts a call, and returns its outcome if that is known at once.
    pub(super) fn begin<I: Wire, O: Wire, E: Wire>(
        &mut self,
        function: TimedFn<I, O, E>,
        ticket: usize,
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
        let begun = (self.aside(|| function().request(input, limit)))
            .map_err(CallError::Message)
            .and_then(|request| {
                let crew = self.crew.get_mut_or_init(Crew::default);
                crew.begin(&self.settings, &self.canceller, ticket, &request, timeout)
            });
        begun.err().map(|mishap| Err(mishap.widen()))
    }

    /// Waits for any call to end. `None` means that all were cancelled, or belong to the process
    /// that this one was forked from.
    pub(super) fn finish_one<O: Wire, E: Wire>(&mut self) -> Option<(usize, Outcome<O, E>)> {
        let (ticket, result): Finished = self
            .crew
            .get_mut()?
            .finish_one(&self.settings, &self.canceller)?;
        Some((
            ticket,
            result
                .map_err(CallError::widen)
                .and_then(|returned| self.aside(|| returned.decode())),
        ))
    }

    /// Does `work`, which may take long, so that it makes no call in flight late.
    pub(super) fn aside<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let since = (self.crew().filter(|crew| crew.calls_in_flight() > 0)).map(|_| Instant::now());
        let result = work();
        if let (Some(since), Some(crew)) = (since, self.crew()) {
            crew.make_up_for(since);
        }
        result
    }

    /// This process's workers, unless it has had none.
    pub(super) fn crew(&mut self) -> Option<&mut Crew> {
        self.crew.get_mut()
    }

    /// Calls are left in flight by an iterator that is dropped early, or a logger that panics.
    pub(super) fn abandon_calls(&mut self) {
        if let Some(crew) = self.crew.get_mut() {
            crew.abandon_calls();
        }
    }
}

impl Default for Invoker {
    fn default() -> Self {
        Self::new()
    }
}
