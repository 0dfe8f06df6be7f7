//! Blocking, with timeouts, which loom does not have.
//!
//! When no thread can run, the clock moves on to the end of the next timed sleep. A model may also end
//! those sleeps itself. A thread that polls therefore adds no interleavings while others are busy, and a
//! lost wake-up is still a failure: a deadlock, or more than `MOST_TIMEOUTS`. A thread that waits for a
//! lock or a condition variable counts as running, which can only make a model fail.

use std::cell::RefCell;
use std::time::Duration;

use loom::thread::{self, Thread};

use super::atomic::Ordering::Relaxed;
use super::AtomicU32;

/// No model needs nearly this many in one execution.
const MOST_TIMEOUTS: usize = 64;

struct Blocked {
    thread: Thread,
    /// The address of what it waits for.
    key: usize,
    deadline: Option<Duration>,
}

#[derive(Default)]
struct Execution {
    running: usize,
    /// From the one that has waited longest.
    blocked: Vec<Blocked>,
    timeouts: usize,
    now: Duration,
}

// All of loom's threads are on one real thread. It does not see this state, which so orders nothing.
std::thread_local!(static EXECUTION: RefCell<Execution> = RefCell::default());

impl Execution {
    /// Lets the first blocked thread that is `chosen` go on, and says whether there was one.
    fn resume(&mut self, chosen: impl Fn(&Blocked) -> bool) -> bool {
        let position = self.blocked.iter().position(chosen);
        let blocked = position.map(|position| self.blocked.remove(position));
        self.running += usize::from(blocked.is_some());
        blocked.map(|blocked| blocked.thread.unpark()).is_some()
    }

    fn stop_running(&mut self) {
        self.running -= 1;
        let deadlines = self.blocked.iter().filter_map(|blocked| blocked.deadline);
        if let Some(next) = deadlines.min().filter(|_| self.running == 0) {
            self.now = next;
            self.resume(|blocked| blocked.deadline == Some(next));
            self.timeouts += 1;
            assert!(self.timeouts < MOST_TIMEOUTS, "threads poll in vain");
        }
    }
}

/// Called on loom's first thread.
pub(super) fn begin_execution() {
    EXECUTION.set(Execution::default());
    count_new_thread();
}

pub(super) fn count_new_thread() {
    EXECUTION.with_borrow_mut(|execution| execution.running += 1);
}

pub(super) fn count_ended_thread() {
    EXECUTION.with_borrow_mut(Execution::stop_running);
}

fn address<T>(key: &T) -> usize {
    std::ptr::from_ref(key) as usize
}

/// Blocks until `wake_all(key)`, or the `timeout`. No other thread runs between this thread's last
/// operation and its blocking.
pub(crate) fn block_on<T>(key: &T, timeout: Option<Duration>) {
    let timeouts = EXECUTION.with_borrow_mut(|execution| {
        let timeouts = execution.timeouts;
        execution.blocked.push(Blocked {
            thread: thread::current(),
            key: address(key),
            deadline: timeout.map(|timeout| execution.now + timeout),
        });
        execution.stop_running();
        timeouts
    });
    let id = thread::current().id();
    let is_blocked =
        |execution: &Execution| execution.blocked.iter().any(|one| one.thread.id() == id);
    while EXECUTION.with_borrow(is_blocked) {
        thread::park();
    }
    if timeout.is_some() && EXECUTION.with_borrow(|execution| execution.timeouts != timeouts) {
        // Time has passed, so this thread's loads do not go on seeing the same stale values.
        thread::yield_now();
    }
}

pub(crate) fn wake_all<T>(key: &T) {
    let key = address(key);
    EXECUTION.with_borrow_mut(|execution| while execution.resume(|blocked| blocked.key == key) {});
}

/// Ends all timed sleeps now, so that what follows them races with this thread.
pub(crate) fn end_timed_sleeps() {
    EXECUTION.with_borrow_mut(|execution| {
        let deadlines = execution.blocked.iter().filter_map(|it| it.deadline);
        execution.now = deadlines.max().unwrap_or(execution.now);
        while execution.resume(|blocked| blocked.deadline.is_some()) {}
    });
}

/// Sleeps until all other threads have blocked.
pub(crate) fn let_others_run() {
    sleep(Duration::ZERO);
}

/// The same, and then until every timed sleep that ends within `time` has.
pub(crate) fn sleep(time: Duration) {
    block_on(&0_u8, Some(time));
}

/// A reading of the execution's clock.
#[derive(Clone, Copy)]
pub(crate) struct Instant(Duration);

impl Instant {
    pub(crate) fn now() -> Self {
        Self(EXECUTION.with_borrow(|execution| execution.now))
    }

    pub(crate) fn elapsed(&self) -> Duration {
        Self::now().0 - self.0
    }
}

#[derive(Default)]
pub(in crate::sync) struct Futex {
    pub word: AtomicU32,
}

impl Futex {
    pub fn wait(&self, expected: u32, timeout: Option<Duration>) {
        // An exchange, since the kernel never sees a stale value.
        let word = (self.word).compare_exchange(expected, expected, Relaxed, Relaxed);
        if word.is_ok() {
            block_on(self, timeout);
        }
    }

    pub fn wake(&self) {
        wake_all(self);
    }
}

mod models {
    use std::sync::Arc;

    use super::Relaxed;
    use crate::sync::futex::emulated::Futex;
    use crate::sync::model;

    #[test]
    fn the_emulated_futex_loses_no_wake_up() {
        model(3, || {
            let ours = Arc::new(Futex::default());
            let theirs = ours.clone();
            loom::thread::spawn(move || {
                theirs.word.store(1, Relaxed);
                theirs.wake();
            });
            ours.wait(0, None);
        });
    }
}
