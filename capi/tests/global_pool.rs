//! The functions of `forkpool.h`, and the handle that the rlib gives to Rust.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod support;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::Mutex;

use support::c::{self, live_threads, thread_id, Handle};
use support::{in_child, isolated, wait_until};

/// The threads that `run` has in its task at once, of which there must be three.
fn three_threads_of(run: impl Fn(&(dyn Fn() + Sync))) -> BTreeSet<libc::pid_t> {
    let threads = Mutex::new(BTreeSet::new());
    run(&|| {
        threads.lock().unwrap().insert(thread_id());
        wait_until("three threads came", || threads.lock().unwrap().len() == 3);
    });
    threads.into_inner().unwrap()
}

fn set_count(threads: usize) -> i32 {
    // SAFETY: it takes no pointers.
    unsafe { c::forkpool_set_thread_count(threads) }
}

isolated! {
    fn an_installed_pool_does_not_stand_in_for_the_global_one() {
        let installed = forkpool::Pool::new(1).unwrap();
        installed.install(|| {
            assert_eq!(set_count(3), 0);
            three_threads_of(|task| Handle::global().run(3, |_, _| task()));
        });
        assert_eq!((forkpool::thread_count(), installed.thread_count()), (3, 1));
    }

    fn the_handle_runs_on_the_threads_of_parallelize_1d_also_in_a_child() {
        forkpool::set_thread_count(3).unwrap();
        let handle = Handle::global();
        // SAFETY: it takes no pointers.
        assert_eq!(handle.0, unsafe { c::forkpool_global() });
        let compare = || {
            let rust = three_threads_of(|task| forkpool::parallelize_1d(3, |_| task()));
            assert_eq!(three_threads_of(|task| handle.run(3, |_, _| task())), rust);
        };
        compare();
        in_child(compare);
    }

    fn a_handle_keeps_its_count_and_never_exceeds_it() {
        set_count(3);
        let handle = Handle::global();
        for (threads, width) in [(6, 3), (2, 2), (1, 1), (3, 3)] {
            assert_eq!(set_count(threads), 0);
            assert_eq!(handle.count(), 3);
            handle.assert_width(width);
            assert_eq!(Handle::global().count(), threads);
            Handle::global().assert_width(threads);
        }
        assert_eq!([handle.set_count(2), forkpool::thread_count()], [2, 3]);
        handle.assert_width(2);
    }

    fn indices_stay_below_the_reported_count_while_the_pool_is_resized() {
        let over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for threads in [1, 6, 2, 5].into_iter().cycle().take_while(|_| !over.load(SeqCst)) {
                    set_count(threads);
                    std::thread::sleep(std::time::Duration::from_micros(200));
                }
            });
            for _ in 0..60 {
                let handle = Handle::global();
                let scratch = Vec::from_iter((0..handle.count()).map(|_| AtomicUsize::new(0)));
                std::thread::sleep(std::time::Duration::from_micros(300));
                handle.run(16, |thread, _| {
                    scratch[thread].fetch_add(1, SeqCst);
                    std::thread::sleep(std::time::Duration::from_micros(50));
                });
                assert_eq!(scratch.into_iter().map(AtomicUsize::into_inner).sum::<usize>(), 16);
            }
            over.store(true, SeqCst);
        });
    }

    fn under_the_guard_the_handle_is_null_and_every_loop_is_inline() {
        set_count(3);
        let (global, own) = (Handle::global(), Handle::new(3));
        let is_null = || pthreadpool::global().is_null();
        // SAFETY: they take no pointers.
        unsafe {
            c::forkpool_no_pool_enter();
            c::forkpool_no_pool_enter();
            c::forkpool_no_pool_leave();
            assert!(c::forkpool_global().is_null() && forkpool::available_threads() == 1);
            global.assert_inline();
            own.assert_inline();
            assert!(!std::thread::spawn(is_null).join().unwrap());
            c::forkpool_no_pool_leave();
            assert!(!is_null());

            // A leave too many does not take Rust's guard.
            let guard = forkpool::no_pool();
            c::forkpool_no_pool_leave();
            assert!(is_null());
            drop(guard);
        }
        global.assert_width(3);
    }

    fn a_refused_count_says_why_and_changes_nothing() {
        assert_eq!([set_count(4096), Handle::global().count() as i32], [0, 4096]);
        assert_eq!([set_count(3), set_count(4097)], [0, 1]);
        Handle::global().run(3, |_, _| assert_eq!(set_count(2), 2));
        // SAFETY: it takes no pointers.
        assert_eq!(unsafe { c::forkpool_thread_count() }, 3);
    }

    fn shutdown_ends_the_threads_and_the_handle_starts_them_again() {
        set_count(3);
        let (before, handle) = (live_threads(), Handle::global());
        for _ in 0..2 {
            handle.assert_width(3);
            // SAFETY: it takes no pointers.
            unsafe { c::forkpool_shutdown() };
            wait_until("the threads ended", || live_threads() == before);
        }
    }
}
