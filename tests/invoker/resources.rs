//! Workers share the machine, hold a bounded amount, and can be retired.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use forkpool::invoke::{CallError, Invoker};

use crate::functions::*;
use crate::processes::{children, descriptors};
use crate::seccomp::refuse;
use crate::support::{gvisor_lacks, isolated};
use crate::{matched, AMPLE};

forkpool::timed_fn! {
    /// Our pool's thread count, and those that OpenMP and rayon are told.
    fn widths() -> Result<(usize, [Option<usize>; 2]), ()> {
        let read = |name| std::env::var(name).ok()?.parse().ok();
        Ok((forkpool::thread_count(), ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"].map(read)))
    }

    fn hang_or_produce(size: Option<usize>) -> Result<Vec<u8>, ()> {
        Ok(vec![1; size.unwrap_or_else(|| stall())])
    }

    /// Allocates while `threads` threads of the pool are alive.
    fn allocate_beside(threads: usize, size: usize) -> Result<usize, ()> {
        forbid_core_dumps();
        forkpool::set_thread_count(threads).unwrap();
        let barrier = std::sync::Barrier::new(threads);
        forkpool::parallelize_1d(threads, |_| _ = barrier.wait());
        Ok(std::hint::black_box(vec![1_u8; size]).len())
    }

    /// After candidate 3 or 6, every later one in the same process fails.
    fn on_a_sticky_device(candidate: u32) -> Result<u32, ()> {
        static IS_POISONED: AtomicBool = AtomicBool::new(false);
        IS_POISONED.fetch_or(candidate == 3 || candidate == 6, Relaxed);
        assert_ne!(candidate, 6);
        if IS_POISONED.load(Relaxed) { Err(()) } else { Ok(candidate) }
    }
}

fn clear_thread_variables() {
    ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"]
        .into_iter()
        .for_each(|name| std::env::remove_var(name));
}

fn widths_of_many(invoker: &mut Invoker, workers: usize) -> Vec<(usize, [Option<usize>; 2])> {
    let replies = invoker.call_many(widths, [(); 12], workers, AMPLE);
    Vec::from_iter(BTreeSet::from_iter(
        replies.map(|reply| reply.unwrap().value),
    ))
}

fn pids_of_many(invoker: &mut Invoker, calls: usize, workers: usize) -> Vec<u32> {
    let replies = invoker.call_many(pid, vec![(); calls], workers, AMPLE);
    replies.map(|reply| reply.unwrap().value).collect()
}

isolated! {
    fn the_workers_of_many_calls_share_the_threads_and_a_single_call_gets_them_back() {
        clear_thread_variables();
        let mut invoker = Invoker::new();
        let (alone, told) = invoker.call(widths, &(), AMPLE).unwrap().value;
        assert_eq!(told, [None; 2]);
        forkpool::set_thread_count(60).unwrap();
        assert_eq!(widths_of_many(&mut invoker, 3), [(20, [Some(20); 2])]);
        assert_eq!(widths_of_many(&mut invoker, 100), [(5, [Some(5); 2])]);
        forkpool::set_thread_count(1).unwrap();
        assert_eq!(widths_of_many(&mut invoker, 2), [(1, [Some(1); 2])]);
        assert_eq!(invoker.call(widths, &(), AMPLE).unwrap().value.0, alone);
    }

    fn thread_counts_that_the_user_chose_are_left_alone() {
        clear_thread_variables();
        std::env::set_var("OMP_NUM_THREADS", "7");
        forkpool::set_thread_count(4).unwrap();
        let mut invoker = Invoker::builder().env("FORKPOOL_NUM_THREADS", "9").build();
        worker_of(&mut invoker);
        assert_eq!(widths_of_many(&mut invoker, 2), [(9, [Some(7), Some(2)])]);
    }

    fn the_results_behind_a_hung_call_are_bounded_in_bytes() {
        let (mut invoker, taken) = (Invoker::new(), Cell::new(0));
        let sizes = [None].into_iter().chain([Some(4 << 20); 40]).inspect(|_| taken.set(taken.get() + 1));
        let mut calls = invoker.call_many(hang_or_produce, sizes, 2, Duration::from_secs(3));
        matched!(calls.next(), Some(Err(CallError::Timeout)));
        assert!(taken.get() <= 18, "{taken:?}");
        assert_eq!(calls.flatten().count(), 40);
    }

    fn with_few_descriptors_the_workers_that_there_are_do_the_work() {
        let count = descriptors(std::process::id()).len() as libc::rlim_t + 10;
        let limit = libc::rlimit { rlim_cur: count, rlim_max: count };
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let pids = BTreeSet::from_iter(pids_of_many(&mut Invoker::new(), 100, 16));
        assert!(pids.len() < 16);
    }

    fn with_no_room_for_a_process_the_one_worker_does_the_work() {
        let mut invoker = Invoker::new();
        let worker = worker_of(&mut invoker);
        refuse(libc::SYS_clone3, None, libc::ENOSYS);
        refuse(libc::SYS_clone, None, libc::EAGAIN);
        assert_eq!(pids_of_many(&mut invoker, 20, 4), [worker; 20]);
    }

    fn the_call_of_a_worker_that_dies_as_it_starts_goes_to_another() {
        let claim = crate::processes::Note::new();
        let script = "set -C; echo >\"$CLAIM\" && exec \"$0\"";
        let mut invoker = crate::launching::launched("serve", script).env("CLAIM", &claim.0).build();
        assert_eq!(BTreeSet::from_iter(pids_of_many(&mut invoker, 20, 4)).len(), 1);
    }

    fn when_no_worker_can_start_each_call_says_so() {
        let mut invoker = crate::launching::launched("", "exit 4").build();
        let calls = invoker.call_many(pid, [(); 10], 4, AMPLE);
        assert_eq!(calls.map(|outcome| matched!(outcome, Err(CallError::Start(_)))).count(), 10);
    }

    fn the_memory_limit_leaves_a_function_as_much_on_many_cores_as_on_one() {
        if gvisor_lacks("limit on data") {
            return;
        }
        for threads in [1, 64] {
            let mut invoker = Invoker::builder().memory_limit(64 << 20).forward_output(false).build();
            invoker.call(allocate_beside, &(threads, 56 << 20), AMPLE).unwrap();
            matched!(invoker.call(allocate_beside, &(threads, 96 << 20), AMPLE),
                Err(CallError::Signaled { signal: libc::SIGABRT, .. }));
        }
    }

    fn a_worker_may_be_retired_after_an_error_or_a_panic() {
        let good = |retires| {
            let mut invoker = Invoker::builder().retire_after_error(retires).forward_output(false).build();
            let replies = invoker.call_many(on_a_sticky_device, 0..9, 1, AMPLE).flatten();
            replies.map(|reply| reply.value).collect::<Vec<_>>()
        };
        assert_eq!(good(false), [0, 1, 2]);
        assert_eq!(good(true), [0, 1, 2, 4, 5, 7, 8]);
    }

    fn a_worker_may_be_retired_after_some_calls() {
        let mut invoker = Invoker::builder().retire_after_calls(3).wait_for_reaping(true).build();
        let pids = pids_of_many(&mut invoker, 8, 1);
        assert_eq!(pids.chunk_by(|a, b| a == b).map(<[_]>::len).collect::<Vec<_>>(), [3, 3, 2]);
        assert_eq!(worker_of(&mut invoker), pids[7]);
        assert_eq!(children(), []);
    }
}
