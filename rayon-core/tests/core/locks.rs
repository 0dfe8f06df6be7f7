//! A lock held around an inner parallel call does not deadlock on itself.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rayon::prelude::*;

use crate::support::{isolated, wait_until};
use crate::{global, pool};

/// Slow enough that idle threads steal some, and the thread that holds the lock has to wait.
fn item() {
    std::thread::sleep(Duration::from_micros(100));
}

/// Each way to start parallel work and wait for it.
const CALLS: [fn(&(dyn Fn() + Sync)); 5] = [
    |task| (0..8).into_par_iter().for_each(|_| task()),
    |task| (0..8).par_bridge().for_each(|_| task()),
    |task| rayon::scope(|scope| (0..8).for_each(|_| scope.spawn(|_| task()))),
    |task| rayon::scope_fifo(|scope| (0..8).for_each(|_| scope.spawn_fifo(|_| task()))),
    |task| rayon::in_place_scope(|scope| (0..8).for_each(|_| scope.spawn(|_| task()))),
];

fn every_pair_of_calls() {
    for (outer, inner) in CALLS
        .iter()
        .flat_map(|outer| CALLS.map(|inner| (outer, inner)))
    {
        for _ in 0..4 {
            let (mutex, once) = (Mutex::new(0), OnceLock::new());
            outer(&|| {
                once.get_or_init(|| inner(&item));
                let mut count = mutex.lock().unwrap();
                inner(&item);
                *count += 1;
            });
            assert_eq!(mutex.into_inner().unwrap(), 8);
        }
    }
}

isolated! {
    fn a_lock_around_an_inner_call_is_safe_on_the_global_pool() {
        global(12);
        every_pair_of_calls();
    }

    fn a_lock_around_an_inner_call_is_safe_in_an_installed_pool() {
        pool(12).install(every_pair_of_calls);
    }

    fn a_waiting_thread_leaves_detached_and_outer_jobs_alone() {
        static LOCK: Mutex<()> = Mutex::new(());
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let job = || {
            let _held = LOCK.lock().unwrap();
            RUNS.fetch_add(1, SeqCst);
        };
        pool(1).scope(|outer| {
            let _held = LOCK.lock().unwrap();
            let queue = || {
                rayon::spawn(job);
                rayon::spawn_fifo(job);
                outer.spawn(move |_| job());
            };
            rayon::join(queue, queue);
            rayon::scope(|inner| {
                inner.spawn(|_| queue());
                queue();
            });
        });
        wait_until("every job ran", || RUNS.load(SeqCst) == 12);
    }
}
