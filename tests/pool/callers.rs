//! Several threads call one pool at once.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::scope;
use std::time::Duration;

use forkpool::Pool;

use crate::support::*;

/// Runs `meanwhile` while `callers` other threads are each stuck in a loop with `width` threads.
fn while_occupied(pool: &Pool, callers: usize, width: usize, meanwhile: impl FnOnce()) {
    let (arrived, released) = (AtomicUsize::new(0), AtomicBool::new(false));
    let block = |_| {
        arrived.fetch_add(1, Relaxed);
        wait_until("the test ends", || released.load(Relaxed));
    };
    scope(|scope| {
        for _ in 0..callers {
            scope.spawn(|| pool.parallelize_1d(width, block));
        }
        wait_until("every loop has its threads", || {
            arrived.load(Relaxed) == callers * width
        });
        meanwhile();
        released.store(true, Relaxed);
    });
}

isolated! {
    fn overlapping_loops_each_run_every_index_once() {
        let pool = Pool::new(4).unwrap();
        scope(|scope| {
            for seed in 0..12 {
                let (pool, mut random) = (&pool, Random::new(seed));
                scope.spawn(move || (0..150).for_each(|_| assert_each_once(pool, random.below(600))));
            }
        });
    }

    fn other_callers_tasks_hide_none_from_a_waiter_that_never_sleeps() {
        let pool = Pool::builder().threads(2).spin_time(Duration::MAX).build().unwrap();
        let step = AtomicUsize::new(0);
        let advance = || _ = step.fetch_add(1, Relaxed);
        let reach = |what, count| wait_until(what, || step.load(Relaxed) >= count);
        let block = || (advance(), reach("the waiter takes the inner half", 4));
        let stolen_half = || {
            scope(|scope| {
                for _ in 0..2 {
                    scope.spawn(|| pool.join(block, || ()));
                }
                reach("both other callers have a half waiting", 2);
                pool.join(block, advance);
            });
        };
        pool.join(|| reach("the inner half is waiting", 3), stolen_half);
    }

    fn a_short_loop_does_not_wait_for_one_that_has_every_worker() {
        let pool = Pool::new(3).unwrap();
        while_occupied(&pool, 1, 3, || assert_each_once(&pool, 1000));
    }

    fn idle_workers_help_a_second_caller() {
        let pool = Pool::new(4).unwrap();
        for _ in 0..20 {
            while_occupied(&pool, 1, 2, || _ = meet_and(&pool, 3, || ()));
        }
    }

    fn workers_help_more_callers_than_there_are_slots() {
        let pool = Pool::new(23).unwrap();
        for _ in 0..5 {
            while_occupied(&pool, 20, 2, || _ = meet_and(&pool, 3, || ()));
        }
    }

    fn the_overflow_queue_does_not_grow_while_workers_are_busy() {
        let pool = Pool::new(11).unwrap();
        while_occupied(&pool, 10, 2, || {
            let before = Counting::live_bytes();
            (0..2000).for_each(|_| assert_each_once(&pool, 10));
            assert!(Counting::live_bytes() < before + 16_384);
        });
    }

    fn a_nested_loop_runs_inline_on_any_pool() {
        let (outer, other) = (Pool::new(3).unwrap(), Pool::new(3).unwrap());
        meet_and(&outer, 3, || {
            assert_eq!((outer.thread_count(), outer.available_threads()), (3, 1));
            [&outer, &other, forkpool::global()].into_iter().for_each(assert_inline);
        });
        assert_eq!(outer.available_threads(), 3);
    }
}
