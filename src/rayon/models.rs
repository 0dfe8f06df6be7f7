//! loom models of the jobs, turns and indices behind rayon's interface.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::team::Spawner;
use super::{Order, RayonSettings, RayonTeam};
use crate::fork::Generation;
use crate::runtime::tests::fixtures::{in_parallel, in_thread, Counters, Meeting};
use crate::schedule::tuning::STALL_TIME;
use crate::sync::{allow_stale_loads, unexplored, Instant, Thread};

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
    model(1, || {
        allow_stale_loads(false);
        let (pool, meeting) = (Pool::start(2, true), Arc::new(Meeting::of(2)));
        let theirs = meeting.clone();
        pool.enter(|| {
            pool.spawn(Order::NewestFirst, move || theirs.arrive());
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
