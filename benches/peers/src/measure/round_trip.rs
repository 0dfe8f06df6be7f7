//! The round trip of one cache line between two cores: the limit for a real hand-over.

use super::clock;
use crate::samples::{Fault, Outcome};
use crate::sys;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::{thread, time::Duration};

const PONG: u8 = 0;
const PING: u8 = 1;
const DONE: u8 = 2;

/// The word that the two threads pass back and forth. It guards no data, so accesses are relaxed.
#[repr(align(128))]
struct CacheLine(AtomicU8);

pub fn measure(span: Duration) -> Outcome {
    // The first and the last CPU are the least likely to be two halves of one core.
    let [first, .., last] = sys::allowed_cpus()[..] else {
        return Err(Fault::Missing("it takes two CPUs".into()));
    };
    let line = &CacheLine(AtomicU8::new(PONG));
    thread::scope(|scope| {
        scope.spawn(move || {
            sys::pin(last);
            loop {
                match line.0.load(Relaxed) {
                    PING => line.0.store(PONG, Relaxed),
                    DONE => break,
                    _ => {}
                }
            }
        });
        sys::pin(first);
        let sample = clock::back_to_back(span / 4, span, || {
            line.0.store(PING, Relaxed);
            while line.0.load(Relaxed) != PONG {}
        });
        line.0.store(DONE, Relaxed);
        Ok(sample)
    })
}
