//! A handle's count, its lock, and its life across forks.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::thread::{scope, sleep};
use std::time::Duration;

use support::c::{self, live_threads, Handle};
use support::{in_child, isolated, wait_until, Child, Ending};

static HEAP_FORBIDDEN: AtomicBool = AtomicBool::new(false);

/// Ends the process with status 3 if the heap is used while that is forbidden.
struct Heap;

impl Heap {
    fn check() {
        if HEAP_FORBIDDEN.load(SeqCst) {
            // SAFETY: it takes no pointers.
            unsafe { libc::_exit(3) };
        }
    }
}

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        Self::check();
        // SAFETY: the conditions are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        Self::check();
        // SAFETY: the conditions are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static HEAP: Heap = Heap;

/// Runs `body` while another thread is in the middle of a call on `handle`.
fn while_busy(handle: &Handle, body: impl FnOnce()) {
    let (entered, over) = (AtomicBool::new(false), AtomicBool::new(false));
    scope(|scope| {
        scope.spawn(|| {
            handle.run(2, |_, _| {
                entered.store(true, SeqCst);
                while !over.load(SeqCst) {
                    sleep(Duration::from_millis(1));
                }
            });
        });
        wait_until("the call began", || entered.load(SeqCst));
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
        over.store(true, SeqCst);
        result.unwrap();
    });
}

isolated! {
    fn a_null_handle_is_a_pool_of_one() {
        let before = live_threads();
        let null = Handle::NULL;
        null.assert_inline();
        assert_eq!([null.count(), null.set_count(4)], [1, 1]);
        null.release();
        // SAFETY: there is no executor.
        assert!(!unsafe { null.update(None, std::ptr::null_mut()) });
        assert_eq!(live_threads(), before);
    }

    fn the_count_is_clamped_to_that_at_creation_which_zero_restores() {
        let handle = Handle::new(4);
        for (asked, expected) in [(9, 4), (2, 2), (3, 3), (1, 1), (0, 4), (usize::MAX, 4)] {
            assert_eq!([handle.set_count(asked), handle.count()], [expected; 2]);
            handle.assert_width(expected);
        }
    }

    fn zero_creates_the_default_count_and_too_many_create_nothing() {
        let processors = std::thread::available_parallelism().unwrap().get();
        assert_eq!(Handle::new(0).count(), processors);
        std::env::set_var("FORKPOOL_NUM_THREADS", "5");
        assert_eq!(Handle::new(0).count(), 5);
        assert_eq!(Handle::new(4096).count(), 4096);
        assert!(Handle::new(4097).0.is_null() && Handle::new(usize::MAX).0.is_null());
    }

    fn the_environment_sets_a_handles_spin_time() {
        std::env::set_var("FORKPOOL_SPIN_MICROS", "600000000");
        support::threads::assert_keeps_spinning(|| {
            let handle = Handle::new(2);
            handle.assert_width(2);
            handle
        });
    }

    fn threads_start_with_the_first_loop_and_end_with_the_handle() {
        let before = live_threads();
        let handle = Handle::new(3);
        assert_eq!(live_threads(), before);
        handle.assert_width(3);
        drop(handle);
        wait_until("the threads ended", || live_threads() == before);
    }

    fn calls_on_one_handle_never_overlap() {
        for handle in [Handle::new(1), Handle::new(3), Handle::global()] {
            let running: [AtomicUsize; 3] = Default::default();
            let call = |caller: usize, range| {
                handle.run(range, |_, _| {
                    running[caller].fetch_add(1, SeqCst);
                    sleep(Duration::from_micros(50));
                    let others = [1, 2].map(|step| running[(caller + step) % 3].load(SeqCst));
                    assert_eq!(others, [0, 0]);
                    running[caller].fetch_sub(1, SeqCst);
                });
            };
            scope(|scope| {
                for caller in 0..3 {
                    scope.spawn(move || (0..20).for_each(|round| call(caller, 1 + round % 4)));
                }
            });
        }
    }

    fn with_lock_elision_only_calls_of_one_item_or_one_thread_overlap() {
        // SAFETY: it takes no pointers.
        unsafe { support::c::forkpool_set_lock_elision(1) };
        for (threads, items, expected) in [(1, 5, true), (3, 1, true), (3, 2, false)] {
            let handle = Handle::new(threads);
            let (first_is_in, second_ran) = (AtomicBool::new(false), AtomicBool::new(false));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    wait_until("the first call began", || first_is_in.load(SeqCst));
                    handle.run(items, |_, _| second_ran.store(true, SeqCst));
                });
                handle.run(items, |_, _| {
                    first_is_in.store(true, SeqCst);
                    match expected {
                        true => wait_until("the second call ran", || second_ran.load(SeqCst)),
                        false => std::thread::sleep(std::time::Duration::from_millis(50)),
                    }
                    assert_eq!(second_ran.load(SeqCst), expected);
                });
            });
        }
    }

    fn a_waiting_call_goes_before_the_next_one_of_a_busy_caller() {
        let (handle, waiter, ran) = (Handle::new(1), AtomicI32::new(0), AtomicBool::new(false));
        let is_blocked = || {
            let stat = format!("/proc/self/task/{}/stat", waiter.load(SeqCst));
            std::fs::read_to_string(stat).is_ok_and(|stat| stat.contains(") S "))
        };
        for _ in 0..10 {
            scope(|scope| {
                handle.run(1, |_, _| {
                    scope.spawn(|| {
                        waiter.store(c::thread_id(), SeqCst);
                        handle.run(1, |_, _| ran.store(true, SeqCst));
                    });
                    wait_until("the other caller waits", is_blocked);
                });
                handle.run(1, |_, _| assert!(ran.swap(false, SeqCst)));
            });
            waiter.store(0, SeqCst);
        }
    }

    fn a_nested_call_runs_inline_on_any_handle() {
        let handles = [Handle::new(1), Handle::new(3), Handle::global(), Handle::NULL];
        let nest = || handles.iter().for_each(Handle::assert_inline);
        for outer in &handles {
            [1, 4].into_iter().for_each(|range| outer.run(range, |_, _| nest()));
        }
        forkpool::parallelize_1d(4, |_| nest());
    }

    fn two_handles_nested_in_opposite_orders_do_not_deadlock() {
        let (a, b, inside) = (Handle::new(2), Handle::new(2), AtomicUsize::new(0));
        let nest = |outer: &Handle, inner: &Handle| {
            outer.run(1, |_, _| {
                inside.fetch_add(1, SeqCst);
                wait_until("both hold their handle", || inside.load(SeqCst) == 2);
                inner.assert_inline();
                inner.set_count(0);
                inner.release();
            });
        };
        scope(|scope| {
            scope.spawn(|| nest(&a, &b));
            nest(&b, &a);
        });
    }

    fn a_count_never_falls_under_a_running_call() {
        let handle = Handle::new(3);
        scope(|scope| {
            while_busy(&handle, || {
                scope.spawn(|| assert_eq!(handle.set_count(1), 1));
                sleep(Duration::from_millis(20));
                assert_eq!(handle.count(), 3);
            });
        });
        assert_eq!([handle.count(), handle.set_count(0)], [1, 3]);
        handle.run(6, |_, _| assert_eq!([handle.set_count(1), handle.count()], [3, 3]));
    }

    fn a_task_may_create_change_and_destroy_a_handle() {
        Handle::new(2).run(4, |_, _| {
            let own = Handle::new(4);
            assert_eq!(own.set_count(3), 3);
            own.assert_inline();
        });
    }

    fn a_handle_works_at_full_width_three_generations_down_and_can_be_destroyed_there() {
        fn descend(handle: &Handle, generations: usize) {
            handle.assert_width(3);
            if generations > 0 {
                in_child(|| {
                    descend(handle, generations - 1);
                    drop(Handle(handle.0));
                    wait_until("the child's threads ended", || live_threads() == 1);
                });
                handle.assert_width(3);
            }
        }
        let handle = Handle::new(4);
        handle.set_count(3);
        descend(&handle, 3);
        in_child(|| drop(Handle(handle.0)));
    }

    fn a_child_gets_a_free_lock_although_the_parent_held_it() {
        forkpool::set_thread_count(3).unwrap();
        for handle in [Handle::new(3), Handle::global()] {
            while_busy(&handle, || {
                in_child(|| {
                    handle.assert_width(3);
                    assert_eq!(handle.set_count(2), 2);
                    drop(Handle(handle.0));
                });
            });
        }
    }

    fn a_child_that_a_task_forked_runs_its_calls_inline() {
        let (handle, arrived) = (Handle::new(2), AtomicUsize::new(0));
        handle.run(2, |_, _| {
            arrived.fetch_add(1, SeqCst);
            wait_until("both threads came", || arrived.load(SeqCst) == 2);
            in_child(|| handle.assert_inline());
        });
        handle.assert_width(2);
    }

    fn a_child_of_a_raw_fork_runs_inline_and_leaves_the_heap_alone() {
        let (used, unused) = (Handle::new(3), Handle::new(3));
        while_busy(&used, || {
            // SAFETY: with these arguments `clone` is a fork that runs no handlers, as `_Fork` is.
            let pid = unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) };
            if pid == 0 {
                // SAFETY: it takes no pointers.
                unsafe { libc::alarm(60) };
                HEAP_FORBIDDEN.store(true, SeqCst);
                for pointer in [used.0, unused.0, pthreadpool::global()] {
                    let handle = Handle(pointer);
                    handle.assert_inline();
                    assert_eq!([handle.set_count(1), handle.count()], [1, 1]);
                    handle.release();
                }
                assert!(Handle::new(2).0.is_null());
                // SAFETY: they take no pointers.
                unsafe {
                    c::forkpool_no_pool_enter();
                    c::forkpool_no_pool_leave();
                    c::forkpool_set_thread_count(2);
                    c::forkpool_shutdown();
                    libc::_exit(0);
                }
            }
            assert_eq!(Child(pid as libc::pid_t).wait(), Ending::Exited(0));
        });
    }
}
