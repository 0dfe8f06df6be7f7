//! The round trip of one cache line between two cores: the limit for a real hand-over.

use crate::samples::Sample;
use crate::{clock, sys};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::{thread, time::Duration};

const SPAN: Duration = Duration::from_millis(10);

const PONG: u8 = 0;
const PING: u8 = 1;
const DONE: u8 = 2;

/// The word that the two threads pass back and forth. It guards no data, so accesses are relaxed.
#[repr(align(128))]
struct CacheLine(AtomicU8);

/// `None` on one CPU.
pub fn measure() -> Option<Sample> {
    // The first and the last CPU are the least likely to be two halves of one core.
    let [first, .., last] = sys::allowed_cpus()[..] else {
        return None;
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
        // Not on this thread, whose CPUs the samples' processes inherit.
        let pings = scope.spawn(move || {
            sys::pin(first);
            let sample = clock::back_to_back(SPAN / 4, SPAN, || {
                line.0.store(PING, Relaxed);
                while line.0.load(Relaxed) != PONG {}
            });
            line.0.store(DONE, Relaxed);
            sample
        });
        pings.join().ok()
    })
}
