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

isolated! {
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
