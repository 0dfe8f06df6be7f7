//! When threads start and end.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::Mutex;
use std::thread::scope;
use std::time::Duration;

use forkpool::{global, set_thread_count, shutdown, thread_count, Error, Pool, MAX_THREADS};

use crate::support::*;

/// Runs `change` over and over while three threads run checked loops on the global pool.
fn under_load(change: impl Fn()) {
    let done = AtomicBool::new(false);
    scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    assert_each_once(global(), 300);
                    std::thread::yield_now();
                }
            });
        }
        (0..60).for_each(|_| change());
        done.store(true, Relaxed);
    });
    // A team that was replaced during a loop is joined only by the next change.
    shutdown();
}

isolated! {
    fn threads_start_with_the_first_loop_that_needs_them() {
        let before = thread_ids();
        set_thread_count(1).unwrap();
        assert_inline(global());
        set_thread_count(4).unwrap();
        [0, 1].into_iter().for_each(|range| assert_each_once(global(), range));
        assert_eq!((thread_count(), forkpool::available_threads()), (4, 4));
        assert_eq!(thread_ids(), before);

        let workers = meet_and(global(), 4, || ());
        assert_eq!(workers.difference(&before).count(), 3);
    }

    fn shutdown_leaves_no_thread_and_the_next_loop_starts_them_again() {
        set_thread_count(4).unwrap();
        shutdown();
        for round in 0..100 {
            let workers = match round % 2 {
                0 => meet_and(global(), 4, || ()),
                _ => meet_and(global(), 2, || ()),
            };
            shutdown();
            assert!(workers.intersection(&thread_ids()).eq([&thread_id()]));
        }
    }

    fn shutdown_waits_for_another_threads_loop() {
        set_thread_count(2).unwrap();
        let [started, ended] = [(); 2].map(|()| AtomicBool::new(false));
        let task = || {
            started.store(true, Relaxed);
            std::thread::sleep(Duration::from_millis(50));
            ended.store(true, Relaxed);
        };
        scope(|scope| {
            scope.spawn(|| meet_and(global(), 2, task));
            wait_until("the loop starts", || started.load(Relaxed));
            // The loop's team is no longer the current one.
            set_thread_count(3).unwrap();
            shutdown();
            assert!(ended.load(Relaxed));
        });
    }

    fn dropping_a_pool_joins_its_threads_and_frees_its_memory() {
        let mut live = Vec::with_capacity(5);
        for _ in 0..5 {
            let pool = Pool::new(5).unwrap();
            let workers = meet_and(&pool, 5, || ());
            drop(pool);
            assert!(workers.intersection(&thread_ids()).eq([&thread_id()]));
            live.push(Counting::live_bytes());
        }
        assert_eq!(live[1], live[4]);
    }

    fn the_same_count_keeps_the_same_threads() {
        set_thread_count(3).unwrap();
        let workers = meet_and(global(), 3, || ());
        set_thread_count(3).unwrap();
        assert_eq!(meet_and(global(), 3, || ()), workers);
    }

    fn a_new_count_replaces_the_threads() {
        for threads in [8, 1, 8, 3, 2] {
            set_thread_count(threads).unwrap();
            assert_full_width(global(), threads);
        }
        let workers = meet_and(global(), 2, || ());
        set_thread_count(1).unwrap();
        assert!(workers.intersection(&thread_ids()).eq([&thread_id()]));
    }

    fn a_resize_does_not_wait_for_a_running_loop() {
        set_thread_count(2).unwrap();
        let [started, resized] = [(); 2].map(|()| AtomicBool::new(false));
        let task = || {
            started.store(true, Relaxed);
            wait_until("the resize ends", || resized.load(Relaxed));
        };
        let old = scope(|scope| {
            let running = scope.spawn(|| meet_and(global(), 2, task));
            wait_until("the loop starts", || started.load(Relaxed));
            set_thread_count(5).unwrap();
            assert_full_width(global(), 5);
            resized.store(true, Relaxed);
            running.join().unwrap()
        });
        wait_until("the old threads end", || old.is_disjoint(&thread_ids()));
        shutdown();
    }

    fn loops_survive_constant_resizing() {
        under_load(|| {
            for threads in [8, 1] {
                set_thread_count(threads).unwrap();
                assert_each_once(global(), 100);
            }
        });
    }

    fn loops_survive_constant_shutdowns() {
        set_thread_count(3).unwrap();
        under_load(|| {
            assert_each_once(global(), 100);
            shutdown();
        });
    }

    fn a_task_can_neither_resize_nor_shut_down() {
        for threads in [1, 3] {
            set_thread_count(threads).unwrap();
            let workers = meet_and(global(), threads, || {
                assert_eq!(set_thread_count(2), Err(Error::InsideTask));
                shutdown();
                assert_eq!(thread_count(), threads);
            });
            assert_eq!(meet_and(global(), threads, || ()), workers);
        }
    }

    fn a_count_past_the_limit_changes_nothing() {
        set_thread_count(3).unwrap();
        for threads in [MAX_THREADS + 1, usize::MAX] {
            let error = set_thread_count(threads).unwrap_err();
            assert!(matches!(error, Error::TooManyThreads { requested, .. } if requested == threads));
            assert_eq!(error.to_string(), format!("{threads} threads is more than the limit of 4096"));
            assert_eq!(Pool::new(threads).unwrap_err(), error);
            assert_eq!(forkpool::set_child_thread_count(threads), Err(error));
        }
        assert_full_width(global(), 3);
        assert_eq!(Pool::new(MAX_THREADS).unwrap().thread_count(), MAX_THREADS);
    }

    fn the_last_loop_on_a_replaced_team_leaves_its_threads_to_the_next_shutdown() {
        static HOST_LOCK: Mutex<()> = Mutex::new(());
        static ENDED: AtomicBool = AtomicBool::new(false);
        struct LocksWhenDropped;
        impl Drop for LocksWhenDropped {
            fn drop(&mut self) {
                drop(HOST_LOCK.lock());
                std::thread::sleep(Duration::from_millis(20));
                ENDED.store(true, Relaxed);
            }
        }
        thread_local!(static LOCAL: LocksWhenDropped = const { LocksWhenDropped });

        set_thread_count(2).unwrap();
        let (caller, held) = (thread_id(), HOST_LOCK.lock());
        meet_and(global(), 2, || match thread_id() == caller {
            true => std::thread::spawn(|| set_thread_count(3)).join().unwrap().unwrap(),
            false => LOCAL.with(|_| ()),
        });
        drop(held);
        shutdown();
        assert!(ENDED.load(Relaxed));
    }
}
