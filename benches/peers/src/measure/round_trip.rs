//! The round trip of one cache line between two cores: the limit for a real hand-over.

use super::clock;
use crate::samples::{Fault, Outcome};
use crate::sys;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::{thread, time::Duration};

const HOME: u8 = 0;
const AWAY: u8 = 1;
const DONE: u8 = 2;

/// It carries no other data, so every access is relaxed.
#[repr(align(128))]
struct Line(AtomicU8);

pub fn measure(span: Duration) -> Outcome {
    // The first and the last CPU are the least likely to be two halves of one core.
    let [first, .., last] = sys::allowed_cpus()[..] else {
        return Err(Fault::Missing("it takes two CPUs".into()));
    };
    let line = &Line(AtomicU8::new(HOME));
    thread::scope(|scope| {
        scope.spawn(move || {
            sys::pin(last);
            loop {
                match line.0.load(Relaxed) {
                    AWAY => line.0.store(HOME, Relaxed),
                    DONE => break,
                    _ => {}
                }
            }
        });
        sys::pin(first);
        let sample = clock::back_to_back(span / 4, span, || {
            line.0.store(AWAY, Relaxed);
            while line.0.load(Relaxed) != HOME {}
        });
        line.0.store(DONE, Relaxed);
        Ok(sample)
    })
}
