//! The public way to choose an invoker's settings.

use std::ffi::OsStr;
use std::time::Duration;

use super::cancel::CancelCheck;
use super::invoker::Invoker;
use super::settings::{InvokerSettings, WorkerVariable};
use crate::process::Launcher;

/// The settings of an [`Invoker`].
///
/// ```
/// use forkpool::invoke::Invoker;
///
/// let invoker = Invoker::builder().memory_limit(4 << 30).forward_output(false).build();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct InvokerBuilder(InvokerSettings);

impl Invoker {
    /// The default settings, to be changed.
    pub fn builder() -> InvokerBuilder {
        InvokerBuilder::default()
    }
}

impl InvokerBuilder {
    /// Starts workers with this command. By default the program runs itself again, and the worker
    /// starts before `main`.
    pub fn launcher(mut self, launcher: Launcher) -> Self {
        self.0.worker.launcher = Some(launcher);
        self
    }

    /// Sets an environment variable in workers, which otherwise get this process's environment.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.0
            .worker
            .environment
            .push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Sets an environment variable in each worker to `value` of that worker's
    /// [number](super::worker_number). It wins over [`env`](Self::env).
    ///
    /// ```
    /// let invoker = forkpool::invoke::Invoker::builder()
    ///     .env_per_worker("CUDA_VISIBLE_DEVICES", |number| number.to_string())
    ///     .build();
    /// ```
    ///
    /// A replacement may start while the kernel still frees the worker that had its number. For a
    /// device that takes one process at a time, set [`wait_for_reaping`](Self::wait_for_reaping).
    pub fn env_per_worker<V: AsRef<OsStr>>(
        mut self,
        name: impl AsRef<OsStr>,
        value: impl Fn(usize) -> V + Send + Sync + 'static,
    ) -> Self {
        let value = Box::new(move |number| value(number).as_ref().into());
        let variable = WorkerVariable::new(name.as_ref().into(), value);
        self.0.worker_variables.push(variable);
        self
    }

    /// How long a worker that has missed a deadline gets to clean up. By default it gets no time.
    ///
    /// Its process group is sent `SIGTERM`. That runs every function that the worker has given to
    /// [`cleanup::register`](crate::cleanup::register), whatever signals it named, and then ends
    /// the worker. The call ends as soon as the worker does, or when `period` is over and the group
    /// is killed. It is a timeout even if the function returns meanwhile, and other calls go on.
    ///
    /// A function that ignores or blocks `SIGTERM`, or installs a handler of its own, keeps the
    /// cleanup functions from running. A cancellation gives no grace period, and cuts one short.
    pub fn grace_period(mut self, period: Duration) -> Self {
        self.0.worker.grace_period = period;
        self
    }

    /// How long a worker may take to start. That time is not part of a call's. The default is 30 s.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.0.worker.start_timeout = timeout;
        self
    }

    /// How long a function's `setup` block may take, in a call that has a deadline. Past it the
    /// call ends with [`CallError::Timeout`](super::CallError::Timeout). The default is 30 s.
    ///
    /// Dropping the call's set-up, arguments and result gets as long again. Past that the worker is
    /// killed, and the result stands.
    pub fn setup_timeout(mut self, timeout: Duration) -> Self {
        self.0.setup_timeout = timeout;
        self
    }

    /// The largest argument or result, in bytes as encoded. The default is 1 GiB.
    ///
    /// The sender checks it to the byte. The receiver checks each header before it allocates, with
    /// 128 KiB to spare for the library's own reports.
    pub fn message_limit(mut self, bytes: usize) -> Self {
        self.0.worker.message_limit = bytes;
        self
    }

    /// Caps each worker's private writable memory (`RLIMIT_DATA`): its heap, its anonymous
    /// mappings and the stacks of the threads that it starts itself, touched or not. The stacks of
    /// this crate's pools come on top, so the cap does not depend on the number of cores. By
    /// default there is none.
    ///
    /// An allocation past the cap fails. In Rust code that aborts the worker, which gives
    /// [`CallError::Signaled`](super::CallError::Signaled) with `SIGABRT`.
    ///
    /// The stacks of OpenMP's and rayon's threads do count.
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.0.worker.memory_limit = Some(bytes);
        self
    }

    /// Whether what a worker prints appears on this process's standard output and error, as it
    /// does by default. A crash carries the tail of standard error either way.
    pub fn forward_output(mut self, forward: bool) -> Self {
        self.0.worker.forward_output = forward;
        self
    }

    /// Whether a worker's standard output goes where its standard error does, as with `2>&1`. A
    /// crash and [`Invoker::timeout_output`] then carry both. The default is no.
    pub fn merge_stdout(mut self, merge: bool) -> Self {
        self.0.worker.merges_stdout = merge;
        self
    }

    /// Whether a call that kills its worker waits until the worker is gone, with its memory and its
    /// devices. By default the call returns at once, and the next call or the drop waits.
    pub fn wait_for_reaping(mut self, wait: bool) -> Self {
        self.0.wait_for_reaping = wait;
        self
    }

    /// Whether a worker is replaced after any call that gives no value: an `Err`, a panic, or a
    /// value that could not travel. By default it lives on.
    ///
    /// Turn it on where an error can poison the process, as a device's sticky error does.
    pub fn retire_after_error(mut self, retire: bool) -> Self {
        self.0.retire_after_error = retire;
        self
    }

    /// Replaces each worker after this many calls, which bounds what leaky code can leak. With 1,
    /// every call gets a fresh process. The default, 0, means never.
    pub fn retire_after_calls(mut self, calls: u64) -> Self {
        self.0.retire_after_calls = calls;
        self
    }

    /// Has the thread that waits for a call run `check` about every 50 ms. If it returns true the
    /// call is cancelled, as by a [`Canceller`](super::Canceller).
    ///
    /// That lets a host see Ctrl-C with no second thread: a Python extension runs the interpreter's
    /// signal handlers here. The time that `check` takes makes no call late.
    ///
    /// ```
    /// use forkpool::invoke::{CallError, Invoker};
    /// use std::sync::atomic::{AtomicBool, Ordering};
    ///
    /// forkpool::timed_fn! {
    ///     fn hang() -> Result<(), ()> { loop {} }
    /// }
    /// static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    ///
    /// let mut invoker = Invoker::builder()
    ///     .cancel_when(|| INTERRUPTED.swap(false, Ordering::Relaxed))
    ///     .build();
    /// INTERRUPTED.store(true, Ordering::Relaxed); // as a signal handler would
    /// assert!(matches!(invoker.call(hang, &(), None), Err(CallError::Cancelled)));
    /// ```
    pub fn cancel_when(mut self, check: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.0.cancel_when = Some(CancelCheck::new(check));
        self
    }

    /// Whether to run functions on the calling thread, as for a debugger or a profiler.
    ///
    /// No process is started, so no deadline or limit is enforced, a running call cannot be
    /// cancelled, and a crash is this process's own.
    pub fn inline(mut self, inline: bool) -> Self {
        self.0.inline = inline;
        self
    }

    /// Makes the invoker. It starts no worker yet.
    pub fn build(self) -> Invoker {
        Invoker::with(self.0)
    }
}
