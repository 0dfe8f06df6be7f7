//! What `python_extension!` turns on, seen through the functions that the Python package calls.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

#[path = "support/late_allocator.rs"]
mod late_allocator;
mod support;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Mutex;
use std::time::Duration;

use forkpool::Pool;
use support::{in_child, isolated, wait_until};

forkpool::python_extension!();

extern "C" {
    fn forkpool_extension_thread_limit() -> usize;
    fn forkpool_extension_set_thread_limit(threads: usize);
}

fn limit(threads: usize) {
    // SAFETY: neither takes a pointer.
    unsafe {
        forkpool_extension_set_thread_limit(threads);
        assert_eq!(forkpool_extension_thread_limit(), threads);
    }
}

fn live_threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

/// Asserts that the tasks which `run` starts get exactly `threads` threads.
#[track_caller]
fn assert_width(threads: usize, run: impl FnOnce(&(dyn Fn() + Sync))) {
    let seen = Mutex::new(HashSet::new());
    run(&|| {
        seen.lock().unwrap().insert(std::thread::current().id());
        wait_until("all threads came", || seen.lock().unwrap().len() >= threads);
        // Time for one thread too many to come.
        std::thread::sleep(Duration::from_millis(2));
    });
    assert_eq!(seen.into_inner().unwrap().len(), threads);
}

#[track_caller]
fn assert_loop_width(pool: &Pool, threads: usize) {
    assert_width(threads, |task| pool.parallelize_1d(16, |_| task()));
}

fn join_tree(depth: usize, task: &(dyn Fn() + Sync)) {
    match depth {
        0 => task(),
        _ => _ = forkpool::join(|| join_tree(depth - 1, task), || join_tree(depth - 1, task)),
    }
}

isolated! {
    fn the_default_count_follows_openmps_variable_unless_ours_is_set() {
        let default = || Pool::new(0).unwrap().thread_count();
        std::env::remove_var("OMP_NUM_THREADS");
        let detected = default();
        for value in ["37", "37,2", " 37 , 2 ,1\r\n", "+37", "037"] {
            std::env::set_var("OMP_NUM_THREADS", value);
            assert_eq!(default(), 37, "{value:?}");
        }
        for value in ["", "0", "-3", "many", ",37", "37.5", "5000"] {
            std::env::set_var("OMP_NUM_THREADS", value);
            assert_eq!(default(), detected, "{value:?}");
        }
        std::env::set_var("OMP_NUM_THREADS", "37");
        for (ours, expected) in [("41", 41), ("", 37)] {
            std::env::set_var("FORKPOOL_NUM_THREADS", ours);
            assert_eq!(default(), expected);
        }
    }

    fn a_limit_holds_for_loops_and_joins_on_every_pool_and_thread_and_in_a_child() {
        forkpool::set_thread_count(4).unwrap();
        let own: &Pool = Box::leak(Box::new(Pool::new(4).unwrap()));
        for (threads, width) in [(1, 1), (2, 2), (9, 4), (0, 4)] {
            limit(threads);
            let check = move || {
                assert_eq!(forkpool::available_threads(), width);
                assert_loop_width(forkpool::global(), width);
                assert_loop_width(own, width);
                assert_width(width, |task| join_tree(4, task));
            };
            std::thread::spawn(check).join().unwrap();
            in_child(check);
        }
    }

    fn a_fork_joins_every_idle_pool_and_the_next_loop_has_them_back() {
        let before = live_threads();
        forkpool::set_thread_count(3).unwrap();
        let own = Pool::new(3).unwrap();
        let run_and_fork = |before| {
            assert_loop_width(forkpool::global(), 3);
            assert_loop_width(&own, 3);
            assert_loop_width(&Pool::new(2).unwrap(), 2);
            in_child(|| ());
            wait_until("the threads ended", || live_threads() == before);
        };
        run_and_fork(before);
        run_and_fork(before);
        in_child(|| run_and_fork(1));
    }

    fn a_fork_neither_waits_for_a_running_loop_nor_retires_its_threads() {
        let pool = Pool::new(3).unwrap();
        let (is_running, has_forked) = (AtomicBool::new(false), AtomicBool::new(false));
        let workers = Mutex::new(HashSet::new());
        let run = || assert_width(3, |task| pool.parallelize_1d(16, |_| {
            task();
            workers.lock().unwrap().insert(std::thread::current().id());
            is_running.store(true, SeqCst);
            wait_until("the fork was made", || has_forked.load(SeqCst));
        }));
        std::thread::scope(|scope| {
            scope.spawn(|| (run(), run()));
            wait_until("the loop began", || is_running.load(SeqCst));
            in_child(|| assert_loop_width(&pool, 3));
            has_forked.store(true, SeqCst);
        });
        assert_eq!(workers.into_inner().unwrap().len(), 3);
    }

    fn a_fork_goes_on_if_a_worker_needs_a_lock_that_a_later_handler_holds() {
        late_allocator::load();
        let pool = Pool::new(3).unwrap();
        let allocate = || assert_width(3, |task| pool.parallelize_1d(16, |_| {
            late_allocator::allocate();
            task();
        }));
        allocate();
        in_child(|| (allocate(), in_child(allocate)).0);
        allocate();
    }

    fn loops_and_drops_may_race_with_forks() {
        let is_done = AtomicBool::new(false);
        forkpool::set_thread_count(3).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| while !is_done.load(SeqCst) {
                assert_loop_width(&Pool::new(2).unwrap(), 2);
                assert_loop_width(forkpool::global(), 3);
            });
            let forks = || (0..50).for_each(|_| in_child(|| forkpool::parallelize_1d(9, |_| ())));
            let other = scope.spawn(forks);
            forks();
            let outcome = other.join();
            is_done.store(true, SeqCst);
            outcome.unwrap();
        });
    }
}
