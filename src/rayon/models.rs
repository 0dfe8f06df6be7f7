//! Models of the jobs and indices behind rayon's interface.

use std::sync::Arc;

use super::fixtures::*;
use crate::runtime::rayon::{Settings, Workers};
use crate::runtime::tasks::Order;
use crate::sync::{allow_stale_loads, model, unexplored, Thread};

struct Pool {
    workers: Arc<Workers>,
    threads: Vec<Thread>,
}

impl Pool {
    /// Its threads are at their start, so a model races with their going to sleep.
    fn start(indices: usize, caller_works: bool) -> Self {
        unexplored(|| {
            let settings = Settings {
                caller_works,
                ..Settings::default()
            };
            let workers = Arc::new(Workers::new(Arc::new(settings), indices, indices, false));
            let start = |index| {
                let workers = workers.clone();
                in_thread(move || workers.run_thread(index))
            };
            let threads = (0..indices).map(start).collect();
            Self { workers, threads }
        })
    }

    /// Returns when every job has run.
    fn close(self) {
        self.workers.close();
        self.threads.into_iter().for_each(Thread::join);
    }
}

#[test]
fn a_job_that_nobody_waits_for_runs_before_the_pool_stops() {
    for caller_works in [false, true] {
        model(2, move || {
            let (pool, counters) = (Pool::start(1, caller_works), Arc::new(Counters::new(1)));
            let theirs = counters.clone();
            (pool.workers).spawn(Order::NewestFirst, move || _ = theirs.bump(0));
            pool.close();
            counters.check();
        });
    }
}

#[test]
fn a_call_that_is_handed_over_wakes_its_caller_with_its_writes() {
    model(2, || {
        let (pool, counters) = (Pool::start(1, false), Counters::new(1));
        pool.workers.enter(|| counters.bump(0));
        counters.check();
        unexplored(|| pool.close());
    });
}

#[test]
fn a_job_that_a_caller_spawns_runs_once_that_gives_up_the_only_index() {
    model(2, || {
        let (pool, index) = (Pool::start(1, true), Arc::new(Counters::new(1)));
        let theirs = index.clone();
        pool.workers.enter(|| {
            (pool.workers).spawn(Order::NewestFirst, move || assert_eq!(theirs.bump(0), 1));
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
        let (pool, index) = (Pool::start(1, true), Arc::new(Counters::new(1)));
        let (workers, theirs) = (pool.workers.clone(), index.clone());
        let other = in_thread(move || _ = workers.enter(|| theirs.bump(0)));
        pool.workers.enter(|| index.bump(0));
        other.join();
        assert_eq!(index.bump(0), 2);
        unexplored(|| pool.close());
    });
}

#[test]
fn a_job_is_stolen_from_a_thread_that_waits_for_it() {
    model(1, || {
        allow_stale_loads(false);
        let (pool, meeting) = (Pool::start(2, true), Arc::new(Meeting::of(2)));
        let theirs = meeting.clone();
        pool.workers.enter(|| {
            (pool.workers).spawn(Order::NewestFirst, move || theirs.arrive());
            meeting.arrive();
        });
        unexplored(|| pool.close());
    });
}

#[test]
fn a_broadcast_reaches_each_index_once() {
    for caller_works in [false, true] {
        model(1, move || {
            allow_stale_loads(false);
            let (pool, counters) = (Pool::start(2, caller_works), Counters::new(2));
            pool.workers.scope(Order::NewestFirst, |scope| {
                scope.spawn_broadcast(|_, index, _| _ = counters.bump(index));
            });
            counters.check();
            unexplored(|| pool.close());
        });
    }
}

#[test]
fn two_pools_of_one_thread_call_each_other() {
    model(1, || {
        allow_stale_loads(false);
        let ([first, second], counters) =
            ([(); 2].map(|()| Pool::start(1, false)), Counters::new(1));
        let (outer, inner) = (&*first.workers, &*second.workers);
        outer.enter(|| inner.enter(|| outer.enter(|| counters.bump(0))));
        counters.check();
        unexplored(|| [first, second].map(Pool::close));
    });
}
