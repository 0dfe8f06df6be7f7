//! A child rebuilds each pool that it inherits.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};

use forkpool::{global, set_child_thread_count, set_thread_count, thread_count, Pool};

use crate::support::*;

fn descend(generations: usize, check: &impl Fn()) {
    check();
    if generations > 0 {
        in_child(|| descend(generations - 1, check));
        check();
    }
}

isolated! {
    fn every_generation_runs_on_all_its_threads() {
        set_thread_count(4).unwrap();
        let owned = Pool::new(3).unwrap();
        descend(3, &|| {
            assert_full_width(global(), 4);
            assert_full_width(&owned, 3);
        });
    }

    fn a_generation_may_skip_the_pool() {
        set_thread_count(3).unwrap();
        assert_full_width(global(), 3);
        in_child(|| in_child(|| assert_full_width(global(), 3)));
    }

    fn a_child_starts_no_thread_until_it_runs_a_loop() {
        set_thread_count(4).unwrap();
        assert_full_width(global(), 4);
        in_child(|| {
            assert_eq!((thread_count(), forkpool::available_threads()), (4, 4));
            assert_eq!(thread_ids().len(), 1);
            forkpool::shutdown();
            assert_eq!(thread_ids().len(), 1);
        });
    }

    fn a_child_can_resize_drop_everything_and_exit_normally() {
        set_thread_count(4).unwrap();
        let [used, unused] = [(); 2].map(|()| Pool::new(4).unwrap());
        [global(), &used, &unused].into_iter().for_each(|pool| assert_full_width(pool, 4));
        let mut pools = Some((used, unused));
        in_child(|| {
            let (used, unused) = pools.take().unwrap();
            set_thread_count(1).unwrap();
            assert_inline(global());
            assert_full_width(&used, 4);
            drop((used, unused));
            assert_eq!(thread_ids().len(), 1);
            // SAFETY: no other thread is left to race with the exit handlers.
            unsafe { libc::exit(0) };
        });
        assert_full_width(global(), 4);
    }

    fn a_child_keeps_the_settings() {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let builder = Pool::builder().threads(3).thread_name("kept");
        let pool = builder.on_thread_start(|_| _ = STARTED.fetch_add(1, Relaxed)).build().unwrap();
        assert_full_width(&pool, 3);
        in_child(|| {
            let caller = thread_id();
            meet_and(&pool, 3, || assert!(thread_id() == caller || thread_name().starts_with("kept-")));
            assert_eq!(STARTED.load(Relaxed), 4);
        });
    }

    fn children_can_be_given_fewer_threads() {
        set_thread_count(6).unwrap();
        set_child_thread_count(2).unwrap();
        assert_full_width(global(), 6);
        in_child(|| descend(1, &|| assert_full_width(global(), 2)));
        in_child(|| {
            // A new cap is for this child's children, not for itself.
            set_child_thread_count(1).unwrap();
            assert_full_width(global(), 2);
            set_thread_count(5).unwrap();
            assert_full_width(global(), 5);
            in_child(|| assert_inline(global()));
        });
        for (cap, expected) in [(9, 6), (0, 6)] {
            set_child_thread_count(cap).unwrap();
            in_child(|| assert_eq!(thread_count(), expected));
        }
        let owned = Pool::builder().threads(4).child_threads(3).build().unwrap();
        in_child(|| assert_full_width(&owned, 3));
    }

    fn a_capped_child_passes_its_own_count_on() {
        set_thread_count(6).unwrap();
        set_child_thread_count(2).unwrap();
        in_child(|| {
            set_child_thread_count(0).unwrap();
            in_child(|| assert_full_width(global(), 2));
        });
    }

    fn a_guard_holds_across_a_fork() {
        set_thread_count(2).unwrap();
        let guard = forkpool::no_pool();
        in_child(|| {
            assert_inline(global());
            drop(guard);
            assert_full_width(global(), 2);
        });
    }

    fn threads_that_race_to_rebuild_get_one_pool() {
        set_thread_count(3).unwrap();
        assert_full_width(global(), 3);
        for _ in 0..100 {
            in_child(|| {
                let start = Barrier::new(4);
                std::thread::scope(|scope| {
                    for _ in 0..4 {
                        scope.spawn(|| (start.wait(), assert_each_once(global(), 200)));
                    }
                });
                assert_full_width(global(), 3);
                wait_until("only one pool is left", || thread_ids().len() == 3);
            });
        }
    }

    fn a_child_neither_calls_nor_drops_an_inherited_executor() {
        struct OnlyIn(u32);
        impl OnlyIn {
            fn check(&self) {
                assert_eq!(std::process::id(), self.0);
            }
        }
        impl Drop for OnlyIn {
            fn drop(&mut self) {
                self.check();
            }
        }
        // A team that the child leaks would keep the executor alive, so one pool has none.
        for items in [0, 100] {
            let process = OnlyIn(std::process::id());
            let spawn = move |errand: Box<dyn FnOnce() + Send>| (process.check(), errand()).1;
            let pool = Pool::builder().threads(3).executor(spawn).build().unwrap();
            assert_each_once(&pool, items);
            in_child(|| {
                assert_full_width(&pool, 3);
                drop(pool);
            });
        }
    }

    fn an_inherited_errand_does_nothing_in_the_child() {
        static ERRANDS: Mutex<Vec<Box<dyn FnOnce() + Send>>> = Mutex::new(Vec::new());
        let queue = |errand| ERRANDS.lock().unwrap().push(errand);
        let pool = Pool::builder().threads(3).executor(queue).build().unwrap();
        let started = AtomicUsize::new(0);
        // The fork comes from another thread, while the job is open and has unclaimed items.
        let fork = || {
            fork(|| {
                let [run, dropped] = [(); 2].map(|()| ERRANDS.lock().unwrap().pop().unwrap());
                run();
                drop(dropped);
                assert_eq!(started.load(Relaxed), 1);
            })
        };
        pool.parallelize_1d(3, |_| {
            if started.fetch_add(1, Relaxed) == 0 {
                let ending = std::thread::scope(|scope| scope.spawn(|| fork().wait()).join());
                assert_eq!(ending.unwrap(), Ending::Exited(0));
            }
        });
    }

    /// The figure that the manual gives.
    fn a_fork_leaks_a_bounded_number_of_bytes() {
        for threads in [2, 16, 128] {
            let pool = Pool::builder().threads(threads).stack_size(0).build().unwrap();
            assert_full_width(&pool, threads);
            in_child(|| {
                let before = Counting::live_bytes();
                assert_full_width(&pool, threads);
                // Calls that overlap take more room.
                let overlap = || pool.parallelize_1d(2, |_| ());
                pool.parallelize_1d(2, |_| std::thread::scope(|scope| scope.spawn(overlap).join().unwrap()));
                // What this child has built is what its own child would leak.
                let bytes = Counting::live_bytes() - before;
                assert!(bytes <= 9_000 + 1_300 * threads, "{bytes} for {threads} threads");
            });
        }
    }
}
