//! What a pool's threads take from the builder, the environment and the building thread.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rayon::prelude::*;

use crate::support::{in_child, isolated, wait_until};
use crate::{all_threads_meet, builder, global, pool};

#[allow(unsafe_code)]
fn change_mask(how: libc::c_int, signal: libc::c_int) -> bool {
    // SAFETY: zeros are an empty set, and both sets are valid for the calls.
    unsafe {
        let (mut set, mut old) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(how, &set, &mut old);
        libc::sigismember(&old, signal) == 1
    }
}

fn is_blocked(signal: libc::c_int) -> bool {
    let blocked = change_mask(libc::SIG_BLOCK, signal);
    if !blocked {
        change_mask(libc::SIG_UNBLOCK, signal);
    }
    blocked
}

#[allow(unsafe_code)]
fn allowed_cpus() -> Vec<usize> {
    // SAFETY: zeros are an empty set, the size is the set's, and the indices are inside it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        Vec::from_iter((0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)))
    }
}

#[allow(unsafe_code)]
fn pin_to(cpu: usize) {
    // SAFETY: zeros are an empty set, the size is the set's, and `CPU_SET` checks its index.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
    }
}

/// The C library's rounding mode, of which 0 is the default.
#[allow(unsafe_code)]
mod rounding {
    extern "C" {
        fn fegetround() -> libc::c_int;
        fn fesetround(mode: libc::c_int) -> libc::c_int;
    }

    /// Whether arithmetic rounds towards zero here. The mode itself also has a part that Rust never uses.
    pub fn is_changed() -> bool {
        std::hint::black_box(1.0_f32) - std::hint::black_box(1e-10) < 1.0
    }

    pub fn change() {
        let towards_zero = if cfg!(target_arch = "aarch64") {
            0xc0_0000
        } else {
            0xc00
        };
        // SAFETY: neither takes a pointer.
        unsafe { assert_eq!((fesetround(towards_zero), fegetround()), (0, towards_zero)) };
    }
}

/// Uses about `bytes` of stack.
fn descend(bytes: usize) {
    let frame = [0_u8; 1 << 16];
    if bytes > std::hint::black_box(&frame).len() {
        descend(bytes - frame.len());
    }
    std::hint::black_box(&frame);
}

isolated! {
    fn the_environment_sets_the_spin_time() {
        std::env::set_var("FORKPOOL_SPIN_MICROS", "600000000");
        crate::support::assert_keeps_spinning(|| pool(2));
    }

    fn the_global_pool_has_the_processs_cpus_and_another_its_builders() {
        let all = allowed_cpus();
        let cpus = |_: rayon::BroadcastContext<'_>| allowed_cpus();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                pin_to(all[0]);
                assert_eq!(rayon::current_num_threads(), forkpool::thread_count());
                assert!(rayon::broadcast(cpus).iter().all(|cpus| *cpus == all));
                assert_eq!(pool(2).broadcast(cpus), [[all[0]]; 2]);
            });
        });
    }

    fn tasks_have_their_callers_rounding_unless_a_start_handler_set_it() {
        let (plain, prepared) = (pool(2), builder(2).start_handler(|_| rounding::change()));
        let prepared = prepared.build().unwrap();
        let modes = || {
            let barrier = std::sync::Barrier::new(2);
            let mode = || (barrier.wait(), rounding::is_changed()).1;
            rayon::join(mode, mode)
        };
        assert_eq!(prepared.install(modes), (true, true));
        assert_eq!(plain.install(modes), (false, false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                rounding::change();
                assert_eq!(plain.install(modes), (true, true));
                assert_eq!(plain.broadcast(|_| rounding::is_changed()), [true; 2]);
            });
        });
        assert_eq!(plain.broadcast(|_| rounding::is_changed()), [false; 2]);
    }

    fn a_job_does_not_take_the_rounding_of_the_task_that_waits_beneath_it() {
        use std::sync::Barrier;
        global(2);
        let (first, second) = (pool(1), pool(1));
        let (waits, done) = (Barrier::new(2), Barrier::new(2));
        let hold = || _ = (waits.wait(), done.wait());
        let beside = |task: &(dyn Fn() + Sync), check: &dyn Fn()| {
            std::thread::scope(|scope| {
                scope.spawn(|| (rounding::change(), task()));
                waits.wait();
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
                done.wait();
                outcome.unwrap();
            });
        };
        beside(&|| first.install(|| second.install(hold)), &|| {
            assert!(!first.install(rounding::is_changed));
            assert_eq!(first.broadcast(|_| rounding::is_changed()), [false]);
        });
        // An outside caller has index 0, and a worker is in the half that it stole.
        let halves = Barrier::new(2);
        let task = || {
            let stolen = || (halves.wait(), second.install(hold));
            rayon::join(|| halves.wait(), stolen);
        };
        beside(&task, &|| assert_eq!(rayon::broadcast(|_| rounding::is_changed()), [false; 2]));
    }

    fn a_spare_does_not_take_the_rounding_of_the_waiter_that_starts_it() {
        let (pool, stolen) = (pool(2), std::sync::Barrier::new(2));
        let (started, done) = (std::sync::Barrier::new(2), std::sync::Barrier::new(2));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                rounding::change();
                pool.join(|| stolen.wait(), || (stolen.wait(), started.wait(), done.wait()));
            });
            started.wait();
            let is_changed = pool.install(rounding::is_changed);
            done.wait();
            assert!(!is_changed);
        });
    }

    fn a_late_start_handler_has_every_thread_for_its_calls() {
        static DONE: AtomicUsize = AtomicUsize::new(0);
        // More threads than cores, since only the watcher wakes those.
        let threads = forkpool::thread_count() + 3;
        let builder = builder(threads).start_handler(move |index| {
            if index == 1 {
                all_threads_meet(threads);
                DONE.store(1, SeqCst);
            }
        });
        let builder = builder.spawn_handler(|thread| {
            let delay = std::time::Duration::from_millis(if thread.index() == 1 { 200 } else { 0 });
            std::thread::spawn(move || (std::thread::sleep(delay), thread.run()));
            Ok(())
        });
        let _pool = builder.build().unwrap();
        wait_until("the handler returned", || DONE.load(SeqCst) == 1);
    }

    fn rust_min_stack_sets_the_stack_in_a_parent_and_its_child() {
        std::env::set_var("RUST_MIN_STACK", (48 << 20).to_string());
        let deep = || rayon::join(|| descend(40 << 20), || descend(40 << 20));
        deep();
        in_child(|| _ = deep());
    }

    fn a_yield_runs_one_job() {
        use rayon::Yield::{Executed, Idle};
        let runs = AtomicUsize::new(0);
        pool(1).scope(|scope| {
            assert_eq!(rayon_core::current_thread_has_pending_tasks(), Some(false));
            (0..2).for_each(|_| scope.spawn(|_| _ = runs.fetch_add(1, SeqCst)));
            assert_eq!(rayon_core::current_thread_has_pending_tasks(), Some(true));
            assert_eq!((rayon::yield_local(), runs.load(SeqCst)), (Some(Executed), 1));
            assert_eq!((rayon::yield_now(), runs.load(SeqCst)), (Some(Executed), 2));
            assert_eq!(rayon::yield_now(), Some(Idle));
        });
    }

    fn many_items_that_each_wait_for_another_pool_fit_on_the_stack() {
        let (outer, inner) = (builder(2).stack_size(1 << 20).build().unwrap(), pool(1));
        let sum: usize = outer.install(|| (0..3000).into_par_iter().map(|i| inner.install(|| i)).sum());
        assert_eq!(sum, 3000 * 2999 / 2);
        let calls_back = |i| inner.install(|| outer.install(|| i));
        assert_eq!(outer.install(|| (0..3000).into_par_iter().map(calls_back).sum::<usize>()), sum);
        outer.in_place_scope(|scope| (0..3000).for_each(|i| scope.spawn(move |_| _ = calls_back(i))));
    }

    fn the_count_comes_from_the_builder_then_the_environment() {
        let cases = [
            (["5", "", ""], 5),
            ([" 5\n", "6", "7"], 5),
            (["", "6", "7"], 6),
            (["many", "6", "7"], 6),
            (["0", "6", "7"], 7),
            (["-1", "", "7"], 7),
        ];
        for (values, count) in cases {
            in_child(|| {
                let names = ["RAYON_NUM_THREADS", "RAYON_RS_NUM_CPUS", "FORKPOOL_NUM_THREADS"];
                names.iter().zip(values).for_each(|(name, value)| std::env::set_var(name, value));
                assert_eq!(rayon::current_num_threads(), count, "{values:?}");
                assert_eq!(pool(0).current_num_threads(), count);
                assert_eq!(pool(2).current_num_threads(), 2);
            });
        }
    }

    fn the_count_does_not_follow_forkpools() {
        global(3);
        forkpool::set_thread_count(1).unwrap();
        forkpool::shutdown();
        all_threads_meet(3);
    }

    fn workers_take_the_signal_mask_of_the_thread_that_builds_the_pool() {
        change_mask(libc::SIG_BLOCK, libc::SIGUSR1);
        global(3);
        let pool = pool(3);
        change_mask(libc::SIG_UNBLOCK, libc::SIGUSR1);
        change_mask(libc::SIG_BLOCK, libc::SIGTERM);
        let check = || {
            let masks = |_: rayon::BroadcastContext<'_>| [libc::SIGUSR1, libc::SIGTERM].map(is_blocked);
            assert_eq!(pool.broadcast(masks), [[true, false]; 3]);
            assert_eq!(rayon::broadcast(masks), [[true, false]; 3]);
        };
        check();
        in_child(check);
    }

    fn threads_have_stds_names() {
        let pool = builder(2).thread_name(|index| format!("a-name-longer-than-the-kernels-{index}"));
        let name = |_: rayon::BroadcastContext<'_>| std::thread::current().name().map(String::from);
        let names = pool.build().unwrap().broadcast(name);
        assert_eq!(names[1].as_deref(), Some("a-name-longer-than-the-kernels-1"));
    }

    fn a_pool_may_be_built_and_dropped_inside_a_task() {
        global(3);
        (0..12).into_par_iter().for_each(|_| pool(2).install(|| all_threads_meet(2)));
    }

    fn jobs_run_after_their_pool_is_dropped_and_then_its_threads_end() {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        static EXITS: AtomicUsize = AtomicUsize::new(0);
        let pool = builder(3).exit_handler(|_| {
            assert_eq!(RUNS.load(SeqCst), 5000);
            EXITS.fetch_add(1, SeqCst);
        });
        pool.build().unwrap().spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            all_threads_meet(3);
            (0..5000).for_each(|_| rayon::spawn(|| _ = RUNS.fetch_add(1, SeqCst)));
        });
        wait_until("the threads ended", || EXITS.load(SeqCst) == 3);
    }

    fn a_scope_keeps_its_order_for_any_number_of_jobs() {
        let order = std::sync::Mutex::new(Vec::new());
        let push = |job: usize| order.lock().unwrap().push(job);
        let pool = pool(1);
        pool.scope(|scope| (0..5000).for_each(|job| scope.spawn(move |_| push(job))));
        pool.scope_fifo(|scope| (0..5000).for_each(|job| scope.spawn_fifo(move |_| push(job))));
        assert!(order.into_inner().unwrap().into_iter().eq((0..5000).rev().chain(0..5000)));
    }
}
