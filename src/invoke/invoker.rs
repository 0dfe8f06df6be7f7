//! The public handle.

use std::borrow::Borrow;
use std::time::Duration;

use super::cancel::Canceller;
use super::dispatcher::CallDispatcher;
use super::error::{CallError, CallFailure};
use super::function::{decode, Outcome, Reply, TimedFn};
use super::many::Calls;
use super::request::CallSpec;
use super::settings::InvokerSettings;
use crate::process::{Wire, WorkerProcess};

/// Runs functions declared with [`timed_fn!`](crate::timed_fn) in a worker process.
///
/// The worker starts on first use, is reused, and is replaced after a crash or a timeout. Dropping
/// the invoker kills and reaps it. In a forked child the invoker leaves its parent's worker alone,
/// and starts its own.
///
/// See the [module](crate::invoke) for an example.
#[derive(Debug)]
pub struct Invoker(CallDispatcher);

impl Invoker {
    /// An invoker with the default settings. It starts no worker yet.
    pub fn new() -> Self {
        Self::with(InvokerSettings::default())
    }

    pub(super) fn with(settings: InvokerSettings) -> Self {
        Self(CallDispatcher::new(settings))
    }

    /// Runs `function` on a copy of `input` in the worker, and waits for at most `timeout`, which
    /// is a [`Duration`], or `None` for no deadline.
    ///
    /// The deadline covers the function, and the travel of its argument and its result. The
    /// worker's start, the function's `setup` block and the tear-down after it have
    /// [limits](super::InvokerBuilder) of their own.
    ///
    /// # What counts against the deadline
    ///
    /// The deadline holds when the worker stops reading, is stopped, or floods its output or its log.
    /// Your own logger can hold it up by the time of one record. If the reply has already come, the
    /// records before it are logged first, and the call succeeds.
    ///
    /// It is put off while the caller is stopped, as by Ctrl-Z, and while a worker waits for us to
    /// produce an input or to serve another. A function that itself takes too long is a timeout all
    /// the same, unless its worker was frozen too, for half a second or more.
    ///
    /// A function that prints or logs much waits until we read, as when you are busy between the
    /// outcomes of `call_many`. That makes no call late, but it is part of [`Reply::elapsed`], which may
    /// then exceed the timeout. A wait to log is measured. A wait to print cannot be: if the worker's
    /// pipe is half full, all the time that the caller spent elsewhere is left out.
    ///
    /// # A worker's end
    ///
    /// A kill or a crash sends `SIGKILL` to the worker's whole process group. The call does not wait
    /// for the kernel to free its memory: the next call reaps it, or [`kill`](Self::kill), or the drop.
    /// A worker that dies between calls fails none; it is logged and replaced.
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
        dispatcher.timeout_output = None;
        if dispatcher.settings.inline {
            return if dispatcher.cancel.take_request() {
                decode(Err(CallFailure::Cancelled))
            } else {
                function().run_inline(input)
            };
        }
        let spec = CallSpec {
            id: 0,
            timeout,
            concurrency: 1,
            number_limit: usize::MAX,
            thread_share: None,
        };
        decode(dispatcher.begin(function, input, spec).and_then(|()| {
            let finished = dispatcher.finish_one().ok_or(CallFailure::Cancelled)?;
            dispatcher.timeout_output = finished.output;
            finished.answer
        }))
    }

    /// Runs `function` on each of `inputs`, on up to `workers` workers at once, and yields the
    /// outcomes in the order of the inputs, or [as they come](Calls::unordered). A count of 0 means
    /// one worker for each core.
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
    ///
    /// # Threads
    ///
    /// Each worker gets at least one, through `FORKPOOL_NUM_THREADS`, and through `OMP_NUM_THREADS` and
    /// `RAYON_NUM_THREADS` unless you have set those. What you set with `env` always wins. When a worker
    /// is reused with another share, or for a single call, our pool and a linked OpenMP follow. Other
    /// pools that have started keep their size.
    ///
    /// # Shortages
    ///
    /// If the system has no room for another worker, or a new one dies as it starts, the others take
    /// its call, and more are tried a second later. A call gives [`CallError::Start`] only if there is
    /// no other worker.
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

    /// What the latest call had printed, if it ended with [`CallError::Timeout`]: the last 8 KiB
    /// that its worker wrote to standard error, in the call and in any
    /// [grace period](super::InvokerBuilder::grace_period).
    ///
    /// To have standard output too, set [`merge_stdout`](super::InvokerBuilder::merge_stdout).
    /// During a `call_many`, ask [`Calls::timeout_output`].
    pub fn timeout_output(&self) -> Option<&str> {
        self.0.timeout_output.as_deref()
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
        self.0.workers.get()?.next_worker().map(WorkerProcess::pid)
    }
}

impl Default for Invoker {
    fn default() -> Self {
        Self::new()
    }
}
