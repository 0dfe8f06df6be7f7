//! Observing which threads exist, and which take part in a loop.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::Mutex;

use forkpool::Pool;

use super::wait_until;

/// The calling thread's id in the kernel.
pub fn thread_id() -> usize {
    // SAFETY: `gettid` takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as usize }
}

/// The ids of this process's threads.
pub fn thread_ids() -> BTreeSet<usize> {
    let entries = std::fs::read_dir("/proc/self/task").unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name());
    names
        .map(|name| name.to_str().unwrap().parse().unwrap())
        .collect()
}

/// Runs a loop that ends only if `width` threads are in it at once, and `visit` on each of them.
/// Returns their ids.
pub fn meet_and(pool: &Pool, width: usize, visit: impl Fn() + Sync) -> BTreeSet<usize> {
    let arrived = Mutex::new(BTreeSet::new());
    pool.parallelize_1d(width, |_| {
        visit();
        arrived.lock().unwrap().insert(thread_id());
        wait_until("every thread joins the loop", || {
            arrived.lock().unwrap().len() == width
        });
    });
    arrived.into_inner().unwrap()
}

/// Asserts that `pool` has `width` threads, that all of them come to a loop, and that a loop runs
/// each index once.
#[track_caller]
pub fn assert_full_width(pool: &Pool, width: usize) {
    assert_eq!(pool.thread_count(), width);
    meet_and(pool, width, || ());
    assert_each_once(pool, 1000);
}

/// Runs a loop of `range` items, and asserts that each ran once.
#[track_caller]
pub fn assert_each_once(pool: &Pool, range: usize) {
    let runs: Vec<AtomicU8> = (0..range).map(|_| AtomicU8::new(0)).collect();
    pool.parallelize_1d(range, |index| _ = runs[index].fetch_add(1, Relaxed));
    let wrong = runs.iter().position(|runs| runs.load(Relaxed) != 1);
    assert_eq!(wrong, None, "an index of {range} did not run once");
}

/// Asserts that a loop on `pool` runs on this thread, in order.
#[track_caller]
pub fn assert_inline(pool: &Pool) {
    let (caller, next) = (thread_id(), AtomicU8::new(0));
    pool.parallelize_1d(20, |index| {
        // Long enough for a worker to come, if one could.
        std::thread::sleep(std::time::Duration::from_micros(100));
        assert_eq!(
            (thread_id(), index),
            (caller, next.fetch_add(1, Relaxed).into())
        );
    });
    assert_eq!(next.into_inner(), 20);
}

/// The processors that this thread may run on.
pub fn affinity() -> Vec<usize> {
    // SAFETY: all zeroes is a valid set, and it is valid for the size given.
    unsafe {
        let mut set = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        (0..8 * size_of_val(&set))
            .filter(|&cpu| libc::CPU_ISSET(cpu, &set))
            .collect()
    }
}

/// Does to this thread and the main one what `taskset` with one processor would.
pub fn keep_one_processor() {
    let first = affinity()[0];
    bind(0, first);
    bind(std::process::id(), first);
}

/// Confines a thread to one processor. The id 0 means the caller.
pub fn bind(thread: u32, cpu: usize) {
    // SAFETY: all zeroes is a valid set, and it is valid for the size given.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        assert_eq!(
            libc::sched_setaffinity(thread as _, size_of_val(&set), &set),
            0
        );
    }
}

/// This thread's name in the kernel.
pub fn thread_name() -> String {
    let name = std::fs::read_to_string(format!("/proc/self/task/{}/comm", thread_id()));
    name.unwrap().trim_end().to_owned()
}

/// Runs `body` on a thread whose stack has `size` bytes.
pub fn on_a_stack_of<R: Send>(size: usize, body: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(size)
            .spawn_scoped(scope, body);
        thread.unwrap().join().unwrap()
    })
}

/// The standard signals that this thread blocks.
pub fn blocked_signals() -> Vec<i32> {
    // SAFETY: the set is valid, and is only read back.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut set);
        (1..32)
            .filter(|&signal| libc::sigismember(&set, signal) == 1)
            .collect()
    }
}

pub fn is_asleep(thread: usize) -> bool {
    let status = std::fs::read_to_string(format!("/proc/self/task/{thread}/status")).unwrap();
    status.contains("State:\tS")
}

/// Checks that a thread of the pool that `start` returns is still spinning long after any default time.
pub fn assert_keeps_spinning<P>(start: impl FnOnce() -> P) {
    if std::thread::available_parallelism().unwrap().get() == 1 {
        return super::note_skipped("spinning, which needs two processors");
    }
    let (before, _pool) = (thread_ids(), start());
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert!(!thread_ids().difference(&before).all(|&it| is_asleep(it)));
}

/// How many times this process's threads have gone to sleep so far.
fn sleeps() -> i64 {
    // SAFETY: zeros are a valid usage, and it is writable.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_nvcsw as _
    }
}

/// Returns once a quarter of a second has passed in which no other thread of the process woke up.
pub fn wait_until_quiet() {
    super::wait_until("the threads have stopped waking up", || {
        let before = sleeps();
        std::thread::sleep(std::time::Duration::from_millis(250));
        sleeps() - before <= 1
    });
}
