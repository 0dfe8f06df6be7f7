//! A call's tasks run in the floating-point mode that its caller has at that call.
#![cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]

use std::sync::mpsc;

use forkpool::{global, indices, set_thread_count, Pool};

use crate::on_workers;
use crate::support::*;

isolated! {
    fn workers_follow_each_change_of_the_callers_rounding() {
        set_thread_count(4).unwrap();
        // The workers start in the first of these modes.
        for rounding in [Rounding::Up, Rounding::Nearest, Rounding::Down, Rounding::Nearest] {
            rounding.set();
            assert_eq!(on_workers(global(), Rounding::observe), [rounding; 3]);
            assert_eq!(Rounding::observe(), rounding);
            in_child(|| assert_eq!(on_workers(global(), Rounding::observe), [rounding; 3]));
        }
    }

    fn workers_flush_denormals_while_the_caller_does() {
        let flushes = || std::hint::black_box(std::hint::black_box(f32::MIN_POSITIVE) * 0.5).to_bits() == 0;
        let (outer, pool) = (Pool::new(1).unwrap(), Pool::new(3).unwrap());
        let expected = cfg!(not(target_arch = "x86"));
        assert_eq!(on_workers(&pool, flushes), [false; 2]);
        // A new thread inherits the mode, and its loops are not nested ones.
        let from_new_thread = |_| std::thread::scope(|scope| scope.spawn(|| on_workers(&pool, flushes)).join().unwrap());
        // SAFETY: nothing here depends on denormals for its soundness.
        let seen = unsafe { outer.over(indices(1)).flush_denormals() }.collect(from_new_thread);
        assert_eq!(seen, [[expected; 2]]);
        assert_eq!(on_workers(&pool, flushes), [false; 2]);
    }

    fn stolen_joins_scopes_and_nested_loops_have_their_callers_rounding() {
        let pool = Pool::new(3).unwrap();
        assert_full_width(&pool, 3);
        type Part<'a> = &'a (dyn Fn(usize) + Sync);
        // The first part waits for the second, so another thread must run that.
        let observe_elsewhere = |run_both: &dyn Fn(Part<'_>)| {
            let seen = std::sync::OnceLock::new();
            run_both(&|part| match part {
                0 => wait_until("the other part runs", || seen.get().is_some()),
                _ => seen.set(Rounding::observe()).unwrap(),
            });
            seen.into_inner().unwrap()
        };
        let check = |rounding: Rounding| {
            rounding.set();
            let seen = [
                observe_elsewhere(&|part| _ = pool.join(|| part(0), || part(1))),
                observe_elsewhere(&|part| pool.scope(|scope| (scope.spawn(|_| part(1)), part(0)).1)),
                observe_elsewhere(&|part| pool.over(indices(2)).nested().for_each(part)),
            ];
            assert_eq!(seen, [rounding; 3]);
        };
        [Rounding::Up, Rounding::Nearest].into_iter().for_each(check);
        // A task that changes the mode is the caller of what it starts.
        pool.join(|| check(Rounding::Down), || ());
    }

    fn a_scopes_tasks_have_the_mode_of_its_call_whatever_its_body_sets() {
        for threads in [1, 3] {
            Rounding::Down.set();
            Pool::new(threads).unwrap().scope(|scope| {
                Rounding::Up.set();
                (0..32).for_each(|_| scope.spawn(|_| assert_eq!(Rounding::observe(), Rounding::Down)));
            });
            assert_eq!(Rounding::observe(), Rounding::Up);
        }
    }

    fn callers_in_different_modes_share_one_pool() {
        let pool = Pool::new(4).unwrap();
        let call_in = |rounding: Rounding| {
            rounding.set();
            for _ in 0..100 {
                pool.parallelize_1d(8, |_| {
                    std::thread::sleep(std::time::Duration::from_micros(20));
                    assert_eq!(Rounding::observe(), rounding);
                });
            }
        };
        std::thread::scope(|scope| {
            for rounding in [Rounding::Up, Rounding::Down, Rounding::Nearest] {
                scope.spawn(move || call_in(rounding));
            }
        });
    }

    fn a_mode_that_a_task_leaves_on_a_worker_does_not_reach_the_next_call() {
        let pool = Pool::new(3).unwrap();
        on_workers(&pool, || Rounding::Up.set());
        assert_eq!(on_workers(&pool, Rounding::observe), [Rounding::Nearest; 2]);
    }

    fn a_thread_that_the_host_lends_gets_its_own_mode_back() {
        let (sender, modes_afterwards) = mpsc::channel();
        let lend = move |work: Box<dyn FnOnce() + Send>| {
            let sender = sender.clone();
            std::thread::spawn(move || {
                Rounding::Down.set();
                work();
                let _ = sender.send(Rounding::observe());
            });
        };
        let pool = Pool::builder().threads(2).executor(lend).build().unwrap();
        Rounding::Up.set();
        assert_eq!(on_workers(&pool, Rounding::observe), [Rounding::Up]);
        assert_eq!(modes_afterwards.recv(), Ok(Rounding::Down));
    }
}
