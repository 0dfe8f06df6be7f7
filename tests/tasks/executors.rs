//! Tasks run on the threads that a host lends, and never depend on getting one.

use std::panic::{catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use forkpool::Pool;

use crate::shapes::{pause, stolen_join, Shape};
use crate::support::*;

isolated! {
    fn lent_threads_give_tasks_the_full_width_and_then_return() {
        let lent = Arc::new(Mutex::new(Vec::new()));
        let list = lent.clone();
        let spawn = move |job| {
            let thread = std::thread::Builder::new().name("lent".into());
            list.lock().unwrap().push(thread.spawn(job).unwrap());
        };
        let pool = Pool::builder().threads(8).executor(spawn).build().unwrap();
        let caller = thread_id();
        for shape in Shape::ALL {
            let is_lent = || assert!(thread_id() == caller || thread_name() == "lent");
            pool.install(|| shape.meet(8, is_lent));
            let next = || lent.lock().unwrap().pop();
            std::iter::from_fn(next).for_each(|thread| thread.join().unwrap());
        }
    }

    fn tasks_that_come_after_the_lent_threads_have_idled_get_them_too() {
        let builder = Pool::builder()
            .threads(4)
            .spin_time(Duration::from_micros(10));
        let pool = builder
            .executor(|job| drop(std::thread::spawn(job)))
            .build()
            .unwrap();
        for shape in Shape::ALL {
            let late = || {
                std::thread::sleep(Duration::from_millis(20));
                shape.meet(4, || ());
            };
            pool.join(late, || ());
            pool.install(|| stolen_join(|| (), late));
        }
    }

    fn a_panic_of_the_executor_leaves_no_task_running_and_the_pool_usable() {
        static REQUESTS_LEFT: AtomicIsize = AtomicIsize::new(0);
        let spawn = |job| match REQUESTS_LEFT.fetch_sub(1, SeqCst) {
            0 => resume_unwind(Box::new(())),
            _ => drop(std::thread::spawn(job)),
        };
        for (shape, requests) in Shape::ALL
            .into_iter()
            .flat_map(|s| [(s, 0), (s, 2), (s, 4)])
        {
            let builder = Pool::builder().threads(4).spin_time(Duration::ZERO);
            let (pool, running) = (
                builder.executor(spawn).build().unwrap(),
                AtomicIsize::new(0),
            );
            let leaf = |_| {
                running.fetch_add(1, SeqCst);
                pause();
                running.fetch_sub(1, SeqCst);
            };
            REQUESTS_LEFT.store(requests, SeqCst);
            let _ = catch_unwind(|| pool.install(|| shape.run(32, &leaf)));
            assert_eq!(running.load(SeqCst), 0, "{shape:?}");
            REQUESTS_LEFT.store(-1, SeqCst);
            pool.install(|| shape.meet(4, || ()));
        }
    }

    fn tasks_end_if_the_executor_runs_its_jobs_on_the_spot() {
        let before = thread_ids();
        let builder = Pool::builder().threads(4).spin_time(Duration::MAX);
        let pool = builder.executor(|job| job()).build().unwrap();
        pool.install(|| Shape::each(|shape| shape.assert_each_once(500)));
        assert_eq!(thread_ids(), before);
    }

    fn tasks_end_if_the_executor_drops_its_jobs() {
        let pool = Pool::builder().threads(4).executor(drop).build().unwrap();
        pool.install(|| Shape::each(Shape::assert_inline));
    }

    fn tasks_end_if_the_executor_keeps_its_jobs_until_the_pool_is_gone() {
        let jobs = Arc::new(Mutex::new(Vec::new()));
        let list = jobs.clone();
        let keep = move |job| list.lock().unwrap().push(job);
        let pool = Pool::builder().threads(4).executor(keep).build().unwrap();
        pool.install(|| Shape::each(Shape::assert_inline));
        drop(pool);
        let jobs = std::mem::take(&mut *jobs.lock().unwrap());
        assert_eq!(jobs.len(), 3);
        jobs.into_iter().for_each(|job| job());
    }
}
