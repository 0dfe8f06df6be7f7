//! Primitives that report each use to a simulated [`Machine`], for the benchmark in `benches/wide`.
//!
//! All of a machine's threads take turns on one real thread. They change only inside its methods, so
//! the operation that follows a report takes effect at the time that the machine has chosen for it.

use std::cell::{Cell, RefCell};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{self as real, Ordering};
use std::sync::{LockResult, TryLockError, TryLockResult};
use std::time::Duration;
use std::{io, ptr};

pub(crate) use crate::sys::asymmetric_fence;
pub(crate) use crate::sys::clock::process_cpu_time;
pub(crate) use std::time::Instant;

/// What an atomic operation needs of its cache line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A copy.
    Read,
    /// The only copy. An exchange needs that even if it fails.
    Write,
}

/// The processors and the kernel of a simulation.
pub trait Machine {
    /// How many threads can run at once.
    fn cores(&self) -> usize;
    /// The running thread's number.
    fn current_thread(&self) -> usize;
    /// The running thread's clock, in nanoseconds.
    fn now(&self) -> u64;
    /// Returns when the running thread may use the word at `address`.
    fn access(&self, address: usize, access: Access);
    /// The processor's hint for a spinning thread.
    fn pause(&self);
    /// Offers the core to other threads.
    fn yield_now(&self);
    /// Sleeps until the timeout, or a `wake` with the same `address`.
    fn wait(&self, address: usize, timeout: Option<Duration>);
    /// Wakes one thread that waits at `address`, if there is any. No other thread runs meanwhile.
    fn wake(&self, address: usize);
    /// Starts a thread, and returns its number.
    fn spawn(&self, body: Box<dyn FnOnce()>) -> usize;
    /// Waits for the end of the `thread` with that number.
    fn join(&self, thread: usize);
}

thread_local!(static MACHINE: Cell<Option<&'static dyn Machine>> = const { Cell::new(None) });

/// Makes the pools that this real thread uses run on `machine`. A thread can have only one.
pub fn install(machine: &'static dyn Machine) {
    assert!(MACHINE.replace(Some(machine)).is_none());
}

#[inline]
pub(crate) fn machine() -> &'static dyn Machine {
    MACHINE.get().expect("a machine has been installed")
}

fn address_of<T>(value: &T) -> usize {
    ptr::from_ref(value) as usize
}

pub(crate) mod atomic {
    pub(crate) use std::sync::atomic::{fence, Ordering};
}

/// One of std's atomics, at the same size. Every operation but a load counts as a write.
#[derive(Debug, Default)]
pub(crate) struct Atomic<A>(A);

impl<A> Deref for Atomic<A> {
    type Target = A;

    fn deref(&self) -> &A {
        machine().access(address_of(self), Access::Write);
        &self.0
    }
}

impl<A> DerefMut for Atomic<A> {
    fn deref_mut(&mut self) -> &mut A {
        &mut self.0
    }
}

macro_rules! atomics {
    ($($name:ident $(<$parameter:ident>)?: $value:ty),*) => {$(
        pub(crate) type $name $(<$parameter>)? = Atomic<real::$name $(<$parameter>)?>;

        #[allow(dead_code)] // No type needs them all.
        impl $(<$parameter>)? $name $(<$parameter>)? {
            pub(crate) const fn new(value: $value) -> Self {
                Self(real::$name::new(value))
            }

            pub(crate) fn load(&self, order: Ordering) -> $value {
                machine().access(address_of(self), Access::Read);
                self.0.load(order)
            }

            /// Written out, so that other threads can come between the load and the exchange.
            pub(crate) fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                mut change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut seen = self.load(failure);
                loop {
                    match self.compare_exchange(seen, change(seen).ok_or(seen)?, success, failure) {
                        Err(found) => seen = found,
                        done => return done,
                    }
                }
            }
        }
    )*};
}

atomics!(AtomicBool: bool, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize, AtomicPtr<T>: *mut T);

#[derive(Default)]
pub(super) struct Futex {
    pub word: AtomicU32,
}

impl Futex {
    pub fn wait(&self, expected: u32, timeout: Option<Duration>) {
        if self.word.load(Ordering::Relaxed) == expected {
            machine().wait(address_of(self), timeout);
        }
    }

    pub fn wake(&self) {
        machine().wake(address_of(self));
    }
}

/// Like std's, it spins a little and then sleeps.
#[derive(Default)]
pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    const SPINS: usize = 100;

    pub(crate) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub(crate) fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        machine().access(address_of(self), Access::Write);
        let guard = self.0.try_lock().map_err(|_| TryLockError::WouldBlock)?;
        Ok(MutexGuard { mutex: self, guard })
    }

    pub(crate) fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let mut spins = 0;
        loop {
            if let Ok(guard) = self.try_lock() {
                return Ok(guard);
            }
            while self.0.try_lock().is_err() {
                spins += 1;
                if spins % Self::SPINS == 0 {
                    machine().wait(address_of(self), None);
                }
                spin_loop();
                machine().access(address_of(self), Access::Read);
            }
        }
    }
}

pub(crate) struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    guard: std::sync::MutexGuard<'a, T>,
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        machine().access(address_of(self.mutex), Access::Write);
        machine().wake(address_of(self.mutex));
    }
}

/// Only a pool's start and shutdown use one, and are not counted. So each wait just ends for no reason.
#[derive(Default)]
pub(crate) struct Condvar;

impl Condvar {
    pub(crate) const fn new() -> Self {
        Self
    }

    pub(crate) fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let mutex = guard.mutex;
        drop(guard);
        yield_now();
        mutex.lock()
    }

    pub(crate) fn notify_all(&self) {}
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment(u64);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(machine().now())
    }

    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

pub(crate) const HAS_CLOCK: bool = true;

pub(crate) fn spin_loop() {
    machine().pause();
}

pub(crate) fn yield_now() {
    machine().yield_now();
}

pub(crate) struct Thread(usize);

pub(crate) fn spawn_worker(
    _name: Option<&str>,
    _options: &crate::sys::thread::Options,
    body: Box<dyn FnOnce() + Send>,
) -> io::Result<Thread> {
    Ok(Thread(machine().spawn(body)))
}

impl Thread {
    pub(crate) fn join(self) {
        machine().join(self.0);
    }
}

macro_rules! const_unless_loom {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility const fn $($rest)*
    };
}
pub(crate) use const_unless_loom;

/// Each machine is a process of its own.
macro_rules! per_process {
    ($type:ty = $value:expr) => {{
        thread_local!(static VALUE: &'static $type = Box::leak(Box::new($value)));
        VALUE.with(|value| *value)
    }};
}
pub(crate) use per_process;

/// A value for each simulated thread. None is ever dropped.
pub(crate) struct PerThread<T: 'static> {
    pub values: &'static std::thread::LocalKey<RefCell<Vec<&'static T>>>,
    pub first_value: fn() -> T,
}

impl<T> PerThread<T> {
    pub(crate) fn with<R>(&self, body: impl FnOnce(&T) -> R) -> R {
        let thread = machine().current_thread();
        body(self.values.with_borrow_mut(|values| {
            while values.len() <= thread {
                values.push(Box::leak(Box::new((self.first_value)())));
            }
            values[thread]
        }))
    }
}

macro_rules! per_thread {
    ($name:ident: $type:ty = $value:expr) => {
        const $name: $crate::sync::PerThread<$type> = {
            thread_local!(static VALUES: std::cell::RefCell<Vec<&'static $type>> = Default::default());
            $crate::sync::PerThread {
                values: &VALUES,
                first_value: || $value,
            }
        };
    };
}
pub(crate) use per_thread;
