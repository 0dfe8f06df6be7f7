//! Functions that run exactly once: at exit, or when a signal ends the process.
//!
//! ```no_run
//! fn remove_lock_file() {
//!     let _ = std::fs::remove_file("tuning.lock");
//! }
//!
//! forkpool::cleanup::register(remove_lock_file, &[libc::SIGINT, libc::SIGTERM])?;
//! # Ok::<(), forkpool::cleanup::CleanupError>(())
//! ```
//!
//! When a named signal arrives, the functions that named it run on a thread of their own, never
//! inside the signal handler, and so may lock, allocate and print. They get 10 s in all. Then the
//! handler that was there before runs, and then the process dies of the signal. Until that moment
//! the program's other threads go on.
//!
//! The process dies even if the earlier handler would have let it live, as Python's for `SIGINT`
//! does. A handler that is installed later replaces ours, unless it calls it.
//!
//! If a program holds several copies of this crate, the functions of each run, and get 10 s.
//!
//! A forked child starts with no entries, and signals act on it as they did before any.

use std::any::{Any, TypeId};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fmt, io};

use once_cell::race::OnceBox;

use crate::sync::lock;
use crate::sys::process::current::{thread_id, thread_is_named};
use crate::sys::process::hooks;
use crate::sys::process::signal::{self, Delivery, FatalSignal, SIGNAL_COUNT};
use crate::sys::{self, futex};
use crate::ForkLocal;

/// How long the functions may hold up the death of a process. They may wait for a lock that a
/// crashed thread holds.
const GRACE: Duration = Duration::from_secs(10);
const STACK_SIZE: usize = 8 << 20;
/// The name by which copies of this crate in one program know each other's threads. It must not
/// change.
const SIGNAL_THREAD: &str = "forkpool-signal";

static REGISTRY: ForkLocal<CleanupRegistry> = ForkLocal::new();
/// Whether the exit hook is registered. A forked child inherits the hook, and so this too.
static IS_HOOKED: AtomicBool = AtomicBool::new(false);

/// A function could not be registered.
#[derive(Debug)]
#[non_exhaustive]
pub enum CleanupError {
    /// This is not the number of a signal that can be caught and that ends a process.
    Signal(i32),
    /// The system refused a thread, a handler or an exit hook.
    System(io::Error),
}

impl fmt::Display for CleanupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signal(number) => write!(
                f,
                "signal {number} cannot be caught, or does not end a process"
            ),
            Self::System(error) => write!(f, "cannot register a cleanup function: {error}"),
        }
    }
}

impl std::error::Error for CleanupError {}

/// Has `function` run once, when the process exits or when one of `signals` arrives.
///
/// Functions run in the reverse order of their registration, and a panic in one does not stop the
/// rest. Registering a function again only adds `signals` to its own. A closure that captures
/// something is a new function each time, and `f` and the pointer `f as fn()` count as two. A call of
/// `exit` during an exit does stop the rest.
///
/// The first signal that is named starts one thread. A signal that the process ignores stays
/// ignored. Nothing runs on `SIGKILL`, on `_exit`, or on a signal that `function` did not name.
///
/// # Errors
///
/// If a signal is unsuitable or the system refuses, the function is not registered.
pub fn register<F: FnOnce() + Send + 'static>(
    function: F,
    signals: &[i32],
) -> Result<(), CleanupError> {
    let identity = match (&function as &dyn Any).downcast_ref::<fn()>() {
        Some(&pointer) => Some(Identity::Address(pointer as usize)),
        None => (size_of::<F>() == 0).then(|| Identity::Type(TypeId::of::<F>())),
    };
    let signals = (signals.iter())
        .map(|&number| FatalSignal::new(number).ok_or(CleanupError::Signal(number)))
        .collect::<Result<_, _>>()?;
    let entry = CleanupEntry {
        identity,
        signals,
        function: Some(Box::new(function)),
    };
    REGISTRY
        .get_or_init(CleanupRegistry::new)
        .add(entry)
        .map_err(CleanupError::System)
}

/// In a worker with a grace period: has `SIGTERM` run every function, whatever signals it named,
/// and then `last`. They get at least `period`.
pub(super) fn run_all_on_sigterm(period: Duration, last: fn()) -> Result<(), CleanupError> {
    let registry = REGISTRY.get_or_init(CleanupRegistry::new);
    registry.grace_period.get_or_init(|| Box::new(period));
    register(last, &[libc::SIGTERM])
}

/// What makes two functions the same. One function may have several addresses, but only one type.
#[derive(PartialEq)]
enum Identity {
    Type(TypeId),
    Address(usize),
}

struct CleanupEntry {
    identity: Option<Identity>,
    signals: Vec<FatalSignal>,
    /// `None` once it has begun to run.
    function: Option<Box<dyn FnOnce() + Send>>,
}

struct CleanupRegistry {
    entries: Mutex<Vec<CleanupEntry>>,
    /// Held while entries run, so that neither an exit nor a signal cuts the other's short.
    running: Mutex<()>,
    /// The signals that this process has named. The signal thread is started with the first.
    named: [AtomicBool; SIGNAL_COUNT],
    /// The first of them to arrive, or zero.
    arrived: AtomicU32,
    /// Not zero once the entries for that signal have run.
    done: AtomicU32,
    /// Whether a signal handler waits for `done`, and then ends the process.
    handler_waits: AtomicBool,
    // The next two tell an exit hook that it was called from our own work. They hold thread ids,
    // since a handler must not touch a thread-local: in a library that was opened with `dlopen`
    // that may allocate. Relaxed: a thread compares them only with its own id.
    /// The thread that runs entries, or zero.
    runner: AtomicU32,
    /// The thread that runs a signal's earlier handler, or zero.
    forwarder: AtomicU32,
    /// Set by [`run_all_on_sigterm`].
    grace_period: OnceBox<Duration>,
}

impl CleanupRegistry {
    fn new() -> Self {
        Self {
            entries: Mutex::default(),
            running: Mutex::default(),
            named: [const { AtomicBool::new(false) }; SIGNAL_COUNT],
            arrived: AtomicU32::new(0),
            done: AtomicU32::new(0),
            handler_waits: AtomicBool::new(false),
            runner: AtomicU32::new(0),
            forwarder: AtomicU32::new(0),
            grace_period: OnceBox::new(),
        }
    }

    fn add(&'static self, entry: CleanupEntry) -> io::Result<()> {
        let mut entries = lock(&self.entries);
        sys::pin_library();
        // Relaxed, here and for `named`: writers hold the lock, and the flags publish nothing.
        if !IS_HOOKED.load(Relaxed) {
            hooks::at_exit(at_exit)
                .then_some(())
                .ok_or(io::ErrorKind::OutOfMemory)?;
            IS_HOOKED.store(true, Relaxed);
        }
        for &signal in &entry.signals {
            if !self.named.iter().any(|named| named.load(Relaxed)) {
                sys::thread::spawn(SIGNAL_THREAD, STACK_SIZE, Box::new(|| self.await_signal()))?;
            }
            self.named[signal.index()].store(true, Relaxed);
            signal::intercept::<Self>(signal)?;
        }
        match entries
            .iter_mut()
            .find(|known| known.identity.is_some() && known.identity == entry.identity)
        {
            Some(known) => {
                known
                    .signals
                    .retain(|signal| !entry.signals.contains(signal));
                known.signals.extend(entry.signals);
            }
            None => entries.push(entry),
        }
        Ok(())
    }

    /// Runs on the signal thread: waits for a signal, has the entries run, and ends the process.
    fn await_signal(&'static self) {
        let number = await_nonzero(&self.arrived, None);
        let signal = FatalSignal::new(number as i32).expect("only named signals arrive");
        let period = (self.grace_period.get()).filter(|_| number as i32 == libc::SIGTERM);
        let work = move || {
            self.run(|entry| period.is_some() || entry.signals.contains(&signal));
            announce(&self.done, 1);
        };
        // A second thread does the work, so that this one can keep the time.
        if sys::thread::spawn("forkpool-clean", STACK_SIZE, Box::new(work)).is_err() {
            work();
        }
        // Relaxed: `announce` has published it.
        if !self.handler_waits.load(Relaxed) {
            await_nonzero(&self.done, period.copied().max(Some(GRACE)));
            self.forwarder.store(thread_id(), Relaxed);
            signal.raise_as_earlier();
            signal.die();
        }
    }

    fn run(&self, is_due: impl Fn(&CleanupEntry) -> bool) {
        let me = thread_id();
        let _running = (self.runner.load(Relaxed) != me).then(|| lock(&self.running));
        self.runner.store(me, Relaxed);
        // If a function forks and the child returns here, the rest are not the child's to run.
        while REGISTRY
            .get()
            .is_some_and(|current| std::ptr::eq(current, self))
        {
            let next = (lock(&self.entries).iter_mut().rev())
                .filter(|entry| is_due(entry))
                .find_map(|entry| entry.function.take());
            let Some(function) = next else { break };
            std::mem::forget(catch_unwind(AssertUnwindSafe(function)));
        }
        self.runner.store(0, Relaxed);
    }
}

impl signal::Handler for CleanupRegistry {
    fn handle(delivery: Delivery) {
        let signal = delivery.signal;
        let Some(registry) = REGISTRY
            .get()
            .filter(|registry| registry.named[signal.index()].load(Relaxed))
        else {
            return delivery.pass_on();
        };
        // A thread that has had a fault cannot go on, and the thread of another copy of this crate
        // would end the process as soon as we return. Any other goes on, and so releases the locks
        // that the entries may need.
        let must_wait = signal.is_fault() || thread_is_named(SIGNAL_THREAD);
        registry.handler_waits.fetch_or(must_wait, Relaxed);
        announce(&registry.arrived, signal.index() as u32);
        if must_wait {
            await_nonzero(&registry.done, Some(GRACE));
            registry.forwarder.store(thread_id(), Relaxed);
            delivery.pass_on();
            signal.die();
        }
    }
}

extern "C" fn at_exit() {
    let Some(registry) = REGISTRY.get() else {
        return;
    };
    let me = thread_id();
    let is_inside_entry = registry.runner.load(Relaxed) == me;
    if registry.forwarder.load(Relaxed) == me {
        // The earlier handler called `exit`. We are inside that handler, and its exit code stands.
        return;
    }
    registry.run(|_| true);
    // A process that a signal has reached dies of it, even if `main` returns meanwhile.
    // Acquire: pairs with `announce`.
    if let Some(signal) = FatalSignal::new(registry.arrived.load(Acquire) as i32) {
        if is_inside_entry {
            announce(&registry.done, 1);
        }
        std::thread::sleep(GRACE);
        signal.die();
    }
}

/// Sets `word` if it is zero, and wakes those who wait for that.
fn announce(word: &AtomicU32, value: u32) {
    // Release: pairs with the load in `await_nonzero`.
    let _ = word.compare_exchange(0, value, Release, Relaxed);
    futex::wake(word);
}

/// The value of `word`, once it is not zero or `limit` has passed.
fn await_nonzero(word: &AtomicU32, limit: Option<Duration>) -> u32 {
    let started = Instant::now();
    loop {
        // Acquire: pairs with `announce`.
        let value = word.load(Acquire);
        let left = limit.map(|limit| limit.saturating_sub(started.elapsed()));
        if value != 0 || left == Some(Duration::ZERO) {
            return value;
        }
        futex::wait(word, 0, left);
    }
}
