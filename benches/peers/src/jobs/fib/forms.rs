//! Fibonacci numbers with a `join` at every node. `benches/rayon` uses this file too.

use std::cell::RefCell;

/// The `n`th number, computed by a plain loop.
pub fn expected(n: u32) -> u64 {
    (0..n).fold((0, 1), |(a, b), _| (b, a + b)).0
}

pub fn rayon(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = rayon::join(|| rayon(n - 1), || rayon(n - 2));
    a + b
}

pub fn chili_pool(threads: usize) -> &'static chili::ThreadPool {
    Box::leak(Box::new(chili::ThreadPool::with_config(chili::Config {
        thread_count: threads.try_into().ok(),
        ..Default::default()
    })))
}

/// All of a thread's calls use one scope. A new scope wakes chili's timer thread and shares its first
/// `join` at once, which takes several times as long as fib-15 itself.
pub fn on_chili(pool: &'static chili::ThreadPool, n: u32) -> u64 {
    thread_local! {
        static SCOPE: RefCell<Option<chili::Scope<'static>>> = const { RefCell::new(None) };
    }
    SCOPE.with_borrow_mut(|scope| chili(scope.get_or_insert_with(|| pool.scope()), n))
}

fn chili(scope: &mut chili::Scope<'_>, n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = scope.join(|scope| chili(scope, n - 1), |scope| chili(scope, n - 2));
    a + b
}

#[cfg(feature = "forte")]
pub fn forte_pool(threads: usize) -> &'static forte::ThreadPool {
    static POOL: forte::ThreadPool = forte::ThreadPool::new();
    // The caller is the remaining thread.
    POOL.resize_to(threads - 1);
    &POOL
}

#[cfg(feature = "forte")]
pub fn forte(worker: &forte::Worker, n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = worker.join(|worker| forte(worker, n - 1), |worker| forte(worker, n - 2));
    a + b
}
