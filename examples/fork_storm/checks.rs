//! The checked work that the parent and its children both do. A check that fails panics.

use std::collections::BTreeSet;
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use forkpool::invoke::Invoker;
use forkpool::Pool;

use crate::form::Form;
use crate::sys;

/// The payload of a panic that is part of the storm.
pub struct Planned;

/// Runs work that ends only when each of the pool's `width` threads is in it.
pub fn all_threads_meet(pool: &Pool, form: Form, width: usize) {
    assert_eq!(pool.thread_count(), width, "the thread count");
    let (arrived, complete) = (Mutex::new(BTreeSet::new()), Condvar::new());
    form.run(pool, width, |_| {
        let mut threads = arrived.lock().unwrap();
        threads.insert(sys::thread_id());
        if threads.len() == width {
            drop(threads);
            complete.notify_all();
        } else {
            drop(complete.wait_while(threads, |threads| threads.len() < width));
        }
    });
    assert_eq!(
        arrived.into_inner().unwrap().len(),
        width,
        "threads that met"
    );
}

/// Runs work in which each task also calls `extra`.
pub fn each_index_runs_once(pool: &Pool, form: Form, range: usize, extra: impl Fn(usize) + Sync) {
    let runs: Vec<_> = (0..range).map(|_| AtomicU8::new(0)).collect();
    form.run(pool, range, |index| {
        runs[index].fetch_add(1, Relaxed);
        extra(index);
    });
    let wrong = runs.iter().position(|runs| runs.load(Relaxed) != 1);
    assert_eq!(wrong, None, "an index of {range} did not run once");
}

/// Runs work in which one task calls `raise`, which unwinds with [`Planned`].
pub fn panic_reaches_caller(pool: &Pool, form: Form, culprit: usize, raise: fn()) {
    let task = |index| (index == culprit).then(raise).unwrap_or_default();
    let result = catch_unwind(AssertUnwindSafe(|| form.run(pool, culprit + 8, task)));
    let payload = result.expect_err("the pool swallowed a panic");
    assert!(payload.is::<Planned>(), "the payload changed");
}

/// Unwinds without the panic hook.
pub fn unwind() {
    resume_unwind(Box::new(Planned));
}

forkpool::timed_fn! {
    fn double(number: u64) -> Result<(u64, u32), String> {
        Ok((2 * number, std::os::unix::process::parent_id()))
    }
}

/// An invoker with no deadline that a stopped run could reach.
pub fn patient_invoker() -> Invoker {
    let year = Duration::from_secs(365 * 24 * 3600);
    Invoker::builder().start_timeout(year).build()
}

pub fn own_worker_answers(invoker: &mut Invoker, number: u64) {
    let reply = invoker.call(double, &number, None).expect("the call");
    assert_eq!(reply.value, (2 * number, std::process::id()));
}
