//! The real primitives.

pub(crate) use crate::sys::asymmetric_fence;
pub(crate) use crate::sys::clock::{process_cpu_time, Moment};
pub(crate) use crate::sys::thread::{spawn_worker, Thread};
pub(crate) use std::sync::atomic::{
    self, AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize,
};
pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
pub(crate) use std::time::Instant;

/// Declares a function that is `const`, except under loom, whose constructors are not.
macro_rules! const_unless_loom {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility const fn $($rest)*
    };
}
pub(crate) use const_unless_loom;

/// Whether time passes. Where it does not, threads neither spin nor learn what loops cost.
pub(crate) const HAS_CLOCK: bool = true;

pub(crate) use std::hint::spin_loop;
pub(crate) use std::thread::yield_now;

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
