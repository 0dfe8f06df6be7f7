//! A worker's death is reported with its cause, and disturbs nothing of the host's.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use forkpool::invoke::{CallError, Invoker};

use crate::functions::*;
use crate::processes::{await_deaths, is_reaped, send, Note};
use crate::support::{gvisor_lacks, isolated, wait_until};
use crate::{matched, AMPLE};

forkpool::timed_fn! {
    fn complain_and_abort(lines: u32) -> Result<(), ()> {
        (0..lines).for_each(|line| eprintln!("complaint {line}"));
        die_of(libc::SIGABRT)
    }

    fn write_to_null() -> Result<(), ()> {
        forbid_core_dumps();
        unsafe { std::hint::black_box(8 as *mut u8).write_volatile(1) };
        Ok(())
    }

    fn allocate(size: usize) -> Result<usize, ()> {
        forbid_core_dumps();
        Ok(std::hint::black_box(vec![1_u8; size]).len())
    }

    /// Leaves a child that holds every descriptor, so that the channel gives no end of file.
    fn crash_beside_a_fork(note: std::path::PathBuf) -> Result<(), ()> {
        match unsafe { libc::fork() } {
            0 => unsafe {
                libc::setsid();
                libc::alarm(170);
                Note::write(&note, &[std::process::id()]);
                stall()
            },
            _ => wait_until("the child has left the group", || note.exists()),
        }
        die_of(libc::SIGBUS)
    }

    /// Has so many pages that freeing them takes the kernel a while.
    fn await_a_slow_death() -> Result<(), ()> {
        setup {
            let size = 1 << 30;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
            unsafe {
                libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0);
                libc::mmap(std::ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            }
        }
        log::error!("ready to be killed");
        stall()
    }
}

isolated! {
    fn a_signal_is_reported_with_the_pid_and_the_worker_is_replaced() {
        let mut invoker = Invoker::new();
        let worker = worker_of(&mut invoker);
        let error = invoker.call(write_to_null, &(), AMPLE).unwrap_err();
        assert_eq!(error.to_string(), format!("worker {worker} was killed by signal 11 (SIGSEGV)"));
        matched!(error, CallError::Signaled { signal: libc::SIGSEGV, pid, .. } if pid == worker);
        assert_ne!(worker_of(&mut invoker), worker);
        assert!(is_reaped(worker));
    }

    fn an_exit_is_reported_with_its_code() {
        let mut invoker = Invoker::new();
        for wanted in [0, 3, 255] {
            matched!(invoker.call(exit, &wanted, None), Err(CallError::Exited { code, .. }) if code == wanted);
        }
    }

    fn a_crash_carries_the_tail_of_stderr() {
        let outcome = silent().call(complain_and_abort, &20_000, AMPLE);
        let stderr = matched!(outcome, Err(CallError::Signaled { stderr, .. }) => stderr);
        assert!(stderr.ends_with("complaint 19998\ncomplaint 19999\n"));
        assert_eq!(stderr.len(), 8 << 10);
    }

    fn a_crash_takes_the_process_group_with_it() {
        let (mut invoker, note) = (Invoker::new(), Note::new());
        matched!(invoker.call(crash_with_a_child, &note.0, AMPLE), Err(CallError::Signaled { .. }));
        await_deaths(&note.read());
    }

    fn a_death_is_seen_while_another_process_holds_the_channel_open() {
        let note = Note::new();
        let outcome = Invoker::new().call(crash_beside_a_fork, &note.0, None);
        send(note.read()[0], libc::SIGKILL);
        matched!(outcome, Err(CallError::Signaled { signal: libc::SIGBUS, .. }));
    }

    fn a_crash_that_is_still_under_way_at_the_deadline_is_not_a_timeout() {
        if gvisor_lacks("sign of a dying process") {
            return;
        }
        const TIMEOUT: Duration = Duration::from_secs(2);
        /// Holds the caller until its deadline is over, and the worker has just begun to die.
        struct Delay;
        impl log::Log for Delay {
            fn enabled(&self, _: &log::Metadata<'_>) -> bool { true }
            fn flush(&self) {}
            fn log(&self, _: &log::Record<'_>) {
                std::thread::sleep(TIMEOUT);
                let worker = crate::processes::children()[0];
                send(worker, libc::SIGSEGV);
                wait_until("the worker lets go of its memory", || {
                    !std::fs::read_to_string(format!("/proc/{worker}/status")).unwrap().contains("VmRSS")
                });
            }
        }
        forbid_core_dumps();
        log::set_logger(&Delay).unwrap();
        log::set_max_level(log::LevelFilter::Error);
        let outcome = Invoker::new().call(await_a_slow_death, &(), TIMEOUT);
        matched!(outcome, Err(CallError::Signaled { signal: libc::SIGSEGV, .. }));
    }

    fn a_panic_that_is_still_being_printed_at_the_deadline_is_not_a_timeout() {
        forkpool::timed_fn! {
            /// A pipe that nobody reads stands for a backtrace that is slow to print.
            fn panic_slowly() -> Result<(), ()> {
                let mut ends = [0; 2];
                unsafe { [libc::pipe(ends.as_mut_ptr()), libc::dup2(ends[1], 2)] };
                panic!("{}", "x".repeat(2 << 20))
            }

            fn survive_a_panic_and_hang() -> Result<(), ()> {
                setup {
                    std::panic::catch_unwind(|| panic!("caught")).unwrap_err();
                }
                stall()
            }
        }
        let (mut invoker, timeout) = (silent(), Duration::from_secs(2));
        matched!(invoker.call(panic_slowly, &(), timeout).map_err(|error| error.to_string()),
            Err(text) if text.starts_with(concat!("the function panicked at ", file!())));
        matched!(invoker.call(survive_a_panic_and_hang, &(), timeout), Err(CallError::Timeout));
    }

    fn a_panic_that_was_caught_is_not_reported_to_a_caller_that_looks_late() {
        forkpool::timed_fn! {
            fn survive_a_panic_unseen(pause: Duration) -> Result<(), ()> {
                let caller = std::os::unix::process::parent_id();
                send(caller, libc::SIGSTOP);
                wait_until("the caller stops", || crate::processes::state(caller) == Some('T'));
                std::panic::catch_unwind(|| panic!("caught")).unwrap_err();
                std::thread::spawn(move || {
                    std::thread::sleep(pause);
                    send(caller, libc::SIGCONT);
                });
                Ok(())
            }
        }
        let timeout = Duration::from_secs(2);
        crate::support::in_child(|| {
            silent().call(survive_a_panic_unseen, &timeout, timeout).unwrap();
        });
    }

    fn a_worker_that_died_between_calls_fails_no_call() {
        let mut invoker = Invoker::new();
        let worker = worker_of(&mut invoker);
        send(worker, libc::SIGKILL);
        wait_until("the death is seen", || invoker.worker_pid().is_none());
        assert_ne!(worker_of(&mut invoker), worker);
        assert!(is_reaped(worker));
    }

    fn the_memory_limit_ends_a_greedy_function_only() {
        if gvisor_lacks("limit on data") {
            return;
        }
        let mut invoker = Invoker::builder().memory_limit(64 << 20).forward_output(false).build();
        assert!(invoker.call(allocate, &(32 << 20), AMPLE).is_ok());
        matched!(invoker.call(allocate, &(128 << 20), AMPLE),
            Err(CallError::Signaled { signal: libc::SIGABRT, stderr, .. }) if stderr.contains("allocation"));
        assert!(invoker.call(allocate, &(32 << 20), AMPLE).is_ok());
    }

    fn the_hosts_handler_and_its_other_children_are_left_alone() {
        static SIGNALS: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn count(_: i32) {
            SIGNALS.fetch_add(1, Ordering::Relaxed);
        }
        unsafe { libc::signal(libc::SIGCHLD, count as *const () as usize) };
        let mut other = Command::new("sh").args(["-c", "exit 9"]).spawn().unwrap();
        wait_until("the other child's signal", || SIGNALS.load(Ordering::Relaxed) == 1);

        matched!(Invoker::new().call(exit, &3, AMPLE), Err(CallError::Exited { code: 3, .. }));
        wait_until("the worker's signal", || SIGNALS.load(Ordering::Relaxed) == 2);
        assert_eq!(other.wait().unwrap().code(), Some(9));
    }

    fn a_host_that_ignores_sigchld_still_hears_of_the_death() {
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
        let release = std::fs::read_to_string("/proc/version").unwrap().split(' ').nth(2).unwrap().to_owned();
        let version: Vec<u32> = release.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
        let mut invoker = Invoker::new();
        for _ in 0..50 {
            match invoker.call(raise, &libc::SIGFPE, AMPLE) {
                Err(CallError::Vanished { .. }) if version < vec![6, 15] => {}
                outcome => matched!(outcome, Err(CallError::Signaled { signal: libc::SIGFPE, .. })),
            }
        }
    }

    fn a_worker_inherits_no_blocked_or_ignored_signal() {
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGUSR1);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            libc::signal(libc::SIGUSR1, libc::SIG_IGN);
        }
        let mut invoker = Invoker::new();
        let worker = worker_of(&mut invoker);
        send(worker, libc::SIGUSR1);
        await_deaths(&[worker]);
    }
}
