//! A waiting thread runs only descendants of what it waits for.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use forkpool::{join, no_pool, scope, set_thread_count, Scratch};

use crate::shapes::{pause, stolen_join, Event, Shape};
use crate::support::*;

/// Runs a random tree of tasks. Each asserts that the task beneath it on its thread's stack is one
/// of its ancestors. `path` has the number of each ancestor among its siblings.
fn checked_tree(path: &[usize], seed: u64) {
    thread_local!(static RUNNING: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) });
    let beneath = RUNNING.replace(path.to_vec());
    assert!(
        path.starts_with(&beneath),
        "{path:?} ran on top of {beneath:?}"
    );

    let mut random = Random::new(seed);
    if path.len() < 5 {
        let (shape, seed) = (Shape::ALL[random.below(Shape::ALL.len())], random.next());
        let child = |i| checked_tree(&[path, &[i]].concat(), seed.wrapping_add(2 * i as u64));
        shape.run(2 + random.below(3), &child);
    } else if random.below(8) == 0 {
        pause();
    }
    RUNNING.set(beneath);
}

isolated! {
    fn a_task_runs_only_on_top_of_its_ancestors() {
        for threads in [2, 3, 8] {
            set_thread_count(threads).unwrap();
            std::thread::scope(|callers| {
                for caller in 0..3 {
                    let tree = move |round: u64| checked_tree(&[caller], 3 * round + caller as u64);
                    callers.spawn(move || (0..12).for_each(tree));
                }
            });
        }
    }

    fn a_stack_is_no_deeper_than_the_recursion() {
        thread_local!(static FRAMES: Cell<usize> = const { Cell::new(0) });
        fn descend(depth: usize, most: &AtomicUsize) {
            FRAMES.set(FRAMES.get() + 1);
            most.fetch_max(FRAMES.get(), SeqCst);
            match depth {
                1 => pause(),
                _ => _ = join(|| descend(depth - 1, most), || descend(depth - 1, most)),
            }
            FRAMES.set(FRAMES.get() - 1);
        }
        set_thread_count(8).unwrap();
        let most = AtomicUsize::new(0);
        Shape::FlatScope.run(64, &|_| descend(6, &most));
        assert_eq!(most.into_inner(), 6);
    }

    fn a_mutex_may_be_held_around_inner_work() {
        set_thread_count(4).unwrap();
        for (outer, inner) in Shape::ALL
            .into_iter()
            .flat_map(|a| Shape::ALL.map(|b| (a, b)))
        {
            let total = Mutex::new(0);
            outer.run(10, &|_| {
                let mut total = total.lock().unwrap();
                inner.run(4, &|_| pause());
                *total += 1;
            });
            assert_eq!(total.into_inner().unwrap(), 10);
        }
    }

    fn a_once_lock_may_be_initialised_by_inner_work() {
        set_thread_count(4).unwrap();
        for (outer, inner) in Shape::ALL
            .into_iter()
            .flat_map(|a| Shape::ALL.map(|b| (a, b)))
        {
            let cell = OnceLock::new();
            let build = || {
                let leaves = AtomicUsize::new(0);
                inner.run(8, &|_| {
                    pause();
                    leaves.fetch_add(1, SeqCst);
                });
                leaves.into_inner()
            };
            outer.run(16, &|_| assert_eq!(*cell.get_or_init(build), 8));
        }
    }

    /// The owner has nothing to do but wait, while tasks that would deadlock on it are ready.
    fn a_thread_that_waits_for_a_half_leaves_its_older_tasks_alone() {
        set_thread_count(2).unwrap();
        let (lock, spawned) = (&Mutex::new(0), &Event::default());
        scope(|s| {
            let _held = lock.lock().unwrap();
            let spawn = || {
                (0..4).for_each(|_| s.spawn(|_| *lock.lock().unwrap() += 1));
                spawned.set();
            };
            stolen_join(spawn, || {
                spawned.wait("the tasks are spawned");
                (0..50).for_each(|_| pause());
            });
        });
        assert_eq!(*lock.lock().unwrap(), 4);
    }

    fn a_thread_that_waits_for_a_scope_leaves_an_outer_scope_alone() {
        set_thread_count(1).unwrap();
        let lock = &Mutex::new(0);
        scope(|outer| {
            let _held = lock.lock().unwrap();
            scope(|inner| {
                inner.spawn(|_| ());
                outer.spawn(|_| *lock.lock().unwrap() += 1);
                inner.spawn(|_| ());
            });
        });
        assert_eq!(*lock.lock().unwrap(), 1);
    }

    fn a_spawn_never_runs_its_task_on_the_spot() {
        for (threads, guarded) in [(1, false), (2, false), (2, true)] {
            set_thread_count(threads).unwrap();
            let (lock, _guard) = (Mutex::new(0), guarded.then(no_pool));
            scope(|s| {
                let _held = lock.lock().unwrap();
                (0..5000).for_each(|_| s.spawn(|_| *lock.lock().unwrap() += 1));
            });
            assert_eq!(lock.into_inner().unwrap(), 5000);
        }
    }

    fn a_scratch_buffer_is_kept_across_inner_work() {
        set_thread_count(4).unwrap();
        for shape in Shape::ALL {
            let mut scratch = Scratch::new(|| 0);
            shape.run(24, &|i| {
                let mut outer = scratch.checkout();
                *outer = i;
                shape.run(4, &|_| {
                    let mut inner = scratch.checkout();
                    *inner = usize::MAX;
                    pause();
                });
                assert_eq!(*outer, i);
            });
            // A thread holds one buffer for each level at most.
            assert!(scratch.drain().count() <= 2 * 4, "{shape:?}");
        }
    }
}
