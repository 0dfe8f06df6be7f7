//! Each task runs once, may borrow from its caller, and returns its result there.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::Mutex;

use forkpool::{join, scope, set_thread_count, Pool};

use crate::shapes::{stolen_join, Shape};
use crate::support::*;

isolated! {
    fn each_task_runs_once_on_any_number_of_threads() {
        for threads in [1, 2, 3, 8] {
            set_thread_count(threads).unwrap();
            for count in [0, 1, 2, 3, 17, 3000] {
                Shape::each(|shape| shape.assert_each_once(count));
            }
        }
    }

    fn each_half_of_a_lopsided_recursion_runs_once() {
        fn count(depth: usize, random: u64) -> usize {
            if depth == 0 {
                (0..random % 2000).for_each(|step| _ = std::hint::black_box(step));
                return 0;
            }
            let runs = AtomicUsize::new(0);
            let (below, _) = join(|| count(depth - 1, random), || runs.fetch_add(1, SeqCst));
            below + runs.into_inner()
        }
        set_thread_count(3).unwrap();
        for round in 0..20_000_u64 {
            assert_eq!(count(24, round * 7919), 24);
        }
    }

    fn each_task_runs_once_when_many_threads_call() {
        set_thread_count(3).unwrap();
        std::thread::scope(|callers| {
            for seed in 0..12 {
                callers.spawn(move || {
                    let mut random = Random::new(seed);
                    for shape in Shape::ALL.repeat(10) {
                        shape.assert_each_once(random.below(300));
                    }
                });
            }
        });
    }

    fn join_returns_both_results_and_lends_to_both_halves() {
        set_thread_count(2).unwrap();
        let mut data = [1, 2, 3, 4];
        let (left, right) = data.split_at_mut(2);
        let results = stolen_join(
            || {
                left.reverse();
                String::from("left")
            },
            || {
                right.reverse();
                vec![thread_id()]
            },
        );
        assert_eq!((data, &*results.0), ([2, 1, 4, 3], "left"));
        assert_ne!(results.1, [thread_id()]);
        assert_eq!(join(|| 1, || "two"), (1, "two"));
    }

    fn a_scope_returns_its_result_once_the_tasks_of_its_tasks_have_ended() {
        let (pool, mut data) = (Pool::new(3).unwrap(), [0; 16]);
        let result = pool.scope(|s| {
            for (i, pair) in data.chunks_mut(2).enumerate() {
                s.spawn(move |s| {
                    for cell in pair {
                        s.spawn(move |_| {
                            crate::shapes::pause();
                            *cell = i;
                        });
                    }
                });
            }
            "spawned"
        });
        assert_eq!((result, data), ("spawned", std::array::from_fn(|i| i / 2)));
    }

    fn a_thread_outside_the_pool_may_spawn_into_a_scope() {
        for threads in [1, 3] {
            set_thread_count(threads).unwrap();
            let seen = &Mutex::new(Vec::new());
            scope(|s| {
                let spawn = || (0..50).for_each(|i| s.spawn(move |_| seen.lock().unwrap().push(i)));
                std::thread::scope(|outside| drop(outside.spawn(spawn)));
            });
            let mut seen = seen.lock().unwrap();
            seen.sort();
            assert!(seen.iter().copied().eq(0..50));
        }
    }

    fn tasks_run_in_a_thread_local_destructor() {
        struct RunsTasks;
        impl Drop for RunsTasks {
            fn drop(&mut self) {
                Shape::each(|shape| shape.meet(2, || ()));
            }
        }
        thread_local!(static LOCAL: RunsTasks = const { RunsTasks });
        set_thread_count(2).unwrap();
        let thread = std::thread::spawn(|| LOCAL.with(|_| Shape::JoinTree.assert_each_once(100)));
        thread.join().unwrap();
    }
}
