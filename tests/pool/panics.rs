//! A task's panic reaches the caller, and leaves the pool usable.

use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use forkpool::Pool;

use crate::support::*;

fn payload_of<T: 'static>(call: impl FnOnce()) -> T {
    *catch_unwind(AssertUnwindSafe(call))
        .unwrap_err()
        .downcast()
        .unwrap()
}

isolated! {
    fn the_payload_arrives_from_any_index() {
        for threads in [1, 2, 4] {
            let pool = Pool::new(threads).unwrap();
            for failing in [0, 1, 49, 50, 99] {
                let task = |index: usize| {
                    if index == failing {
                        resume_unwind(Box::new(index));
                    }
                };
                assert_eq!(payload_of::<usize>(|| pool.parallelize_1d(100, task)), failing);
                assert_full_width(&pool, threads);
            }
        }
    }

    fn the_caller_waits_for_tasks_that_are_running() {
        let pool = Pool::new(2).unwrap();
        let (started, ended) = (AtomicBool::new(false), AtomicBool::new(false));
        payload_of::<()>(|| {
            pool.parallelize_1d(2, |index| {
                if index == 0 {
                    wait_until("the worker starts", || started.load(Relaxed));
                    resume_unwind(Box::new(()));
                }
                started.store(true, Relaxed);
                std::thread::sleep(Duration::from_millis(50));
                ended.store(true, Relaxed);
            });
        });
        assert!(ended.into_inner());
    }

    fn a_workers_panic_stops_new_claims() {
        let pool = Pool::new(3).unwrap();
        let (caller, once) = (thread_id(), AtomicBool::new(true));
        // It would take minutes to run them all.
        payload_of::<()>(|| {
            pool.parallelize_1d(10_000_000, |_| {
                if thread_id() != caller && once.swap(false, Relaxed) {
                    resume_unwind(Box::new(()));
                }
                std::thread::sleep(Duration::from_micros(100));
            });
        });
    }

    fn of_several_panics_one_arrives_and_the_rest_are_dropped() {
        static DROPS: AtomicUsize = AtomicUsize::new(0);
        struct PanicsWhenDropped;
        impl Drop for PanicsWhenDropped {
            fn drop(&mut self) {
                DROPS.fetch_add(1, Relaxed);
                resume_unwind(Box::new(()));
            }
        }

        let (pool, arrived) = (Pool::new(4).unwrap(), AtomicUsize::new(0));
        std::mem::forget(payload_of::<PanicsWhenDropped>(|| {
            pool.parallelize_1d(4, |_| {
                arrived.fetch_add(1, Relaxed);
                wait_until("all four start", || arrived.load(Relaxed) == 4);
                resume_unwind(Box::new(PanicsWhenDropped));
            });
        }));
        assert_eq!(DROPS.load(Relaxed), 3);
        assert_full_width(&pool, 4);
    }
}
