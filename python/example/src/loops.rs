//! Parallel loops that let other Python threads run, and that Ctrl-C can end.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

/// How often a long loop takes the GIL to look for signals.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

pub fn primes_below(limit: usize) -> usize {
    let is_prime = |n: usize| n >= 2 && (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
    let count = AtomicUsize::new(0);
    forkpool::parallelize_1d_tile_1d(limit, 1024, |start, length| {
        let primes = (start..start + length).filter(|&n| is_prime(n)).count();
        count.fetch_add(primes, Relaxed);
    });
    count.into_inner()
}

/// Counts the primes below `limit`, with the GIL released.
#[pyfunction]
pub fn count_primes(py: Python<'_>, limit: usize) -> usize {
    py.detach(|| primes_below(limit))
}

/// The most Collatz steps that a number up to `limit` takes. Ctrl-C ends it.
#[pyfunction]
pub fn longest_collatz(py: Python<'_>, limit: usize) -> PyResult<u64> {
    let longest = AtomicU64::new(0);
    let last_look = Mutex::new(Instant::now());
    // Python handles signals only on its main thread, which takes part in the loops that it starts.
    let caller = thread::current().id();
    let look_for_signals = || {
        let mut last_look = last_look.lock().unwrap();
        if last_look.elapsed() < SIGNAL_INTERVAL {
            return Ok(());
        }
        *last_look = Instant::now();
        Python::attach(|py| py.check_signals())
    };
    py.detach(|| {
        forkpool::over(forkpool::tiles([limit], [1024])).try_for_each(|tile| {
            let ([start], [length]) = (tile.start(), tile.size());
            let steps = (start..start + length).map(|n| collatz_steps(n as u128 + 1));
            longest.fetch_max(steps.max().unwrap_or(0), Relaxed);
            match thread::current().id() == caller {
                true => look_for_signals(),
                false => Ok(()),
            }
        })
    })?;
    Ok(longest.into_inner())
}

fn collatz_steps(mut n: u128) -> u64 {
    let mut steps = 0;
    while n != 1 {
        n = if n.is_multiple_of(2) {
            n / 2
        } else {
            3 * n + 1
        };
        steps += 1;
    }
    steps
}

/// Runs a slow loop, and counts the threads that took part. It waits for up to `patience` seconds
/// for all the threads that it should get.
#[pyfunction]
#[pyo3(signature = (patience = 10))]
pub fn threads_at_work(py: Python<'_>, patience: u64) -> usize {
    let (threads, expected) = (Mutex::new(HashSet::new()), forkpool::available_threads());
    let deadline = Instant::now() + Duration::from_secs(patience);
    py.detach(|| {
        forkpool::parallelize_1d(4 * forkpool::thread_count(), |_| {
            threads.lock().unwrap().insert(thread::current().id());
            thread::sleep(Duration::from_millis(2));
            while threads.lock().unwrap().len() < expected && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(1));
            }
        });
    });
    threads.into_inner().unwrap().len()
}
