//! What the builder sets.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use forkpool::{global, Error, Pool};

use crate::support::*;

/// What `observe` returns on each of the pool's workers.
fn on_workers<T: Ord + Send>(pool: &Pool, observe: impl Fn() -> T + Sync) -> Vec<T> {
    let (caller, seen) = (thread_id(), Mutex::new(Vec::new()));
    meet_and(pool, pool.thread_count(), || {
        if thread_id() != caller {
            seen.lock().unwrap().push(observe());
        }
    });
    let mut seen = seen.into_inner().unwrap();
    seen.sort();
    seen
}

isolated! {
    fn workers_are_named_and_numbered() {
        assert_eq!(on_workers(&Pool::new(3).unwrap(), thread_name), ["forkpool-1", "forkpool-2"]);
        assert_eq!(on_workers(&Pool::new(102).unwrap(), thread_name)[..3], ["forkpool-1", "forkpool-10", "forkpool-100"]);
        let named = |name| Pool::builder().threads(2).thread_name(name).build().unwrap();
        assert_eq!(on_workers(&named("gemm"), thread_name), ["gemm-1"]);
        assert_eq!(on_workers(&named("ééééééééé"), thread_name), ["ééééééé"]);
    }

    fn workers_get_the_stack_that_was_asked_for() {
        let stack_size = || {
            let mut size = 0;
            // SAFETY: the attributes are filled in before they are read and destroyed.
            unsafe {
                let mut attributes = std::mem::zeroed();
                libc::pthread_getattr_np(libc::pthread_self(), &mut attributes);
                libc::pthread_attr_getstacksize(&attributes, &mut size);
                libc::pthread_attr_destroy(&mut attributes);
            }
            size
        };
        let sized = |bytes| Pool::builder().threads(2).stack_size(bytes).build().unwrap();
        assert!(on_workers(&sized(40 << 20), stack_size)[0] >= 40 << 20);
        assert_full_width(&sized(0), 2);
    }

    fn a_loop_finishes_when_no_thread_can_start() {
        let pool = Pool::builder().threads(6).stack_size(usize::MAX).build().unwrap();
        assert_each_once(&pool, 1000);
        assert_eq!((pool.thread_count(), pool.available_threads()), (6, 1));
    }

    fn the_start_hook_runs_once_on_each_worker_and_may_panic_or_loop() {
        let started = Arc::new(Mutex::new(Vec::new()));
        let log = started.clone();
        let hook = move |worker| {
            assert_inline(global());
            log.lock().unwrap().push((thread_id(), worker));
            std::panic::resume_unwind(Box::new(()));
        };
        let pool = Pool::builder().threads(4).on_thread_start(hook).build().unwrap();
        let workers = on_workers(&pool, thread_id);
        assert_full_width(&pool, 4);
        let (threads, numbers): (BTreeSet<_>, Vec<_>) = started.lock().unwrap().iter().copied().unzip();
        assert!(threads.iter().eq(&workers));
        assert_eq!((numbers.len(), BTreeSet::from_iter(numbers)), (3, [1, 2, 3].into()));
    }

    fn the_caller_does_not_wait_for_a_worker_that_claimed_nothing() {
        static GATE: Mutex<()> = Mutex::new(());
        let builder = Pool::builder().threads(3).on_thread_start(|_| drop(GATE.lock()));
        let (pool, closed) = (builder.build().unwrap(), GATE.lock());
        assert_each_once(&pool, 1000);
        drop(closed);
    }

    fn pinned_workers_have_one_processor_each_and_the_caller_keeps_all() {
        let (all, pool) = (affinity(), Pool::builder().pin_threads(true).build().unwrap());
        let masks = on_workers(&pool, affinity);
        assert!(masks.iter().all(|mask| mask.len() == 1 && all.contains(&mask[0])));
        assert_eq!(BTreeSet::from_iter(&masks).len(), pool.thread_count() - 1);
        assert_eq!(affinity(), all);
    }

    fn physical_cores_only_counts_each_core_once() {
        let siblings = |cpu| std::fs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
        // Where the system does not tell, as under gVisor, each processor counts.
        let cores: BTreeSet<_> = affinity().into_iter().map(|cpu| siblings(cpu).map_err(|_| cpu)).collect();
        let pool = Pool::builder().physical_cores_only(true).build().unwrap();
        assert_eq!(pool.thread_count(), cores.len().min(forkpool::thread_count()));
    }

    fn idle_workers_go_to_sleep() {
        for builder in [Pool::builder(), Pool::builder().spin_time(Duration::ZERO)] {
            let pool = builder.threads(5).build().unwrap();
            for worker in on_workers(&pool, thread_id) {
                wait_until("the worker sleeps", || is_asleep(worker));
            }
            assert_full_width(&pool, 5);
        }
    }

    fn a_loop_can_cut_short_an_endless_spin_and_so_can_a_drop() {
        let pool = Pool::builder().threads(2).spin_time(Duration::MAX).build().unwrap();
        let worker = on_workers(&pool, thread_id)[0];
        pool.over(forkpool::indices(2)).sleep_after().for_each(|_| ());
        wait_until("the worker sleeps", || is_asleep(worker));
        assert_full_width(&pool, 2);
    }

    fn the_environment_sets_the_spin_time_of_a_pool_that_chooses_none() {
        let started = |builder: forkpool::PoolBuilder| {
            let pool = builder.threads(2).build().unwrap();
            (on_workers(&pool, thread_id)[0], pool)
        };
        for endless in ["600000000", " 600000000\r\n", "18446744073709551615"] {
            std::env::set_var("FORKPOOL_SPIN_MICROS", endless);
            assert_keeps_spinning(|| started(Pool::builder()));
        }
        let (worker, _pool) = started(Pool::builder().spin_time(Duration::from_micros(5)));
        wait_until("the builder's time is over", || is_asleep(worker));
        for value in ["0", "", "-1", "600000000 s"] {
            std::env::set_var("FORKPOOL_SPIN_MICROS", value);
            let (worker, _pool) = started(Pool::builder());
            wait_until("the worker sleeps", || is_asleep(worker));
        }
    }

    fn the_global_pool_is_configured_once() {
        assert_each_once(global(), 100);
        let builder = Pool::builder().threads(2).thread_name("main");
        builder.clone().build_global().unwrap();
        assert_eq!(on_workers(global(), thread_name), ["main-1"]);
        assert_eq!(builder.threads(3).build_global(), Err(Error::AlreadyConfigured));
        assert_eq!(forkpool::thread_count(), 2);
    }
}
