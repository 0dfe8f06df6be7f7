//! Handles whose threads the host lends.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod support;

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use support::c::{self, live_threads, Callbacks, ExecutorTask, Handle};
use support::{in_child, isolated, wait_until};

#[derive(Clone, Copy)]
enum Manner {
    OnNewThreads,
    Inline,
    WhenTold,
}

struct Host {
    manner: Manner,
    threads: AtomicI32,
    /// Of either callback.
    calls: AtomicUsize,
    scheduled: AtomicUsize,
    finished: AtomicUsize,
    queue: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

const CALLBACKS: Callbacks = Callbacks {
    num_threads: Some(num_threads),
    schedule: Some(schedule),
};

extern "C" fn num_threads(host: *mut c_void) -> c_int {
    Host::called(host).threads.load(SeqCst)
}

extern "C" fn schedule(host: *mut c_void, context: *mut c_void, task: ExecutorTask) {
    let (host, context) = (Host::called(host), context as usize);
    host.scheduled.fetch_add(1, SeqCst);
    let run = move || {
        // SAFETY: it runs once, with its context.
        unsafe { task(context as *mut c_void) };
        host.finished.fetch_add(1, SeqCst);
    };
    match host.manner {
        Manner::OnNewThreads => drop(std::thread::spawn(run)),
        Manner::Inline => run(),
        Manner::WhenTold => host.queue.lock().unwrap().push(Box::new(run)),
    }
}

impl Host {
    fn new(manner: Manner, threads: i32) -> &'static Self {
        Box::leak(Box::new(Self {
            manner,
            threads: threads.into(),
            calls: 0.into(),
            scheduled: 0.into(),
            finished: 0.into(),
            queue: Mutex::default(),
        }))
    }

    fn called(context: *mut c_void) -> &'static Self {
        // SAFETY: every context is a leaked host.
        let host = unsafe { &*context.cast::<Self>() };
        host.calls.fetch_add(1, SeqCst);
        host
    }

    fn context(&'static self) -> *mut c_void {
        ptr::from_ref(self).cast_mut().cast()
    }

    fn handle(&'static self, threads: usize) -> Handle {
        // SAFETY: the host lives for ever.
        unsafe { Handle::lent(Some(&CALLBACKS), self.context(), threads) }
    }

    fn lend_to(&'static self, handle: &Handle) -> bool {
        // SAFETY: the host lives for ever.
        unsafe { handle.update(Some(&CALLBACKS), self.context()) }
    }

    fn wait_for_threads(&self) {
        let returned = || self.finished.load(SeqCst) == self.scheduled.load(SeqCst);
        wait_until("the lent threads returned", returned);
    }

    fn run_queue(&self) {
        let queue = std::mem::take(&mut *self.queue.lock().unwrap());
        assert!(!queue.is_empty());
        queue.into_iter().for_each(|task| task());
    }

    /// Asserts that `body` does not call this host.
    #[track_caller]
    fn assert_unused_in(&self, body: impl FnOnce()) {
        let before = self.calls.load(SeqCst);
        body();
        assert_eq!(self.calls.load(SeqCst), before);
    }
}

#[track_caller]
fn assert_each_item_runs_once(handle: &Handle) {
    let runs: [AtomicUsize; 100] = std::array::from_fn(|_| 0.into());
    handle.run(runs.len(), |thread, item| {
        assert!(thread < handle.count());
        runs[item].fetch_add(1, SeqCst);
    });
    assert_eq!(runs.map(AtomicUsize::into_inner), [1; 100]);
}

isolated! {
    fn a_host_that_is_asked_for_its_threads_may_use_the_handle() {
        static HANDLE: std::sync::OnceLock<&Handle> = std::sync::OnceLock::new();
        extern "C" fn reentrant(host: *mut c_void) -> c_int {
            HANDLE.get().inspect(|handle| handle.assert_inline());
            num_threads(host)
        }
        const REENTRANT: Callbacks = Callbacks { num_threads: Some(reentrant), ..CALLBACKS };
        let host = Host::new(Manner::OnNewThreads, 2);
        // SAFETY: the host lives for ever.
        let handle = unsafe { Handle::lent(Some(&REENTRANT), host.context(), 3) };
        HANDLE.get_or_init(|| Box::leak(Box::new(handle))).assert_width(3);
    }

    fn the_count_is_the_caller_and_the_executors_threads_within_the_maximum() {
        std::env::set_var("FORKPOOL_NUM_THREADS", "4");
        let cases = [(2, 8, 3), (7, 2, 2), (0, 4, 1), (-1, 4, 1), (9, 0, 4), (1, 0, 2), (2, !0, 3)];
        for (lent, most, expected) in cases {
            let handle = Host::new(Manner::OnNewThreads, lent).handle(most);
            assert_eq!([handle.count(), handle.set_count(99)], [expected; 2]);
            handle.assert_width(expected);
        }
    }

    fn each_call_asks_how_many_threads_there_are() {
        let host = Host::new(Manner::OnNewThreads, 3);
        let handle = host.handle(4);
        for (lent, width) in [(1, 2), (0, 1), (9, 4)] {
            host.threads.store(lent, SeqCst);
            handle.assert_width(width);
        }
    }

    fn without_an_executor_the_handle_has_its_own_threads() {
        let incomplete = Callbacks { schedule: None, ..CALLBACKS };
        for callbacks in [None, Some(&incomplete)] {
            // SAFETY: there is no executor.
            unsafe { Handle::lent(callbacks, ptr::null_mut(), 3) }.assert_width(3);
        }
    }

    fn an_executor_may_run_its_tasks_inline() {
        let before = live_threads();
        let host = Host::new(Manner::Inline, 3);
        let handle = host.handle(4);
        (0..20).for_each(|_| assert_each_item_runs_once(&handle));
        handle.run(4, |_, _| handle.assert_inline());
        assert!(host.finished.load(SeqCst) >= 20);
        assert_eq!(live_threads(), before);
    }

    fn an_executor_may_run_its_tasks_late_even_after_the_handle_is_gone() {
        let before = live_threads();
        let host = Host::new(Manner::WhenTold, 3);
        let handle = host.handle(4);
        (0..20).for_each(|_| assert_each_item_runs_once(&handle));
        assert_eq!(host.scheduled.load(SeqCst), 3);
        host.run_queue();

        // In the middle of another call, after a release, and after the end.
        handle.run(8, |_, item| {
            if item == 0 {
                std::thread::spawn(|| host.run_queue()).join().unwrap();
            }
        });
        assert_each_item_runs_once(&handle);
        handle.release();
        assert_each_item_runs_once(&handle);
        drop(handle);
        host.assert_unused_in(|| host.run_queue());
        assert_eq!(live_threads(), before);
    }

    fn released_threads_are_asked_for_again_by_the_next_call() {
        let host = Host::new(Manner::WhenTold, 2);
        let handle = host.handle(3);
        for round in 1..4 {
            assert_each_item_runs_once(&handle);
            assert_eq!(host.scheduled.load(SeqCst), 2 * round);
            handle.release();
        }

        let host = Host::new(Manner::OnNewThreads, 2);
        let handle = host.handle(3);
        for _ in 0..3 {
            handle.assert_width(3);
            handle.release();
            host.wait_for_threads();
        }
    }

    fn the_yield_and_dont_spin_flags_both_skip_the_spin() {
        let host = Host::new(Manner::WhenTold, 1);
        let handle = host.handle(2);
        // Load only lengthens a try, so the quickest shows whether the thread had to spin.
        let quickest_return = |flags| {
            let time = |_| {
                handle.run_with_flags(2, flags, |_, _| ());
                let started = Instant::now();
                host.run_queue();
                started.elapsed()
            };
            (0..200).map(time).min().unwrap_or(Duration::MAX)
        };
        let spin = quickest_return(0);
        for flag in [c::YIELD_WORKERS, c::DONT_SPIN_WORKERS] {
            assert!(quickest_return(flag) < spin / 2, "flag {flag}, spin {spin:?}");
        }
    }

    fn an_update_swaps_the_executor_unless_it_is_the_same() {
        let before = live_threads();
        let [first, second] = [2, 1].map(|threads| Host::new(Manner::OnNewThreads, threads));
        let handle = Handle::new(3);
        handle.assert_width(3);
        assert!(first.lend_to(&handle) && !first.lend_to(&handle));
        wait_until("its own threads ended", || live_threads() == before);
        handle.assert_width(3);
        assert!(first.scheduled.load(SeqCst) >= 2);

        handle.run(1, |_, _| assert!(!second.lend_to(&handle)));
        assert!(second.lend_to(&handle) && !second.lend_to(&Handle::global()));
        first.assert_unused_in(|| handle.assert_width(2));
        first.wait_for_threads();

        // SAFETY: there is no executor.
        assert!(unsafe { handle.update(None, ptr::null_mut()) });
        second.assert_unused_in(|| handle.assert_width(3));
    }

    fn a_task_that_a_child_finds_in_the_executors_queue_does_nothing() {
        let host = Host::new(Manner::WhenTold, 1);
        let (handle, runs) = (host.handle(2), AtomicUsize::new(0));
        handle.run(8, |_, _| {
            if runs.fetch_add(1, SeqCst) == 0 {
                in_child(|| {
                    // On a thread that is not itself in a task.
                    std::thread::spawn(|| host.run_queue()).join().unwrap();
                    assert_eq!(runs.load(SeqCst), 1);
                });
            }
        });
        assert_eq!(runs.into_inner(), 8);
    }

    fn a_child_starts_its_own_threads_until_it_is_given_an_executor() {
        let host = Host::new(Manner::WhenTold, 2);
        let handle = host.handle(3);
        assert_each_item_runs_once(&handle);
        in_child(|| {
            host.assert_unused_in(|| {
                handle.assert_width(3);
                handle.release();
            });
            // The same one counts as new.
            assert!(host.lend_to(&handle));
            wait_until("its own threads ended", || live_threads() == 1);
            assert_each_item_runs_once(&handle);
            assert_eq!((host.scheduled.load(SeqCst), live_threads()), (4, 1));
        });
        in_child(|| host.assert_unused_in(|| drop(Handle(handle.0))));
    }
}
