//! Forks from inside a task, and forks that run no hooks.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use forkpool::{global, set_thread_count, Pool};

use crate::support::*;

/// Runs `action` in the caller's task (index 0) or a worker's (1), while the other is running.
fn in_task(index: usize, action: impl Fn() + Sync) {
    let [other_started, done] = [(); 2].map(|()| AtomicBool::new(false));
    forkpool::parallelize_1d(2, |this| {
        if this == index {
            wait_until("the other task starts", || other_started.load(Relaxed));
            action();
            done.store(true, Relaxed);
        } else {
            other_started.store(true, Relaxed);
            wait_until("the action ends", || done.load(Relaxed));
        }
    });
}

/// Forks as `_Fork` does: behind the C library's back.
fn in_raw_child(body: impl FnOnce() -> bool) {
    // SAFETY: with only a signal as its flags, `clone` is `fork`. The child takes no lock.
    unsafe {
        match libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) {
            0 => libc::_exit(if body() { 0 } else { 1 }),
            pid => assert_eq!(Child(pid as libc::pid_t).wait(), Ending::Exited(0)),
        }
    }
}

isolated! {
    fn the_child_of_a_task_runs_its_loops_inline() {
        set_thread_count(2).unwrap();
        let owned = Pool::new(3).unwrap();
        for index in [0, 1] {
            in_task(index, || {
                in_child(|| {
                    assert_inline(global());
                    assert_inline(&owned);
                    assert_eq!(thread_ids().len(), 1);
                });
            });
        }
    }

    fn the_child_of_a_task_aborts_with_one_line_if_it_leaves_the_task() {
        set_thread_count(2).unwrap();
        for (index, unwinds) in [(0, false), (1, false), (0, true), (1, true)] {
            let (ending, printed) = fork_capturing(|| {
                // SAFETY: `prctl` takes no pointers here. It stops the core dump.
                unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
                // SAFETY: the child only leaves the task, which is what is being tested.
                in_task(index, || match unsafe { libc::fork() } {
                    0 if unwinds => std::panic::resume_unwind(Box::new(())),
                    0 => (),
                    pid => assert_eq!(Child(pid).wait(), Ending::Signaled(libc::SIGABRT)),
                });
            });
            let line = "forkpool: a task forked and returned in the child; it must exec or _exit there\n";
            assert_eq!((ending, &*printed), (Ending::Exited(0), line));
        }
    }

    fn the_child_of_a_start_hook_aborts_if_it_returns() {
        let (ending, printed) = fork_capturing(|| {
            // SAFETY: `prctl` takes no pointers here. It stops the core dump.
            unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
            static CHILD: AtomicI32 = AtomicI32::new(0);
            static LOOP_ENDED: AtomicBool = AtomicBool::new(false);
            let builder = Pool::builder().threads(2).on_thread_start(|_| {
                wait_until("the loop ends", || LOOP_ENDED.load(Relaxed));
                // SAFETY: the child only leaves the hook, which is what is being tested.
                CHILD.store(unsafe { libc::fork() }, Relaxed);
            });
            let pool = builder.build().unwrap();
            assert_each_once(&pool, 2);
            LOOP_ENDED.store(true, Relaxed);
            wait_until("the hook forks", || CHILD.load(Relaxed) > 0);
            assert_eq!(Child(CHILD.load(Relaxed)).wait(), Ending::Signaled(libc::SIGABRT));
        });
        assert_eq!((ending, printed.lines().count()), (Ending::Exited(0), 1));
    }

    fn after_a_fork_that_runs_no_hooks_loops_run_inline_and_allocate_nothing() {
        if gvisor_lacks("memory that a fork wipes") {
            return;
        }
        set_thread_count(3).unwrap();
        let [used, unused] = [(); 2].map(|()| Pool::new(3).unwrap());
        [global(), &used].into_iter().for_each(|pool| assert_full_width(pool, 3));
        let check = || {
            let before = Counting::calls();
            for pool in [global(), &used, &unused] {
                assert_inline(pool);
                pool.set_thread_count(0).unwrap();
                pool.set_thread_count(4).unwrap();
                pool.shutdown();
                assert_inline(pool);
            }
            forkpool::available_threads() == 1 && Counting::calls() == before
        };
        in_raw_child(check);
        // Also below a full fork whose process has not used the pool.
        in_child(|| in_raw_child(check));
        assert_full_width(global(), 3);
    }

    fn other_libraries_fork_handlers_may_run_loops() {
        extern "C" fn run_a_loop() {
            assert_each_once(global(), 200);
        }
        // SAFETY: the handlers are safe functions.
        unsafe { libc::pthread_atfork(Some(run_a_loop), Some(run_a_loop), Some(run_a_loop)) };
        set_thread_count(3).unwrap();
        assert_full_width(global(), 3);
        in_child(|| {
            assert_full_width(global(), 3);
            forkpool::shutdown();
            assert_eq!(thread_ids().len(), 1);
        });
    }
}
