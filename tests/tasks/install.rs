//! `Pool::install` redirects the free functions, in its closure and in the tasks of that.

use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::rc::Rc;

use forkpool::{available_threads, global, no_pool, parallelize_1d, set_thread_count, Pool};

use crate::shapes::{stolen_join, Meeting, Shape};
use crate::support::*;

fn named(name: &str, threads: usize) -> Pool {
    Pool::builder()
        .threads(threads)
        .thread_name(name)
        .build()
        .unwrap()
}

/// Asserts that this thread is `caller`, or a worker of the pool called `name`.
#[track_caller]
fn assert_on(name: &str, caller: usize) {
    let own = thread_name();
    assert!(thread_id() == caller || own.starts_with(name), "on {own}");
}

isolated! {
    fn the_closure_runs_on_the_calling_thread_and_starts_no_other() {
        let (pool, before, local) = (Pool::new(3).unwrap(), thread_ids(), Rc::new(thread_id()));
        assert_eq!(
            pool.install(|| (thread_id(), local.clone())),
            (*local, local.clone())
        );
        assert_eq!(thread_ids(), before);
    }

    fn loops_and_tasks_use_the_installed_pool_alone() {
        set_thread_count(2).unwrap();
        let (pool, caller, before) = (named("own", 8), thread_id(), thread_ids());
        pool.install(|| {
            Shape::each(|shape| shape.meet(8, || assert_on("own", caller)));
            let meeting = Meeting::of(8);
            parallelize_1d(8, |_| meeting.attend("a shortcut"));
            let meeting = Meeting::of(8);
            forkpool::parallelize_1d_tile_1d(8, 1, |_, _| meeting.attend("tiles"));
            let meeting = Meeting::of(8);
            forkpool::parallelize_chunks_mut(&mut [0; 8], 1, |_, _| meeting.attend("chunks"));
        });
        assert_eq!(
            thread_ids().len(),
            before.len() + 7,
            "the global pool has started"
        );
    }

    fn available_threads_follows_the_innermost_install() {
        set_thread_count(2).unwrap();
        let (five, three) = (Pool::new(5).unwrap(), Pool::new(3).unwrap());
        five.install(|| {
            assert_eq!(available_threads(), 5);
            assert_eq!(stolen_join(available_threads, available_threads), (5, 5));
            assert_eq!(three.install(available_threads), 3);
            assert_eq!(global().install(available_threads), 2);
            assert_eq!(available_threads(), 5);
            assert_eq!(std::thread::spawn(available_threads).join().unwrap(), 2);
        });
        assert_eq!(available_threads(), 2);
    }

    fn a_panic_ends_the_install() {
        set_thread_count(2).unwrap();
        let pool = Pool::new(5).unwrap();
        let run = || pool.install(|| resume_unwind(Box::new(())));
        assert!(catch_unwind(AssertUnwindSafe(run)).is_err());
        assert_eq!(available_threads(), 2);
    }

    fn the_guard_and_a_cap_hold_inside_an_install() {
        let pool = Pool::new(5).unwrap();
        assert_eq!(
            forkpool::with_max_threads(3, || pool.install(available_threads)),
            3
        );
        let _guard = no_pool();
        pool.install(|| Shape::each(Shape::assert_inline));
    }

    fn the_methods_of_a_pool_use_that_pool_whatever_is_installed() {
        let (own, other, caller) = (named("own", 4), named("other", 2), thread_id());
        let meeting = Meeting::of(4);
        let attend = || {
            assert_on("own", caller);
            meeting.attend("a method");
        };
        other.install(|| {
            own.join(
                || own.scope(|s| (0..2).for_each(|_| s.spawn(|_| attend()))),
                || own.over(0..2).for_each(|_| attend()),
            );
            assert_eq!(available_threads(), 2);
        });
    }

    fn a_task_may_install_another_pool() {
        set_thread_count(2).unwrap();
        let pool = named("own", 3);
        stolen_join(
            || (),
            || {
                let caller = thread_id();
                pool.install(|| Shape::each(|shape| shape.meet(3, || assert_on("own", caller))));
                assert_eq!(available_threads(), 2);
            },
        );
    }

    fn a_task_may_make_use_and_drop_a_pool() {
        set_thread_count(2).unwrap();
        for shape in Shape::ALL {
            shape.meet(2, || {
                Pool::new(2)
                    .unwrap()
                    .install(|| Shape::JoinTree.assert_each_once(50))
            });
        }
    }

    fn the_free_functions_inside_a_nested_loop_use_its_pool() {
        set_thread_count(2).unwrap();
        let (pool, caller) = (named("own", 4), thread_id());
        for items in [1, 2] {
            let inner = |_| _ = Shape::JoinTree.meet(4 / items, || assert_on("own", caller));
            pool.over(0..items).nested().for_each(inner);
        }
    }

    fn two_pools_may_call_each_other() {
        fn alternate([this, other]: [&Pool; 2], shape: Shape, depth: usize) {
            match depth {
                0 => shape.assert_each_once(20),
                _ => this.install(|| shape.run(3, &|_| alternate([other, this], shape, depth - 1))),
            }
        }
        let pools = [(); 2].map(|()| Pool::new(2).unwrap());
        Shape::each(|shape| alternate(pools.each_ref(), shape, 4));
    }
}
