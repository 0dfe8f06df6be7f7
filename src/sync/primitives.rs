//! The real primitives.

use crossbeam_deque::{Injector, Steal};

pub(crate) use crate::sys::clock::Moment;
pub(crate) use crate::sys::thread::{spawn, Thread};
pub(crate) use std::sync::atomic::{
    self, AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize,
};
pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};

pub(super) use super::futex::native::Futex;

/// Declares a function that is `const`, except under loom, whose constructors are not.
macro_rules! const_unless_loom {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility const fn $($rest)*
    };
}
pub(crate) use const_unless_loom;

/// A spinning thread offers its core to others this often, in nanoseconds. A wait between
/// back-to-back loops is shorter, and so makes no system call.
const YIELD_EVERY: u64 = 8_000;
/// Polls between readings of the clock.
const POLLS: u32 = 4;

/// Polls `find` for about `limit` nanoseconds, and returns what it found. It polls at least once.
#[inline]
pub(crate) fn spin<T>(limit: u64, mut find: impl FnMut() -> Option<T>) -> Option<T> {
    if let Some(found) = find() {
        return Some(found);
    }
    let started = Moment::now();
    let mut elapsed = 0;
    let mut next_yield = YIELD_EVERY;
    while elapsed < limit {
        if elapsed >= next_yield {
            std::thread::yield_now();
            next_yield = elapsed + YIELD_EVERY;
        }
        for _ in 0..POLLS {
            std::hint::spin_loop();
            if let Some(found) = find() {
                return Some(found);
            }
        }
        elapsed = Moment::now().nanos_since(started);
    }
    None
}

/// An unbounded queue. Of crossbeam's types only `Injector` stays clear of the global epoch
/// collector, which a forked child may have inherited in the middle of a change.
pub(crate) struct Queue<T>(Injector<T>);

impl<T> Queue<T> {
    pub(crate) fn new() -> Self {
        Self(Injector::new())
    }

    pub(crate) fn push(&self, value: T) {
        self.0.push(value);
    }

    pub(crate) fn pop(&self) -> Option<T> {
        std::iter::repeat_with(|| self.0.steal())
            .find(|attempt| !attempt.is_retry())
            .and_then(Steal::success)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A reference to a static. Under loom, each execution has its own.
macro_rules! per_process {
    ($type:ty = $value:expr) => {{
        static VALUE: $type = $value;
        &VALUE
    }};
}
pub(crate) use per_process;

/// Declares a thread-local whose first value is a constant.
macro_rules! per_thread {
    ($name:ident: $type:ty = $value:expr) => {
        thread_local!(static $name: $type = const { $value });
    };
}
pub(crate) use per_thread;
