//! Takes one sample of one row, in a process that does nothing else.

use crate::median;
use crate::rows::{checked_fib, fib, Row, Timing};
use rustix::time::{clock_gettime, ClockId};
use std::time::{Duration, Instant};

/// Long enough for the kernel to spread a new pool's threads over the cores.
const WARM_UP: Duration = Duration::from_millis(30);
/// A sample is the median of several batches, so that one interruption does not spoil it.
const BATCHES: usize = 5;
const BATCH: Duration = Duration::from_millis(8);
const PAUSE: Duration = Duration::from_millis(10);

/// Which pool is called, and from where.
#[derive(Clone, Copy)]
pub enum Caller {
    /// rayon's interface, from the main thread.
    Outside,
    /// rayon's interface, from inside `rayon::scope`.
    Inside,
    Chili,
    Forte,
}

impl Caller {
    pub fn can_run(self, row: &Row) -> bool {
        match self {
            Self::Outside | Self::Inside => true,
            Self::Chili => row.fib.is_some(),
            Self::Forte => row.fib.is_some() && cfg!(feature = "forte"),
        }
    }
}

pub fn take(row: &Row, caller: Caller) -> f64 {
    let mut rayon_call = (row.prepare)();
    let measure = |call: &mut dyn FnMut()| match row.timing {
        Timing::BackToBack => micros_a_call(call),
        Timing::IdleCpu => cpu_percent_with_pauses(call),
    };
    match (caller, row.fib) {
        (Caller::Outside, _) => measure(&mut rayon_call),
        (Caller::Inside, _) => rayon::scope(|_| measure(&mut rayon_call)),
        (Caller::Chili, Some(n)) => {
            let mut scope = chili::Scope::global();
            measure(&mut checked_fib(n, move |n| fib::chili(&mut scope, n)))
        }
        #[cfg(feature = "forte")]
        (Caller::Forte, Some(n)) => {
            static POOL: forte::ThreadPool = forte::ThreadPool::new();
            POOL.resize_to_available();
            POOL.with_worker(|worker| measure(&mut checked_fib(n, |n| fib::forte(worker, n))))
        }
        _ => panic!("this pool cannot run {}", row.name),
    }
}

fn micros_a_call(call: &mut dyn FnMut()) -> f64 {
    let mut mean = |span| {
        let (start, mut calls) = (Instant::now(), 0.0);
        while start.elapsed() < span {
            call();
            calls += 1.0;
        }
        start.elapsed().as_secs_f64() * 1e6 / calls
    };
    mean(WARM_UP);
    median((0..BATCHES).map(|_| mean(BATCH)).collect()).expect("there are batches")
}

fn cpu_percent_with_pauses(call: &mut dyn FnMut()) -> f64 {
    let cpu_seconds = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    let mut paused_calls = |count| {
        for _ in 0..count {
            std::thread::sleep(PAUSE);
            call();
        }
    };
    paused_calls(3);
    let (start, cpu) = (Instant::now(), cpu_seconds());
    paused_calls(15);
    100.0 * (cpu_seconds() - cpu) / start.elapsed().as_secs_f64()
}
