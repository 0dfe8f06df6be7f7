//! The public handle.

use std::borrow::Borrow;
use std::time::Duration;

use super::cancel::Canceller;
use super::dispatcher::Dispatcher;
use super::error::{CallError, CallFailure};
use super::function::{decode, Outcome, Reply, TimedFn};
use super::many::Calls;
use super::request::CallSpec;
use super::settings::InvokerSettings;
use crate::process::{Wire, Worker};

/// Runs functions declared with [`timed_fn!`](crate::timed_fn) in a worker process.
///
/// The worker starts on first use, is reused, and is replaced after a crash or a timeout. Dropping
/// the invoker kills and reaps it. In a forked child the invoker leaves its parent's worker alone,
/// and starts its own.
///
/// See the [module](crate::invoke) for an example.
#[derive(Debug)]
pub struct Invoker(Dispatcher);

impl Invoker {
    /// An invoker with the default settings. It starts no worker yet.
    pub fn new() -> Self {
        Self::with(InvokerSettings::default())
    }

    pub(super) fn with(settings: InvokerSettings) -> Self {
        Self(Dispatcher::new(settings))
    }

    /// Runs `function` on a copy of `input` in the worker, and waits for at most `timeout`, which
    /// is a [`Duration`], or `None` for no deadline.
    ///
    /// The deadline covers the function, and the travel of its argument and its result. The
    /// worker's start, the function's `setup` block and the tear-down after it have
    /// [limits](super::InvokerBuilder) of their own.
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
        *self.call_boxed(function, input, timeout.into())
    }

    fn call_boxed<I: Wire, O: Wire, E: Wire>(
        &mut self,
        function: TimedFn<I, O, E>,
        input: &I,
        timeout: Option<Duration>,
    ) -> Outcome<O, E> {
        let dispatcher = &mut self.0;
        dispatcher.abandon_calls();
        if dispatcher.settings.inline {
            return match dispatcher.cancel.take_request() {
                true => decode(Err(CallFailure::Cancelled)),
                false => function().run_inline(input),
            };
        }
        let spec = CallSpec {
            id: 0,
            timeout,
            concurrency: 1,
            thread_share: None,
        };
        decode(dispatcher.begin(function, input, spec).and_then(|()| {
            (dispatcher.finish_one()).map_or(Err(CallFailure::Cancelled), |(_, answer)| answer)
        }))
    }

    /// Runs `function` on each of `inputs`, on up to `workers` workers at once, and yields the
    /// outcomes in the order of the inputs. A count of 0 means one worker for each core.
    ///
    /// Each call has its own `timeout`, as in [`call`](Self::call), and one that fails does not
    /// disturb the others. Calls that run at once compete for the machine, which shows in their
    /// times. The workers share this process's [`thread_count`](crate::thread_count) equally.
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
        self.0.abandon_calls();
        let workers = match workers {
            0 => crate::sys::cpus::available(),
            count => count,
        };
        Calls::new(
            &mut self.0,
            function,
            inputs.into_iter(),
            workers,
            timeout.into(),
        )
    }

    /// Kills the workers and their process groups, and waits until the workers are gone. With none
    /// it does nothing. The next call starts a new one.
    pub fn kill(&mut self) {
        self.0.workers.take();
    }

    /// A handle with which another thread can end a call.
    pub fn canceller(&self) -> Canceller {
        self.0.cancel.canceller.clone()
    }

    /// The process id of the worker that would get the next call, if one is alive.
    pub fn worker_pid(&self) -> Option<u32> {
        self.0.workers.get()?.next_worker().map(Worker::pid)
    }
}

impl Default for Invoker {
    fn default() -> Self {
        Self::new()
    }
}
