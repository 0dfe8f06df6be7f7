//! loom models of a pool whose team is replaced while it is in use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::retirement::Retirement;
use super::Pool;
use crate::fork::{ForkLocal, Generation};
use crate::runtime::tests::fixtures::{hands_over, in_thread, Counters};
use crate::sync::{allow_stale_loads, model, unexplored, AtomicBool};

/// One model pretends to fork, which all threads of the process would notice.
fn alone(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    model(preemptions, body);
}

fn count(pool: &Pool) {
    let counters = Counters::new(2);
    pool.parallelize_1d(2, |index| _ = counters.bump(index));
    counters.check();
}

/// A pool of two whose worker never comes, which leaves loom's budget to the callers.
fn without_workers() -> Arc<Pool> {
    Arc::new(Pool::builder().threads(2).executor(drop).build().unwrap())
}

fn race(pool: &Arc<Pool>, first: impl FnOnce(&Pool), second: fn(&Pool)) {
    let shared = pool.clone();
    let other = in_thread(move || second(&shared));
    first(pool);
    other.join();
}

#[test]
fn a_loop_survives_a_resize() {
    alone(2, || {
        allow_stale_loads(false);
        let pool = Arc::new(Pool::new(2).unwrap());
        race(&pool, count, |pool| pool.set_thread_count(1).unwrap());
        unexplored(|| drop(pool));
    });
}

#[test]
fn no_team_of_the_old_size_outlives_a_resize() {
    alone(3, || {
        let pool = without_workers();
        race(&pool, count, |pool| pool.set_thread_count(3).unwrap());
        let lease = pool.registry().unwrap().lease(|| pool.new_team());
        assert_eq!(lease.team().size(), 3);
    });
}

#[test]
fn a_slot_passes_from_one_caller_to_another() {
    alone(3, || {
        let pool = without_workers();
        count(&pool);
        race(&pool, count, count);
    });
}

#[test]
fn a_lease_has_one_holder_who_sees_what_the_last_one_wrote() {
    alone(3, || {
        let shared = Arc::new((without_workers(), Counters::new(1)));
        unexplored(|| count(&shared.0));
        let hold = move || {
            if let Some(_lease) = shared.0.registry().unwrap().first_lease() {
                shared.1.bump(0);
            }
        };
        let other = in_thread(hold.clone());
        hold();
        other.join();
    });
}

#[test]
fn a_shutdown_waits_for_a_loop_on_the_old_team() {
    alone(3, || {
        let ours = Arc::new((without_workers(), AtomicBool::new(false), Counters::new(2)));
        let theirs = ours.clone();
        let other = in_thread(move || {
            let (pool, started, counters) = &*theirs;
            pool.parallelize_1d(2, |index| {
                started.store(true, Relaxed);
                counters.bump(index);
            });
        });
        let (pool, started, counters) = &*ours;
        loom::thread::yield_now();
        let had_started = started.load(Relaxed);
        pool.shutdown();
        if had_started {
            counters.check();
        }
        other.join();
    });
}

#[test]
fn two_threads_that_race_to_rebuild_get_one_team() {
    static BUILT: AtomicUsize = AtomicUsize::new(0);
    fn take_team(pool: &Pool) {
        let build = || (BUILT.fetch_add(1, Relaxed), pool.new_team()).1;
        assert_eq!(
            pool.registry().unwrap().lease(build).team().live_threads(),
            2
        );
    }
    alone(3, || {
        let pool = Arc::new(Pool::new(2).unwrap());
        take_team(&pool);
        Generation::pretend_to_fork();
        BUILT.store(0, Relaxed);
        race(&pool, take_team, take_team);
        assert_eq!(BUILT.load(Relaxed), 1);
    });
}

#[test]
fn two_threads_that_race_to_refill_the_cell_get_one_value() {
    alone(4, || {
        let cell = Arc::new(ForkLocal::new());
        cell.get_or_init(|| (0, Counters::new(2)));
        Generation::pretend_to_fork();
        let refill = |id: usize| {
            let cell = cell.clone();
            move || _ = cell.get_or_init(|| (id, Counters::new(2))).1.bump(id - 1)
        };
        let other = in_thread(refill(2));
        refill(1)();
        other.join();
        let (id, counters) = cell.get().unwrap();
        assert_ne!(*id, 0);
        counters.check();
    });
}

#[test]
fn a_thread_that_finds_a_team_joined_sees_what_the_joiner_saw() {
    let stopped = || {
        let retirement = Retirement::new(without_workers().new_team());
        retirement.mark_stopped();
        retirement
    };
    let _one_generation = Generation::forbid_pretended_forks();
    hands_over(stopped, |it| it.join(false), Retirement::is_joined);
}
