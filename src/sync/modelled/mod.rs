//! loom's primitives. Time passes only when a timed sleep ends, so that each execution can be replayed.

pub(crate) mod asymmetric_fence;
mod atomics;
mod waits;

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use asymmetric_fence::use_heavy_fences;
pub(crate) use atomics::{
    allow_stale_loads, AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize,
};
pub(crate) use loom::sync::atomic;
pub(crate) use loom::sync::{Condvar, Mutex, MutexGuard};

pub(super) use waits::Futex;
pub(crate) use waits::{block_on, end_timed_sleeps, let_others_run, sleep, wake_all, Instant};

macro_rules! const_unless_loom {
    ($($function:tt)*) => { $($function)* };
}
pub(crate) use const_unless_loom;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment;

impl Moment {
    pub(crate) fn now() -> Self {
        Self
    }

    pub(crate) fn nanos_since(self, _earlier: Self) -> u64 {
        0
    }
}

/// Threads compute in no time.
pub(crate) fn process_cpu_time() -> Duration {
    Duration::ZERO
}

/// No thread spins: one poll stands for many, since loom tries it at every point.
pub(crate) const HAS_CLOCK: bool = false;

pub(crate) use loom::hint::spin_loop;
pub(crate) use loom::thread::yield_now;

pub(crate) struct Thread {
    handle: loom::thread::JoinHandle<()>,
    ended: Arc<OnceLock<()>>,
}

/// It refuses the first worker of a team that is named `refused`.
pub(crate) fn spawn_worker(
    name: Option<&str>,
    _options: &crate::sys::thread::Options,
    body: Box<dyn FnOnce() + Send>,
) -> io::Result<Thread> {
    if name == Some("refused-1") {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    spawn(body)
}

pub(crate) fn spawn(body: Box<dyn FnOnce() + Send>) -> io::Result<Thread> {
    let builder = loom::thread::Builder::new().stack_size(1 << 16);
    let ended = Arc::new(OnceLock::new());
    let theirs = ended.clone();
    waits::count_new_thread();
    let handle = builder.spawn(move || {
        body();
        theirs.set(()).unwrap();
        wake_all(&*theirs);
        waits::count_ended_thread();
    })?;
    Ok(Thread { handle, ended })
}

impl Thread {
    pub(crate) fn join(self) {
        if self.ended.get().is_none() {
            block_on(&*self.ended, None);
        }
        self.handle.join().unwrap();
    }
}

/// Runs `body` under every interleaving that has at most `preemptions` forced switches.
pub(crate) fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    let body = Arc::new(body);
    builder.check(move || {
        waits::begin_execution();
        allow_stale_loads(true);
        use_heavy_fences(true);
        // loom's first thread has too small a stack to unwind on.
        let body = body.clone();
        spawn(Box::new(move || body())).unwrap().join();
    });
}

macro_rules! per_process {
    ($type:ty = $value:expr) => {{
        loom::lazy_static! {
            static ref VALUE: $type = $value;
        }
        &VALUE
    }};
}
pub(crate) use per_process;

macro_rules! per_thread {
    ($name:ident: $type:ty = $value:expr) => {
        loom::thread_local!(static $name: $type = $value);
    };
}
pub(crate) use per_thread;

/// Runs `body` in just one way. A model's set-up and teardown would multiply its executions.
pub(crate) fn unexplored<R>(body: impl FnOnce() -> R) -> R {
    loom::stop_exploring();
    let result = body();
    loom::explore();
    result
}
