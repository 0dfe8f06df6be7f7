//! A pool on threads that the host lends.

use std::panic::{catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use forkpool::Pool;

use crate::support::*;

isolated! {
    fn lent_threads_give_the_full_width_up_to_256() {
        for threads in [2, 9, 70, 256] {
            let lent = Arc::new(Mutex::new(Vec::new()));
            let list = lent.clone();
            let spawn = move |errand| list.lock().unwrap().push(std::thread::spawn(errand));
            let pool = Pool::builder().threads(threads).executor(spawn).build().unwrap();
            for _ in 0..2 {
                assert_full_width(&pool, threads);
                // Each errand returns by itself.
                lent.lock().unwrap().drain(..).for_each(|thread| thread.join().unwrap());
            }
        }
    }

    fn an_errand_may_be_run_on_the_spot() {
        let before = thread_ids();
        let builder = Pool::builder().threads(20).spin_time(std::time::Duration::MAX);
        let pool = builder.executor(|errand| errand()).build().unwrap();
        (0..100).for_each(|range| assert_each_once(&pool, range));
        assert_eq!(thread_ids(), before);
    }

    fn an_errand_may_be_run_after_the_pool_is_gone() {
        let errands = Arc::new(Mutex::new(Vec::new()));
        let list = errands.clone();
        let keep = move |errand| list.lock().unwrap().push(errand);
        let pool = Pool::builder().threads(20).executor(keep).build().unwrap();
        (0..100).for_each(|range| assert_each_once(&pool, range));
        drop(pool);
        let errands = std::mem::take(&mut *errands.lock().unwrap());
        assert_eq!(errands.len(), 19);
        errands.into_iter().for_each(|errand| errand());
    }

    fn a_worker_whose_errand_was_dropped_is_asked_for_again() {
        static REFUSAL: Mutex<Option<fn()>> = Mutex::new(None);
        let spawn = |errand| {
            let refusal = *REFUSAL.lock().unwrap();
            refusal.map_or_else(|| drop(std::thread::spawn(errand)), |refuse| refuse());
        };
        let refusals: [fn(); 2] = [|| (), || resume_unwind(Box::new(()))];
        for (refusal, panics) in refusals.into_iter().zip([false, true]) {
            let pool = Pool::builder().threads(2).executor(spawn).build().unwrap();
            *REFUSAL.lock().unwrap() = Some(refusal);
            assert_eq!(catch_unwind(|| assert_each_once(&pool, 100)).is_err(), panics);
            *REFUSAL.lock().unwrap() = None;
            assert_full_width(&pool, 2);
        }
    }
}
