//! A call ends at its deadline, or when it is cancelled, whatever the worker does.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use forkpool::invoke::{CallError, Invoker};

use crate::functions::*;
use crate::processes::{await_deaths, children, is_reaped, send, Note};
use crate::support::{gvisor_lacks, isolated};
use crate::{matched, AMPLE, BRIEF};

forkpool::timed_fn! {
    fn close_the_channel_and_hang() -> Result<(), ()> {
        unsafe { [libc::close(3), libc::close(4)] };
        stall()
    }

    fn end_this_thread() -> Result<(), ()> {
        unsafe { libc::syscall(libc::SYS_exit, 0) };
        Ok(())
    }

    fn leave_the_group_and_hang() -> Result<(), ()> {
        setup {
            assert_eq!(unsafe { libc::setpgid(0, libc::getpgid(libc::getppid())) }, 0);
        }
        stall()
    }
}

isolated! {
    fn a_timeout_kills_a_deaf_worker_and_its_child_and_the_next_call_works() {
        let (mut invoker, note) = (Invoker::new(), Note::new());
        // The deadline also runs until the set-up begins, which a loaded machine may put off.
        let (started, timeout) = (Instant::now(), Duration::from_secs(2));
        matched!(invoker.call(hang_with_a_child, &note.0, timeout), Err(CallError::Timeout));
        assert!(started.elapsed() >= timeout);
        let pids = note.read();
        await_deaths(&pids);
        assert_ne!(worker_of(&mut invoker), pids[0]);
        assert!(is_reaped(pids[0]));
    }

    fn a_worker_that_lost_its_main_thread_is_not_taken_for_dying() {
        let mut invoker = Invoker::new();
        worker_of(&mut invoker);
        let started = Instant::now();
        matched!(invoker.call(end_this_thread, &(), BRIEF * 10), Err(CallError::Timeout));
        // A dying worker is given 10 s.
        assert!(started.elapsed() < Duration::from_secs(10));
    }

    fn the_drop_reaps_a_worker_that_timed_out() {
        let mut invoker = Invoker::new();
        matched!(invoker.call(hang, &(), BRIEF), Err(CallError::Timeout));
        drop(invoker);
        assert_eq!(children(), []);
    }

    fn the_call_itself_reaps_when_asked_to() {
        let mut invoker = Invoker::builder().wait_for_reaping(true).build();
        matched!(invoker.call(hang, &(), BRIEF), Err(CallError::Timeout));
        assert_eq!(children(), []);
    }

    fn a_subreaper_is_left_no_zombie_of_the_group() {
        if gvisor_lacks("subreapers") {
            return;
        }
        assert_eq!(unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }, 0);
        let note = Note::new();
        matched!(Invoker::new().call(hang_with_a_child, &note.0, BRIEF), Err(CallError::Timeout));
        assert_eq!(children(), []);
    }

    fn the_deadline_holds_when_the_worker_stops_reading_a_request() {
        let mut invoker = Invoker::new();
        send(worker_of(&mut invoker), libc::SIGSTOP);
        matched!(invoker.call(echo, &vec![1; 16 << 20], BRIEF), Err(CallError::Timeout));
        assert_eq!(invoker.call(echo, &vec![1], AMPLE).unwrap().value, [1]);
    }

    fn a_large_request_is_not_copied_while_its_deadline_runs() {
        let (mut invoker, bytes) = (Invoker::new(), vec![1; 16 << 20]);
        send(worker_of(&mut invoker), libc::SIGSTOP);
        crate::leaks::LARGEST.store(0, Relaxed);
        matched!(invoker.call(echo, &bytes, BRIEF), Err(CallError::Timeout));
        assert!(crate::leaks::LARGEST.load(Relaxed) < 1 << 20);
    }

    fn a_request_that_is_stuck_can_be_cancelled() {
        let mut invoker = Invoker::new();
        send(worker_of(&mut invoker), libc::SIGSTOP);
        let canceller = invoker.canceller();
        std::thread::spawn(move || {
            std::thread::sleep(BRIEF * 5);
            canceller.cancel();
        });
        matched!(invoker.call(echo, &vec![1; 1 << 20], None), Err(CallError::Cancelled));
    }

    fn the_deadline_holds_when_the_worker_closes_its_channel() {
        // Several times, because the watchdog may begin before or after that.
        for _ in 0..20 {
            matched!(Invoker::new().call(close_the_channel_and_hang, &(), BRIEF), Err(CallError::Timeout));
        }
    }

    fn a_worker_that_left_its_group_is_killed_all_the_same() {
        matched!(Invoker::new().call(leave_the_group_and_hang, &(), BRIEF), Err(CallError::Timeout));
        assert_eq!(children(), []);
    }

    fn the_shortest_and_the_longest_deadline_work() {
        let mut invoker = Invoker::new();
        matched!(invoker.call(sleep, &BRIEF, Duration::ZERO), Err(CallError::Timeout));
        assert!(invoker.call(sleep, &BRIEF, Duration::MAX).is_ok());
    }

    fn a_storm_of_signals_neither_fails_a_call_nor_moves_its_deadline() {
        extern "C" fn nothing(_: i32) {}
        /// Without `SA_RESTART`, so that blocking calls fail with `EINTR`.
        fn catch_sigusr1() {
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                action.sa_sigaction = nothing as *const () as usize;
                libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
            }
        }
        fn pester_this_thread() {
            catch_sigusr1();
            let target = unsafe { libc::pthread_self() } as usize;
            std::thread::spawn(move || loop {
                unsafe { libc::pthread_kill(target as _, libc::SIGUSR1) };
                std::thread::sleep(Duration::from_micros(50));
            });
        }
        forkpool::timed_fn! {
            fn pester() -> Result<(), ()> {
                pester_this_thread();
                Ok(())
            }
        }
        // In a child, so that the pestering ends with the thread that it is aimed at.
        crate::support::in_child(|| {
            pester_this_thread();
            let mut invoker = Invoker::new();
            invoker.call(pester, &(), AMPLE).unwrap();
            let worker = invoker.worker_pid();
            let bytes: Vec<u8> = (0..251).collect::<Vec<u8>>().repeat(40_000);
            for _ in 0..3 {
                assert!(invoker.call(echo, &bytes, AMPLE).unwrap().value == bytes);
                std::thread::sleep(BRIEF);
            }
            assert_eq!(Some(worker_of(&mut invoker)), worker);
            let started = Instant::now();
            matched!(invoker.call(hang, &(), BRIEF), Err(CallError::Timeout));
            assert!(started.elapsed() >= BRIEF);
        });
    }

    fn another_thread_cancels_a_call_that_has_no_deadline() {
        let (mut invoker, note) = (Invoker::new(), Note::new());
        let canceller = invoker.canceller();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                note.read();
                std::thread::sleep(BRIEF);
                canceller.cancel();
            });
            matched!(invoker.call(hang_with_a_child, &note.0, None), Err(CallError::Cancelled));
        });
        await_deaths(&note.read());
        assert!(invoker.call(sleep, &BRIEF, None).is_ok());
    }

    fn an_early_cancellation_ends_one_call_unless_it_is_withdrawn() {
        let mut invoker = Invoker::new();
        let worker = worker_of(&mut invoker);
        invoker.canceller().cancel();
        invoker.canceller().cancel();
        matched!(invoker.call(hang, &(), None), Err(CallError::Cancelled));
        let canceller = invoker.canceller();
        canceller.cancel();
        assert!(canceller.withdraw() && !canceller.withdraw());
        assert_eq!(worker_of(&mut invoker), worker);
    }

    fn a_check_on_the_waiting_thread_cancels_whatever_the_call_is_waiting_for() {
        let thread = std::thread::current().id();
        // Each tenth check cancels, so that none can do so before its call is under way.
        let interrupted = |builder: forkpool::invoke::InvokerBuilder| {
            let checks = std::sync::atomic::AtomicUsize::new(0);
            builder.cancel_when(move || {
                assert_eq!(std::thread::current().id(), thread);
                checks.fetch_add(1, Relaxed) % 10 == 9
            }).build()
        };
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        matched!(interrupted(Invoker::builder()).call(hang, &(), None), Err(CallError::Cancelled));

        let mut starting = interrupted(crate::launching::launched("", "sleep 170").start_timeout(Duration::MAX));
        matched!(starting.call(pid, &(), None), Err(CallError::Cancelled));

        let mut invoker = interrupted(Invoker::builder());
        let worker = std::iter::repeat_with(|| invoker.call(pid, &(), None)).flatten().next().unwrap().value;
        send(worker, libc::SIGSTOP);
        matched!(invoker.call(echo, &vec![1; 8 << 20], None).map(drop), Err(CallError::Cancelled));

        let outcomes = invoker.call_many(pid, std::iter::repeat(()), 2, None);
        assert!(outcomes.filter(|outcome| matches!(outcome, Err(CallError::Cancelled))).count() > 0);
        assert_eq!(threads(), before);
    }

    fn a_slow_check_makes_no_call_late() {
        let timeout = Duration::from_secs(1);
        let checks = std::sync::atomic::AtomicUsize::new(0);
        let second_is_slow = move || {
            if checks.fetch_add(1, Relaxed) == 1 {
                std::thread::sleep(timeout * 2);
            }
            false
        };
        forkpool::timed_fn! {
            fn pause_and_produce() -> Result<Vec<u8>, ()> {
                std::thread::sleep(BRIEF * 5);
                Ok(vec![0; 4 << 20])
            }
        }
        let mut invoker = Invoker::builder().cancel_when(second_is_slow).build();
        invoker.call(pause_and_produce, &(), timeout).map(drop).unwrap();
    }

    fn a_wait_leaves_the_core_idle() {
        if gvisor_lacks("exact CPU clock") {
            return;
        }
        fn cpu_time() -> Duration {
            let mut time = unsafe { std::mem::zeroed() };
            unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
            Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
        }
        let mut invoker = Invoker::new();
        let canceller = invoker.canceller();
        canceller.cancel();
        canceller.withdraw();
        worker_of(&mut invoker);
        let before = cpu_time();
        invoker.call(sleep, &Duration::from_secs(1), AMPLE).unwrap();
        assert!(cpu_time() - before < Duration::from_millis(100));
    }
}
