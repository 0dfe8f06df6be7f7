//! A fork may land in the middle of anything.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::scope;

use forkpool::{global, set_thread_count, thread_count};

use crate::support::*;

/// Runs `foreground` while each of `activities` repeats on a thread of its own.
fn during(activities: &[&(dyn Fn() + Sync)], foreground: impl FnOnce()) {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    let done = AtomicBool::new(false);
    scope(|scope| {
        let _stop = SetOnDrop(&done);
        for activity in activities {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    activity();
                    std::thread::yield_now();
                }
            });
        }
        foreground();
    });
}

fn fork_and_check(times: usize) {
    (0..times).for_each(|_| in_child(|| assert_full_width(global(), thread_count())));
}

fn run_a_loop() {
    assert_each_once(global(), 500);
}

isolated! {
    fn two_threads_fork_a_thousand_times_while_the_pool_is_busy() {
        set_thread_count(2).unwrap();
        during(&[&run_a_loop], || {
            scope(|scope| [(); 2].map(|()| scope.spawn(|| fork_and_check(1000))).map(drop));
        });
    }

    fn a_fork_may_land_in_a_resize_or_a_shutdown() {
        let resize = || {
            for threads in [4, 2] {
                set_thread_count(threads).unwrap();
                run_a_loop();
            }
        };
        during(&[&resize, &forkpool::shutdown, &run_a_loop], || fork_and_check(200));
    }

    fn a_fork_may_land_in_the_first_use() {
        std::env::set_var("FORKPOOL_NUM_THREADS", "2");
        let mut random = Random::new(4);
        for _ in 0..150 {
            // This process never uses the pool, so each of its children starts afresh.
            let delay = random.below(2000);
            in_child(|| {
                let go = AtomicBool::new(false);
                scope(|scope| {
                    scope.spawn(|| {
                        go.store(true, Relaxed);
                        (0..delay).for_each(|_| std::hint::spin_loop());
                        run_a_loop();
                    });
                    while !go.load(Relaxed) {
                        std::thread::yield_now();
                    }
                    in_child(|| assert_full_width(global(), 2));
                });
            });
        }
    }

    fn the_first_use_may_come_while_a_fork_is_being_prepared() {
        static PREPARING: AtomicBool = AtomicBool::new(false);
        static USED: AtomicBool = AtomicBool::new(false);
        extern "C" fn prepare() {
            PREPARING.store(true, Relaxed);
            let pause = || std::thread::sleep(std::time::Duration::from_millis(1));
            (0..2000).take_while(|_| !USED.load(Relaxed)).for_each(|_| pause());
        }
        std::env::set_var("FORKPOOL_NUM_THREADS", "3");
        // SAFETY: the handler is a safe function.
        unsafe { libc::pthread_atfork(Some(prepare), None, None) };
        scope(|scope| {
            scope.spawn(|| {
                wait_until("the fork begins", || PREPARING.load(Relaxed));
                assert_full_width(global(), 3);
                USED.store(true, Relaxed);
            });
            in_child(|| assert_full_width(global(), 3));
        });
    }

    fn a_child_needs_none_of_the_locks_that_a_hostile_parent_holds() {
        static CONTENDED: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let nap = || std::thread::sleep(std::time::Duration::from_micros(200));
        let park = || (CONTENDED.lock(), nap()).1;
        let stdio = || (std::io::stderr().lock(), std::io::stdout().lock(), nap()).2;
        // The variable exists already, so the C library's table never moves under a reader.
        std::env::set_var("FORKPOOL_TEST_CHURN", "0");
        let environment = || std::env::set_var("FORKPOOL_TEST_CHURN", "1");
        let threads = || std::thread::spawn(|| vec![0_u8; 100_000]).join().map(drop).unwrap();
        during(&[&park, &park, &stdio, &environment, &threads, &run_a_loop], || {
            for _ in 0..150 {
                in_child(|| {
                    assert_full_width(global(), thread_count());
                    set_thread_count(0).unwrap();
                    let pool = forkpool::Pool::builder().threads(3).physical_cores_only(true);
                    assert_full_width(&pool.pin_threads(true).build().unwrap(), 3);
                });
            }
        });
    }

    fn a_fork_followed_by_exec_starts_no_thread_and_prints_nothing() {
        let exec = || {
            assert_eq!(thread_ids().len(), 1);
            let arguments = [c"true".as_ptr(), std::ptr::null()];
            // SAFETY: the arguments are C strings, in a list that ends with null.
            unsafe { libc::execvp(arguments[0], arguments.as_ptr()) };
            panic!("cannot exec");
        };
        // The output is captured a generation early, since the hook runs before a child's own code.
        let (ending, printed) = fork_capturing(|| {
            set_thread_count(4).unwrap();
            during(&[&run_a_loop], || (0..30).for_each(|_| in_child(exec)));
        });
        assert_eq!((ending, &*printed), (Ending::Exited(0), ""));
    }
}
