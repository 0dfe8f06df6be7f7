//! What the storm adds when the `rayon-core` package builds it: rayon's calls in the parent, and
//! checks that rayon's pools work in every child.

use std::collections::BTreeSet;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{mpsc, Barrier, LazyLock, Mutex};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::activity::Activity;
use crate::checks::Planned;
use crate::random::Random;
use crate::sys;
use crate::watchdog::Watchdog;

/// The thread count of every rayon pool.
const WIDTH: usize = 2;

/// A static pool with names and a handler, as polars keeps one.
static OWNED: LazyLock<ThreadPool> = LazyLock::new(new_pool);
/// A pool with plain threads and no broadcasts, so that it gets spare threads.
static PLAIN: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(WIDTH).build().unwrap());
/// The process in which a start handler last ran.
static STARTED_IN: AtomicU32 = AtomicU32::new(0);

fn new_pool() -> ThreadPool {
    let builder = ThreadPoolBuilder::new()
        .num_threads(WIDTH)
        .thread_name(|index| format!("rayon-{index}"))
        .stack_size(256 << 10)
        .start_handler(|_| STARTED_IN.store(std::process::id(), SeqCst));
    builder.build().unwrap()
}

pub fn start(watchdog: &mut Watchdog) {
    let builder = ThreadPoolBuilder::new().num_threads(WIDTH);
    builder.build_global().unwrap();
    LazyLock::force(&OWNED);
    LazyLock::force(&PLAIN);

    for _ in 0..2 {
        watchdog.repeat("rayon calls", call);
    }
    watchdog.repeat("rayon spares", |random| {
        random.nap(6_000);
        Activity::RayonSpare.during(a_spare_runs_the_awaited_job);
    });
    watchdog.repeat("rayon pools", |random| {
        random.nap(12_000);
        Activity::RayonPool.during(|| new_pool().install(|| sum_is_right(100, |_| ())));
    });
}

/// Some items sleep, so that forks also find stolen halves, queued jobs and sleeping waiters.
fn call(random: &mut Random) {
    random.nap(6_000);
    let range = random.pick(2..=500);
    let (sleeper, nap) = (random.pick(0..=2 * range), random.time(1_000));
    let extra = move |index| {
        if index == sleeper {
            std::thread::sleep(nap);
        }
    };
    let kind = random.pick(0..=4);
    let work = move || match kind {
        0 | 1 => Activity::RayonIterator.during(|| sum_is_right(range, extra)),
        2 => Activity::RayonScope.during(|| scope_runs_every_job(range, extra)),
        3 => Activity::RayonBroadcast.during(broadcast_reaches_every_thread),
        _ => Activity::RayonIterator.during(panic_reaches_caller),
    };
    match random.pick(0..=4) {
        0 | 1 => work(),
        2 | 3 => OWNED.install(work),
        _ => Activity::RayonSpawn.during(|| detached_jobs_run_here(move || extra(sleeper))),
    }
}

fn sum_is_right(range: usize, extra: impl Fn(usize) + Send + Sync) {
    let sum: usize = (0..range)
        .into_par_iter()
        .inspect(|&index| extra(index))
        .sum();
    assert_eq!(sum, range * (range - 1) / 2);
}

fn scope_runs_every_job(jobs: usize, extra: impl Fn(usize) + Sync) {
    let runs = AtomicUsize::new(0);
    let job = |index| (extra(index), runs.fetch_add(1, SeqCst));
    rayon::scope(|scope| (0..jobs).for_each(|index| scope.spawn(move |_| _ = job(index))));
    assert_eq!(runs.into_inner(), jobs);
}

fn broadcast_reaches_every_thread() {
    let threads = BTreeSet::from_iter(rayon::broadcast(|_| sys::thread_id()));
    assert_eq!(threads.len(), WIDTH);
}

fn panic_reaches_caller() {
    let call = AssertUnwindSafe(|| rayon::join(|| (), crate::checks::unwind));
    assert!(catch_unwind(call).unwrap_err().is::<Planned>());
}

/// Queues more jobs than there are threads. Each ends the process if it runs in another one.
fn detached_jobs_run_here(extra: impl Fn() + Copy + Send + 'static) {
    let (process, (sender, receiver)) = (std::process::id(), mpsc::channel());
    for sender in vec![sender; 2 * WIDTH] {
        rayon::spawn(move || {
            assert_eq!(std::process::id(), process, "a child ran its parent's job");
            extra();
            sender.send(()).unwrap();
        });
    }
    assert_eq!(receiver.iter().count(), 2 * WIDTH);
}

/// One thread waits for the other, which is blocked on a job. Only a third can run that.
fn a_spare_runs_the_awaited_job() {
    let stolen = Barrier::new(WIDTH);
    let blocked = || {
        stolen.wait();
        let (sender, receiver) = mpsc::channel();
        rayon::spawn(move || sender.send(std::process::id()).unwrap());
        assert_eq!(receiver.recv(), Ok(std::process::id()));
    };
    PLAIN.join(|| stolen.wait(), blocked);
}

/// Returns only when both of the current pool's threads are in one `join`.
fn both_threads_meet() {
    assert_eq!(rayon::current_num_threads(), WIDTH);
    let (barrier, indices) = (Barrier::new(WIDTH), Mutex::new(BTreeSet::new()));
    let meet = || {
        indices
            .lock()
            .unwrap()
            .insert(rayon::current_thread_index().unwrap());
        barrier.wait();
    };
    rayon::join(meet, meet);
    assert!(indices.into_inner().unwrap().into_iter().eq(0..WIDTH));
}

/// A child's step.
pub fn use_pools(random: &mut Random) {
    if random.one_in(32) {
        sys::on_two_threads(&|| sum_is_right(100, |_| ()));
    }
    both_threads_meet();
    sum_is_right(256, |_| ());
    OWNED.install(|| {
        assert_eq!(STARTED_IN.load(SeqCst), std::process::id());
        both_threads_meet();
    });
    match random.pick(0..=31) {
        0 => scope_runs_every_job(50, |_| ()),
        1 => broadcast_reaches_every_thread(),
        2 => panic_reaches_caller(),
        3 => detached_jobs_run_here(|| ()),
        4 => new_pool().install(both_threads_meet),
        5 => a_spare_runs_the_awaited_job(),
        _ => {}
    }
}
