//! The pool is a good guest, and a loop works wherever code can run.

use std::mem::zeroed;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use forkpool::{global, set_thread_count};

use crate::support::*;

fn handlers() -> Vec<usize> {
    let handler = |signal| {
        // SAFETY: the action is valid, and is only read back.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction
        }
    };
    (1..32).map(handler).collect()
}

/// Installs `handler` without `SA_RESTART`, so that it interrupts system calls.
fn handle(signal: i32, handler: extern "C" fn(i32)) {
    // SAFETY: the action is valid, and the handlers in this file touch only atomics.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = handler as usize;
        assert_eq!(libc::sigaction(signal, &action, std::ptr::null_mut()), 0);
    }
}

struct LoopsWhenDropped;

impl Drop for LoopsWhenDropped {
    fn drop(&mut self) {
        assert_each_once(global(), 500);
        DROPPED.fetch_add(1, Relaxed);
    }
}

static DROPPED: AtomicUsize = AtomicUsize::new(0);

isolated! {
    fn workers_take_none_of_the_hosts_signals() {
        let (caller, before) = (thread_id(), (blocked_signals(), handlers()));
        set_thread_count(4).unwrap();
        meet_and(global(), 4, || {
            if thread_id() != caller {
                let blocked = blocked_signals();
                let sent = [libc::SIGINT, libc::SIGTERM, libc::SIGCHLD, libc::SIGALRM, libc::SIGUSR1];
                assert!(sent.iter().all(|signal| blocked.contains(signal)));
                let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
                assert!(!faults.iter().any(|signal| blocked.contains(signal)));
            }
        });
        assert_eq!((blocked_signals(), handlers()), before);
    }

    fn a_signal_neither_ends_a_callers_wait_nor_breaks_a_loop_in_its_handler() {
        static SUM: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn run_a_loop(_: i32) {
            forkpool::parallelize_1d(10, |index| _ = SUM.fetch_add(index, Relaxed));
        }
        handle(libc::SIGUSR1, run_a_loop);
        set_thread_count(2).unwrap();

        let (caller, sent) = (thread_id(), AtomicUsize::new(0));
        forkpool::parallelize_1d(2, |index| match index {
            0 => wait_until("the worker starts", || sent.load(Relaxed) > 0),
            _ => (0..10).for_each(|_| {
                // SAFETY: `tgkill` takes no pointers.
                unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), caller, libc::SIGUSR1) };
                let count = sent.fetch_add(1, Relaxed) + 1;
                wait_until("the handler runs", || SUM.load(Relaxed) == 45 * count);
                std::thread::sleep(Duration::from_millis(2));
            }),
        });
        assert_eq!(sent.into_inner(), 10);
    }

    fn a_loop_works_in_the_destructor_of_a_thread_local() {
        thread_local!(static LOCAL: LoopsWhenDropped = const { LoopsWhenDropped });
        set_thread_count(3).unwrap();
        // On a thread of the host's, then on the two workers.
        let touch_all = || meet_and(global(), 3, || LOCAL.with(|_| ()));
        std::thread::spawn(touch_all).join().unwrap();
        forkpool::shutdown();
        assert_eq!(DROPPED.load(Relaxed), 3);
    }

    fn a_loop_works_while_unwinding() {
        set_thread_count(3).unwrap();
        let unwound = std::panic::catch_unwind(|| {
            let _local = LoopsWhenDropped;
            std::panic::resume_unwind(Box::new(()));
        });
        assert!(unwound.is_err() && DROPPED.load(Relaxed) == 1);
        assert_full_width(global(), 3);
    }

    fn a_loop_works_at_exit() {
        // A panic here aborts, which fails the test.
        extern "C" fn run_a_loop() {
            assert_full_width(global(), 3);
        }
        set_thread_count(3).unwrap();
        assert_each_once(global(), 100);
        // SAFETY: the handler is a safe function.
        assert_eq!(unsafe { libc::atexit(run_a_loop) }, 0);
    }

    fn a_first_loop_works_on_a_small_stack() {
        set_thread_count(3).unwrap();
        let thread = std::thread::Builder::new().stack_size(64 << 10);
        thread.spawn(|| assert_each_once(global(), 1000)).unwrap().join().unwrap();
    }
}
