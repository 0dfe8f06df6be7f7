//! Carrying a task's panic to the thread that waits for it.

use std::any::Any;
use std::panic::{catch_unwind, AssertUnwindSafe};

use crate::fork::ForkGuard;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{lock, AtomicBool, Mutex};

/// What a task panicked with.
pub(crate) type Panic = Box<dyn Any + Send>;

/// Runs the user's `task`, and aborts if it forked and this is the child.
#[inline]
pub(crate) fn run_task<R>(guard: ForkGuard, task: impl FnOnce() -> R) -> Result<R, Panic> {
    let result = catch_unwind(AssertUnwindSafe(task));
    guard.check();
    result
}

/// Drops a panic that no one will get. Its destructor may panic too.
#[cold]
pub(super) fn discard<T>(value: T) {
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(value))));
}

/// The first panic among the tasks of one loop or scope.
///
/// The flag is Relaxed: the waiter reads it after it has acquired the news that all tasks are done,
/// and to other tasks it is a hint to stop.
#[derive(Default)]
pub(super) struct FirstPanic {
    is_set: AtomicBool,
    payload: Mutex<Option<Panic>>,
}

impl FirstPanic {
    #[inline]
    pub(super) fn is_set(&self) -> bool {
        self.is_set.load(Relaxed)
    }

    #[cold]
    pub(super) fn set(&self, panic: Panic) {
        if self.is_set.swap(true, Relaxed) {
            discard(panic);
        } else {
            *lock(&self.payload) = Some(panic);
        }
    }

    /// Takes the panic, once no task is running.
    #[inline]
    pub(super) fn take(&self) -> Result<(), Panic> {
        if !self.is_set() {
            return Ok(());
        }
        self.is_set.store(false, Relaxed);
        lock(&self.payload).take().map_or(Ok(()), Err)
    }
}
