//! Cleanup functions run exactly once, at exit or on a signal, and change nothing else.
#![cfg(all(feature = "invoke", target_os = "linux", not(loom)))]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod support;

use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::exit;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Mutex;
use std::time::Duration;

use forkpool::cleanup::{register, CleanupError};
use libc::{SIGABRT, SIGHUP, SIGINT, SIGSEGV, SIGTERM, SIGUSR1};
use support::Ending::{Exited, Signaled};
use support::{fork, isolated, wait_until, Ending};

const TRACE: i32 = 100;

/// Adds to the trace. A signal handler may call it.
fn mark(text: &str) {
    unsafe { libc::write(TRACE, text.as_ptr().cast(), text.len()) };
}

/// Runs `body` in a process that then exits normally, and checks its trace and its ending.
#[track_caller]
fn check(trace: &str, ending: Ending, body: impl FnOnce()) {
    let mut ends = [0; 2];
    assert_eq!(unsafe { libc::pipe(ends.as_mut_ptr()) }, 0);
    let child = fork(|| {
        unsafe {
            libc::dup2(ends[1], TRACE);
            libc::setrlimit(libc::RLIMIT_CORE, &std::mem::zeroed());
            for signal in [SIGHUP, SIGINT, SIGSEGV] {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        body();
        exit(0);
    });
    let mut found = String::new();
    unsafe {
        libc::close(ends[1]);
        std::fs::File::from_raw_fd(ends[0])
            .read_to_string(&mut found)
            .unwrap();
    }
    assert_eq!((found.as_str(), child.wait()), (trace, ending));
}

fn a() {
    mark("a");
}

fn b() {
    mark("b");
}

extern "C" fn earlier(_: i32) {
    mark("E");
}

fn handle(signal: i32, handler: extern "C" fn(i32)) {
    unsafe { libc::signal(signal, handler as usize) };
}

fn raise(signal: i32) {
    unsafe { libc::raise(signal) };
}

fn stall() {
    loop {
        std::thread::park();
    }
}

fn thread_count() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

isolated! {
    fn functions_run_at_exit_last_first() {
        check("ba", Exited(5), || {
            register(a, &[]).unwrap();
            register(b, &[SIGTERM]).unwrap();
            exit(5);
        });
    }

    fn registering_twice_is_once() {
        check("21ba", Exited(0), || {
            for _ in 0..2 {
                register(a, &[]).unwrap();
                register(b as fn(), &[]).unwrap();
            }
            for text in ["1", "2"] {
                register(move || mark(text), &[]).unwrap();
            }
        });
    }

    fn a_signal_runs_the_functions_that_named_it_and_then_kills() {
        for signal in [SIGINT, SIGTERM, libc::SIGRTMAX()] {
            check("a", Signaled(signal), || {
                register(a, &[SIGINT]).unwrap();
                register(a, &[SIGTERM, libc::SIGRTMAX()]).unwrap();
                register(b, &[SIGHUP]).unwrap();
                raise(signal);
                stall();
            });
        }
    }

    fn a_signal_that_nobody_named_acts_as_before() {
        check("", Signaled(SIGUSR1), || {
            register(a, &[SIGTERM]).unwrap();
            raise(SIGUSR1);
        });
    }

    fn an_earlier_handler_still_runs_and_the_process_still_dies() {
        check("aE", Signaled(SIGTERM), || {
            handle(SIGTERM, earlier);
            register(a, &[SIGTERM]).unwrap();
            register(a, &[SIGTERM]).unwrap();
            raise(SIGTERM);
            stall();
        });
    }

    fn an_earlier_handler_that_exits_has_the_last_word() {
        extern "C" fn exits(_: i32) {
            unsafe { libc::exit(3) };
        }
        check("a", Exited(3), || {
            handle(SIGTERM, exits);
            register(a, &[SIGTERM]).unwrap();
            raise(SIGTERM);
            stall();
        });
    }

    fn an_ignored_signal_stays_ignored() {
        check("-a", Exited(0), || {
            unsafe { libc::signal(SIGHUP, libc::SIG_IGN) };
            register(a, &[SIGHUP]).unwrap();
            raise(SIGHUP);
            mark("-");
        });
    }

    fn functions_run_outside_the_handler_and_may_wait_for_the_interrupted_thread() {
        static LOCK: Mutex<&str> = Mutex::new("too soon");
        check("released", Signaled(SIGTERM), || {
            register(|| mark(&LOCK.lock().unwrap()), &[SIGTERM]).unwrap();
            let mut held = LOCK.lock().unwrap();
            raise(SIGTERM);
            *held = "released";
            drop(held);
            stall();
        });
    }

    fn more_signals_and_a_return_from_main_neither_repeat_a_function_nor_cut_it_short() {
        check("()", Signaled(SIGTERM), || {
            let slow = || {
                mark("(");
                std::thread::sleep(Duration::from_millis(100));
                mark(")");
            };
            register(slow, &[SIGTERM, SIGINT]).unwrap();
            [SIGTERM, SIGINT, SIGTERM].into_iter().for_each(raise);
        });
    }

    fn a_signal_during_the_exit_lets_the_running_function_finish() {
        check("()a", Signaled(SIGTERM), || {
            register(a, &[SIGTERM]).unwrap();
            let interrupted = || {
                mark("(");
                raise(SIGTERM);
                std::thread::sleep(Duration::from_millis(100));
                mark(")");
            };
            register(interrupted, &[]).unwrap();
        });
    }

    fn a_crash_runs_the_functions_and_then_the_earlier_handler() {
        check("aE", Signaled(SIGSEGV), || {
            handle(SIGSEGV, earlier);
            register(a, &[SIGSEGV]).unwrap();
            unsafe { std::hint::black_box(8 as *mut u8).write_volatile(1) };
        });
        check("a", Signaled(SIGABRT), || {
            register(a, &[SIGABRT]).unwrap();
            std::process::abort();
        });
    }

    fn a_function_that_hangs_does_not_keep_the_process_alive() {
        check("", Signaled(SIGTERM), || {
            register(stall, &[SIGTERM]).unwrap();
            raise(SIGTERM);
            stall();
        });
    }

    fn a_function_may_panic_register_or_exit() {
        check("ba", Signaled(SIGTERM), || {
            register(a, &[SIGTERM]).unwrap();
            register(|| exit(1), &[SIGTERM]).unwrap();
            register(|| register(b, &[SIGTERM]).unwrap(), &[SIGTERM]).unwrap();
            register(|| std::panic::resume_unwind(Box::new(())), &[SIGTERM]).unwrap();
            raise(SIGTERM);
            stall();
        });
    }

    fn a_forked_child_runs_its_own_entries_and_not_its_parents() {
        check("b|b|a", Exited(0), || {
            register(a, &[SIGTERM]).unwrap();
            assert_eq!(fork(|| exit(0)).wait(), Exited(0));
            let exits = fork(|| {
                register(b, &[]).unwrap();
                exit(0);
            });
            assert_eq!(exits.wait(), Exited(0));
            mark("|");
            let is_signaled = fork(|| {
                register(b, &[SIGTERM]).unwrap();
                raise(SIGTERM);
                stall();
            });
            assert_eq!(is_signaled.wait(), Signaled(SIGTERM));
            mark("|");
        });
    }

    fn in_a_forked_child_a_signal_acts_as_it_did_before() {
        check("E-a", Exited(0), || {
            handle(SIGINT, earlier);
            register(a, &[SIGTERM, SIGINT]).unwrap();
            let child = fork(|| {
                raise(SIGINT);
                mark("-");
                register(b, &[SIGHUP]).unwrap();
                raise(SIGTERM);
            });
            assert_eq!(child.wait(), Signaled(SIGTERM));
        });
    }

    fn a_child_forked_while_another_thread_registers_can_register() {
        static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
        check(&"b".repeat(200), Exited(0), || {
            std::thread::spawn(|| loop {
                register(|| (), &[SIGTERM]).unwrap();
                HAS_BEGUN.store(true, SeqCst);
            });
            wait_until("the first registration", || HAS_BEGUN.load(SeqCst));
            for _ in 0..200 {
                let child = fork(|| {
                    register(b, &[SIGTERM]).unwrap();
                    exit(0);
                });
                assert_eq!(child.wait(), Exited(0));
            }
        });
    }

    fn only_naming_a_signal_starts_a_thread() {
        check("ba", Exited(0), || {
            register(a, &[]).unwrap();
            assert_eq!(thread_count(), 1);
            register(b, &[SIGTERM, SIGINT]).unwrap();
            assert_eq!(thread_count(), 2);
        });
    }

    fn an_unsuitable_signal_is_refused_and_nothing_is_registered() {
        check("", Exited(0), || {
            for signal in [-1, 0, libc::SIGKILL, libc::SIGSTOP, libc::SIGCHLD, 32, 1000] {
                let outcome = register(a, &[SIGTERM, signal]);
                assert!(matches!(outcome, Err(CleanupError::Signal(number)) if number == signal));
            }
        });
    }
}
