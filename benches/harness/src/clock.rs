//! Ways to time calls.

use crate::samples::{median, Sample};
use crate::sys;
use std::time::{Duration, Instant};

/// Long enough for the kernel to spread a new pool's threads over the cores.
pub const WARM_UP: Duration = Duration::from_millis(30);
/// A sample is the median of this many batches of calls, so that one interruption does not spoil it.
const BATCHES: u32 = 5;
/// The number of untimed calls with pauses, which let a pool adapt its spinning to them.
const PAUSED_WARM_UPS: u32 = 3;

/// Adds the CPU use to the time that `measure` returns.
fn with_cpu(measure: impl FnOnce() -> f64) -> Sample {
    let (start, cpu) = (Instant::now(), sys::cpu_time());
    let nanos = measure();
    let cpu = 100.0 * (sys::cpu_time() - cpu).as_secs_f64() / start.elapsed().as_secs_f64();
    Sample { nanos, cpu }
}

/// The mean time of a call, over at least `span`, reading the clock once in `stride` calls.
fn mean(span: Duration, stride: u64, call: &mut impl FnMut()) -> f64 {
    let (start, mut calls) = (Instant::now(), 0);
    loop {
        (0..stride).for_each(|_| call());
        calls += stride;
        let elapsed = start.elapsed();
        if elapsed >= span {
            return elapsed.as_nanos() as f64 / calls as f64;
        }
    }
}

/// Calls for `span`, and returns about how long a call takes.
pub fn warm_up(span: Duration, mut call: impl FnMut()) -> f64 {
    mean(span, 1, &mut call)
}

/// The time of one call, when each follows the last at once.
pub fn back_to_back(warm: Duration, span: Duration, mut call: impl FnMut()) -> Sample {
    let stride = (20_000.0 / warm_up(warm, &mut call)).ceil() as u64;
    with_cpu(|| median((0..BATCHES).map(|_| mean(span / BATCHES, stride, &mut call))))
}

pub fn once(call: impl FnOnce()) -> f64 {
    let start = Instant::now();
    call();
    start.elapsed().as_nanos() as f64
}

/// The median time of at least `calls` calls, with a pause before each.
pub fn with_pauses(
    span: Duration,
    calls: usize,
    pause: impl Fn(),
    mut call: impl FnMut(),
) -> Sample {
    let mut paused_call = || {
        pause();
        once(&mut call)
    };
    (0..PAUSED_WARM_UPS).for_each(|_| _ = paused_call());
    with_cpu(|| {
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < calls || start.elapsed() < span {
            times.push(paused_call());
        }
        median(times)
    })
}

/// The interval in which several threads or processes count their calls.
#[derive(Clone, Copy)]
pub struct Window {
    opens: Instant,
    span: Duration,
}

impl Window {
    pub fn after(warm: Duration, span: Duration) -> Self {
        Self {
            opens: Instant::now() + warm,
            span,
        }
    }

    /// Calls until the window closes, and divides its length by the calls that ended in it.
    pub fn count_calls(self, mut call: impl FnMut()) -> Sample {
        with_cpu(|| {
            let mut calls = 0_u32;
            loop {
                call();
                match Instant::now().checked_duration_since(self.opens) {
                    Some(open_for) if open_for > self.span => break,
                    Some(_) => calls += 1,
                    None => {}
                }
            }
            // A caller that was starved throughout is still partway through a call.
            self.span.as_nanos() as f64 / f64::from(calls).max(0.5)
        })
    }
}

/// Combines the samples of one window's callers: its length divided by all their calls.
pub fn combined(samples: &[Sample]) -> Sample {
    let rate: f64 = samples.iter().map(|sample| sample.nanos.recip()).sum();
    Sample {
        nanos: rate.recip(),
        ..Sample::median(samples)
    }
}
