//! loom models of the jobs, turns and indices behind rayon's interface.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::team::Spawner;
use super::thread::WorkerThread;
use super::{join, Order, RayonSettings, RayonTeam};
use crate::fork::Generation;
use crate::runtime::tests::fixtures::{in_parallel, in_thread, Counters, Meeting};
use crate::schedule::tuning::{SPARE_DELAY, STALL_TIME};
use crate::sync::{
    allow_stale_loads, end_timed_sleeps, let_others_run, lock, sleep, unexplored, Instant, Thread,
};

/// So much that no model fills a quarter of it.
const STACK_SIZE: usize = 1 << 30;

/// No execution may take so long that a slow timer could have made up for a lost wake-up.
fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let _one_generation = Generation::forbid_pretended_forks();
    crate::sync::model(preemptions, move || {
        let start = Instant::now();
        body();
        assert!(start.elapsed() < Duration::from_nanos(STALL_TIME));
    });
}

struct Pool {
    team: Arc<RayonTeam>,
    /// Its workers and spares.
    threads: Arc<Mutex<Vec<Thread>>>,
}

impl Pool {
    /// Its threads are at their start, so a model races with their going to sleep.
    fn start(indices: usize, caller_works: bool) -> Self {
        let settings = RayonSettings {
            caller_works,
            ..RayonSettings::default()
        };
        Self::with(indices, settings)
    }

    fn with(indices: usize, settings: RayonSettings) -> Self {
        unexplored(|| {
            let threads = Arc::<Mutex<Vec<Thread>>>::default();
            let list = threads.clone();
            let spawner: Spawner = Box::new(move |_, body| {
                let thread = in_thread(body);
                list.lock().unwrap().push(thread);
                Ok(())
            });
            let (size, spawner) = ((indices, indices), (spawner, STACK_SIZE));
            let team = RayonTeam::new(Arc::new(settings), size, None, spawner);
            for index in 0..indices {
                let theirs = team.clone();
                let body = Box::new(move || theirs.run_thread(index, STACK_SIZE));
                (team.spawner)(index, body).unwrap();
            }
            Self { team, threads }
        })
    }

    /// Returns when every job has run.
    fn close(self) {
        self.close_handle();
        let next = || self.threads.lock().unwrap().pop();
        std::iter::from_fn(next).for_each(Thread::join);
    }
}

impl Deref for Pool {
    type Target = RayonTeam;

    fn deref(&self) -> &RayonTeam {
        &self.team
    }
}

#[test]
fn a_job_that_nobody_waits_for_runs_before_the_pool_stops() {
    for (caller_works, preemptions) in [(false, 2), (false, 1), (true, 2), (true, 1)] {
        model(preemptions, move || {
            allow_stale_loads(preemptions == 1);
            let (pool, counters) = (Pool::start(1, caller_works), Arc::new(Counters::new(1)));
            let theirs = counters.clone();
            pool.spawn(Order::NewestFirst, move || _ = theirs.bump(0));
            pool.close();
            counters.check();
        });
    }
}

#[test]
fn a_call_that_is_handed_over_wakes_its_caller_with_its_writes() {
    model(2, || {
        let (pool, counters) = (Pool::start(1, false), Counters::new(1));
        pool.enter(|| counters.bump(0));
        counters.check();
        unexplored(|| pool.close());
    });
}

#[test]
fn a_job_that_a_caller_spawns_runs_once_that_gives_up_the_only_index() {
    model(2, || {
        let (pool, index) = (Pool::start(1, true), Arc::new(Counters::new(1)));
        let theirs = index.clone();
        pool.enter(|| {
            pool.spawn(Order::NewestFirst, move || assert_eq!(theirs.bump(0), 1));
            assert_eq!(index.bump(0), 0);
        });
        pool.close();
        assert_eq!(index.bump(0), 2);
    });
}

#[test]
fn two_callers_and_a_worker_hold_index_zero_in_turn() {
    model(2, || {
        allow_stale_loads(false);
        let (pool, index) = (Pool::start(1, true), Counters::new(1));
        let call = || pool.enter(|| index.bump(0));
        in_parallel(call, call);
        assert_eq!(index.bump(0), 2);
        unexplored(|| pool.close());
    });
}

#[test]
fn a_job_is_stolen_from_a_thread_that_waits_for_it() {
    for preemptions in [0, 1] {
        model(preemptions, move || {
            allow_stale_loads(preemptions == 0);
            let (pool, meeting) = (Pool::start(2, true), Arc::new(Meeting::of(2)));
            let theirs = meeting.clone();
            pool.enter(|| {
                pool.spawn(Order::NewestFirst, move || theirs.arrive());
                meeting.arrive();
            });
            unexplored(|| pool.close());
        });
    }
}

#[test]
fn a_broadcast_reaches_each_index_once() {
    for caller_works in [false, true] {
        model(1, move || {
            allow_stale_loads(false);
            let (pool, counters) = (Pool::start(2, caller_works), Counters::new(2));
            pool.enter(|| pool.broadcast(|index, _| _ = counters.bump(index)));
            counters.check();
            unexplored(|| pool.close());
        });
    }
}

#[test]
fn two_pools_of_one_thread_call_each_other() {
    model(1, || {
        allow_stale_loads(false);
        let ([outer, inner], counters) =
            ([(); 2].map(|()| Pool::start(1, false)), Counters::new(1));
        outer.enter(|| inner.enter(|| outer.enter(|| counters.bump(0))));
        counters.check();
        unexplored(|| [outer, inner].map(Pool::close));
    });
}

#[test]
fn a_scope_of_an_outside_thread_ends_after_the_tasks_that_its_tasks_spawn() {
    model(2, || {
        allow_stale_loads(false);
        let (pool, counters) = (Pool::start(1, false), Counters::new(2));
        pool.in_place_scope(Order::NewestFirst, |scope| {
            scope.add(|scope| {
                scope.add(|_| _ = counters.bump(0));
                counters.bump(1);
            });
        });
        counters.check();
        unexplored(|| pool.close());
    });
}

#[test]
fn a_call_that_comes_as_the_standby_leaves_its_place_is_run() {
    model(2, || {
        allow_stale_loads(false);
        let (pool, index) = (Pool::start(1, true), Arc::new(Counters::new(1)));
        let theirs = index.clone();
        pool.spawn(Order::NewestFirst, move || assert_eq!(theirs.bump(0), 0));
        pool.enter(|| assert_eq!(index.bump(0), 1));
        pool.enter(|| assert_eq!(index.bump(0), 2));
        unexplored(|| pool.close());
    });
}

/// Who holds each of two indices. loom does not see the flags, which so order nothing.
struct Holders([AtomicBool; 2], Counters);

impl Holders {
    fn new() -> Arc<Self> {
        Arc::new(Self(Default::default(), Counters::new(2)))
    }

    /// Runs `task`, and checks that this thread has a turn meanwhile that no other has. So no more
    /// threads run than there are indices.
    fn run(&self, task: impl FnOnce()) {
        let index = WorkerThread::with_working(|thread, _| thread.handle.index());
        let index = index.expect("a thread that runs has a turn");
        assert!(
            !self.0[index].swap(true, Relaxed),
            "an index has one holder"
        );
        self.1.bump(index);
        task();
        self.1.bump(index);
        self.0[index].store(false, Relaxed);
    }
}

/// Runs `task` on a second thread, while this one waits for it. What follows the theft is explored.
fn beside_a_waiter(holders: &Holders, task: impl FnOnce() + Send) {
    let stolen = Meeting::of(2);
    let first = |_| holders.run(|| stolen.arrive());
    let second = |_| {
        holders.run(|| {
            stolen.arrive();
            loom::explore();
            task();
        });
    };
    join(|| unreachable!("the thread is in a pool"), first, second);
}

/// Explores `body`, which calls `beside_a_waiter` once, on a pool of two. One spare has to start.
fn with_a_spare(body: fn(&Pool, &Arc<Holders>)) {
    for caller_works in [false, true] {
        model(1, move || {
            allow_stale_loads(false);
            let (pool, holders) = (Pool::start(2, caller_works), Holders::new());
            loom::stop_exploring();
            body(&pool, &holders);
            assert_eq!(pool.threads.lock().unwrap().len(), 3);
            let team = pool.team.clone();
            unexplored(|| pool.close());
            let mut indices = Vec::from_iter(team.handles.iter().map(|handle| handle.index()));
            indices.sort_unstable();
            assert_eq!(indices, [Some(0), Some(1)]);
        });
    }
}

/// Spawns a job that arrives at each of `meetings`.
fn spawn_to_meet(pool: &Pool, holders: &Arc<Holders>, meetings: &[Arc<Meeting>]) {
    let (holders, meetings) = (holders.clone(), meetings.to_vec());
    pool.spawn(Order::NewestFirst, move || {
        holders.run(|| meetings.iter().for_each(|meeting| meeting.arrive()));
    });
}

#[test]
fn a_waiter_that_has_long_been_asleep_hears_of_a_job() {
    with_a_spare(|pool, holders| {
        let job = [Arc::new(Meeting::of(2))];
        pool.enter(|| {
            beside_a_waiter(holders, || {
                sleep(Duration::from_nanos(STALL_TIME / 2));
                spawn_to_meet(pool, holders, &job);
                job[0].arrive();
            });
        });
    });
}

#[test]
fn a_waiter_gets_a_turn_while_its_spare_is_blocked_on_it() {
    with_a_spare(|pool, holders| {
        let job = [(); 2].map(|()| Arc::new(Meeting::of(2)));
        pool.enter(|| {
            beside_a_waiter(holders, || {
                spawn_to_meet(pool, holders, &job);
                job[0].arrive();
            });
            holders.run(|| {
                // Both turns are in use, so the thread that has given its own up must leave this job.
                spawn_to_meet(pool, holders, &[]);
                let_others_run();
                job[1].arrive();
            });
        });
    });
}

#[test]
fn a_waiter_whose_wait_ends_as_it_lends_its_turn_is_not_left_without_one() {
    model(2, || {
        allow_stale_loads(false);
        let (pool, holders) = (Pool::start(2, false), Holders::new());
        let shared = Arc::new(crate::sync::Mutex::new(()));
        loom::stop_exploring();
        pool.enter(|| {
            let held = lock(&shared);
            beside_a_waiter(&holders, || {
                unexplored(|| {
                    // One for a spare, and one for this thread.
                    for shared in [shared.clone(), shared.clone()] {
                        pool.spawn(Order::NewestFirst, move || drop(lock(&shared)));
                    }
                    sleep(Duration::from_nanos(SPARE_DELAY / 2));
                });
                allow_stale_loads(true);
                end_timed_sleeps();
                loom::thread::yield_now();
            });
            holders.run(|| drop(held));
            loom::stop_exploring();
            allow_stale_loads(false);
        });
        pool.close();
    });
}
