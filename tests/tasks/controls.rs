//! The guard, caps, resizing and shutdown hold for tasks as for loops.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use forkpool::{
    available_threads, join, no_pool, set_thread_count, shutdown, thread_count, with_max_threads,
    Error,
};

use crate::shapes::{assert_tasks_have_width, pause, stolen_join, Event, Meeting, Shape};
use crate::support::*;

/// The most threads that were in leaves of `shape` at one moment.
fn most_at_once(shape: Shape) -> usize {
    let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
    shape.run(64, &|_| {
        most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        pause();
        running.fetch_sub(1, SeqCst);
    });
    most.into_inner()
}

isolated! {
    fn under_the_guard_tasks_run_inline_and_start_no_thread() {
        set_thread_count(4).unwrap();
        let (before, _guard) = (thread_ids(), no_pool());
        Shape::each(Shape::assert_inline);
        let next = AtomicUsize::new(0);
        Shape::JoinTree.run(20, &|i| assert_eq!(i, next.fetch_add(1, SeqCst)));
        assert_eq!(thread_ids(), before);
    }

    fn a_count_of_one_starts_no_thread() {
        set_thread_count(1).unwrap();
        let before = thread_ids();
        Shape::each(Shape::assert_inline);
        assert_eq!(thread_ids(), before);
    }

    fn a_guard_inside_a_task_holds_for_that_task_alone() {
        set_thread_count(4).unwrap();
        let guarded = || {
            let _guard = no_pool();
            Shape::each(Shape::assert_inline);
        };
        stolen_join(guarded, || assert_tasks_have_width(3));
        stolen_join(|| assert_tasks_have_width(3), guarded);
        assert_tasks_have_width(4);
    }

    fn a_cap_bounds_all_the_tasks_beneath_it_together() {
        set_thread_count(8).unwrap();
        for (shape, cap) in Shape::ALL.into_iter().flat_map(|s| [(s, 2), (s, 3)]) {
            with_max_threads(cap, || {
                let most = most_at_once(shape);
                assert!(
                    most <= cap,
                    "{shape:?}: {most} threads under a cap of {cap}"
                );
                shape.meet(cap, || assert!(available_threads() <= cap));
            });
        }
        with_max_threads(1, || Shape::each(Shape::assert_inline));
        assert_tasks_have_width(8);
    }

    fn a_cap_holds_for_tasks_that_alternate_between_pools() {
        type Threads = std::sync::Mutex<std::collections::HashSet<std::thread::ThreadId>>;
        fn split(pools: &[forkpool::Pool; 2], form: usize, depth: usize, seen: &Threads) {
            let (pool, half) = (&pools[depth % 2], || split(pools, form, depth - 1, seen));
            match (depth, form) {
                (0, _) => {
                    seen.lock().unwrap().insert(std::thread::current().id());
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
                (1, 3) => pool.parallelize_1d(4, |_| half()),
                (_, 0 | 3) => _ = pool.join(half, half),
                (_, 1) => pool.scope(|scope| (0..2).for_each(|_| scope.spawn(|_| half()))),
                _ => pool.over(0..2).nested().for_each(|_| half()),
            }
        }
        for sizes in [[8, 8], [2, 8], [8, 2]] {
            let pools = sizes.map(|size| forkpool::Pool::new(size).unwrap());
            for form in 0..4 {
                let seen = Threads::default();
                forkpool::with_max_threads(2, || split(&pools, form, 4, &seen));
                assert!(seen.into_inner().unwrap().len() <= 2, "{sizes:?} {form}");
            }
        }
    }

    fn a_cap_inside_a_task_can_only_lower_the_outer_one() {
        set_thread_count(8).unwrap();
        for shape in Shape::ALL {
            let capped = |cap| move || with_max_threads(cap, || most_at_once(shape));
            assert!(stolen_join(|| (), capped(2)).1 <= 2, "{shape:?}");
            assert!(
                with_max_threads(3, || stolen_join(|| (), capped(8)).1) <= 3,
                "{shape:?}"
            );
        }
    }

    fn capped_calls_do_not_wait_for_the_same_workers_while_others_are_idle() {
        set_thread_count(8).unwrap();
        let capped = |meeting: &Meeting, what| {
            with_max_threads(2, || join(|| meeting.attend(what), || meeting.attend(what)));
        };
        let meeting = Meeting::of(6);
        std::thread::scope(|callers| {
            (0..3).for_each(|_| drop(callers.spawn(|| capped(&meeting, "capped callers"))));
        });
        let meeting = Meeting::of(6);
        Shape::JoinTree.meet(3, || capped(&meeting, "capped tasks"));
    }

    fn tasks_follow_a_resize() {
        for threads in [2, 6, 1, 3] {
            set_thread_count(threads).unwrap();
            assert_tasks_have_width(threads);
            assert!(Shape::ALL
                .into_iter()
                .all(|shape| most_at_once(shape) <= threads));
        }
    }

    fn tasks_run_once_while_another_thread_resizes_and_shuts_down() {
        set_thread_count(3).unwrap();
        let done = Event::default();
        std::thread::scope(|s| {
            for _ in 0..2 {
                s.spawn(|| {
                    while !done.is_set() {
                        Shape::each(|shape| shape.assert_each_once(100));
                        pause();
                    }
                });
            }
            for threads in [8, 1, 0, 2, 5, 0].repeat(15) {
                match threads {
                    0 => shutdown(),
                    _ => set_thread_count(threads).unwrap(),
                }
                pause();
            }
            done.set();
        });
        assert_tasks_have_width(5);
    }

    fn a_task_cannot_resize_its_pool_and_its_shutdown_does_not_hang() {
        set_thread_count(3).unwrap();
        for shape in Shape::ALL {
            shape.meet(3, || {
                assert!(
                    matches!(set_thread_count(5), Err(Error::InsideTask)),
                    "{shape:?}"
                );
                shutdown();
                assert_eq!(thread_count(), 3);
            });
        }
    }

    fn shutdown_waits_for_running_tasks_and_leaves_no_thread() {
        set_thread_count(3).unwrap();
        let (before, started, ended) = (thread_ids(), Event::default(), Event::default());
        std::thread::scope(|s| {
            let slow = || {
                started.set();
                (0..100).for_each(|_| pause());
                join(pause, pause);
                ended.set();
            };
            s.spawn(move || stolen_join(|| (), slow));
            started.wait("the task starts");
            shutdown();
            assert!(ended.is_set());
        });
        wait_until("no thread is left", || thread_ids() == before);
        assert_tasks_have_width(3);
        shutdown();
        wait_until("no thread is left", || thread_ids() == before);
    }
}
