//! The cell whose content a forked child leaks and builds anew.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::{fmt, ptr};

use super::Generation;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{const_unless_loom, AtomicPtr};

/// A lazily built value that belongs to one process.
///
/// In a forked child the cell reads as empty. The inherited value is leaked without being read or
/// dropped, since its locks may be held and its threads are gone. No method blocks, so a fork at
/// any moment leaves the cell usable.
///
/// ```
/// use forkpool::ForkLocal;
/// use std::sync::Mutex;
///
/// static PLANS: ForkLocal<Mutex<Vec<usize>>> = ForkLocal::new();
///
/// PLANS.get_or_init(Default::default).lock().unwrap().push(1024);
/// ```
///
/// A reference taken before a fork still points to the inherited value: ask the cell each time.
/// Keep the cell in a `static`, on the heap or on the forking thread's stack: a child gives the
/// other threads' stacks to the threads that it starts.
///
/// One thread may build the value and another drop it, so a shared cell needs `T: Send + Sync`:
///
/// ```compile_fail,E0277
/// static CELL: forkpool::ForkLocal<std::sync::MutexGuard<'static, u8>> = forkpool::ForkLocal::new();
/// ```
///
/// Nor can it be given a value that it would outlive:
///
/// ```compile_fail,E0597
/// static CELL: forkpool::ForkLocal<&'static u8> = forkpool::ForkLocal::new();
/// let local = 0;
/// CELL.get_or_init(|| &local);
/// ```
pub struct ForkLocal<T> {
    /// Null, or a box that is freed only through `&mut self`.
    entry: AtomicPtr<Entry<T>>,
    owns: PhantomData<T>,
}

struct Entry<T> {
    generation: Generation,
    value: T,
}

// SAFETY: sharing the cell shares the value, and lets one thread build what another drops.
unsafe impl<T: Send + Sync> Sync for ForkLocal<T> {}

impl<T> ForkLocal<T> {
    const_unless_loom! {
        /// An empty cell.
        pub fn new() -> Self {
            Self {
                entry: AtomicPtr::new(ptr::null_mut()),
                owns: PhantomData,
            }
        }
    }

    /// The value, if this process has built one.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        // Acquire: pairs with the exchange in `install`.
        self.value_of(self.entry.load(Acquire))
    }

    /// The value, which `init` builds if this process has none.
    ///
    /// Threads that race here may each run `init`. One value is kept and the rest are dropped.
    #[inline]
    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &T {
        match self.get() {
            Some(value) => value,
            None => self.install(init),
        }
    }

    /// The value, mutably, if this process has built one.
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.get()?;
        // SAFETY: the entry is live, and `&mut self` excludes every other reference to it.
        // Relaxed: as `&mut self` does that, there is nothing to pair with.
        Some(unsafe { &mut (*self.entry.load(Relaxed)).value })
    }

    /// The value, mutably, which `init` builds if this process has none.
    pub fn get_mut_or_init(&mut self, init: impl FnOnce() -> T) -> &mut T {
        self.get_or_init(init);
        // SAFETY: there is an entry now, and `&mut self` excludes every other reference to it.
        // Relaxed: as in `get_mut`.
        unsafe { &mut (*self.entry.load(Relaxed)).value }
    }

    /// Empties the cell, and returns the value if this process built it.
    pub fn take(&mut self) -> Option<T> {
        // Relaxed: as in `get_mut`.
        let entry = self.entry.swap(ptr::null_mut(), Relaxed);
        self.value_of(entry)?;
        // SAFETY: the entry came from a box, and the cell no longer points to it.
        Some(unsafe { Box::from_raw(entry) }.value)
    }

    #[inline]
    fn value_of(&self, entry: *mut Entry<T>) -> Option<&T> {
        // SAFETY: an entry that was ever in the cell lives until `&mut self`. The value is not
        // referred to unless it is this process's.
        unsafe {
            (!entry.is_null() && (*entry).generation == Generation::current())
                .then(|| &(*entry).value)
        }
    }

    #[cold]
    fn install(&self, init: impl FnOnce() -> T) -> &T {
        // Taken first, so that the hook is registered before the value exists. If `init` itself
        // forks, the child gets this value once, and builds another on its next call.
        let generation = Generation::current();
        let value = init();
        let new = Box::into_raw(Box::new(Entry { generation, value }));
        // Acquire: pairs with the exchange below, in another thread.
        let mut old = self.entry.load(Acquire);
        loop {
            if let Some(winner) = self.value_of(old) {
                // SAFETY: `new` was never shared.
                drop(unsafe { Box::from_raw(new) });
                return winner;
            }
            // Release: pairs with every load of `entry`. Acquire: with a racing exchange.
            match self.entry.compare_exchange(old, new, Release, Acquire) {
                // SAFETY: the cell now owns the entry, which lives until `&mut self`.
                Ok(_) => return unsafe { &(*new).value },
                Err(found) => old = found,
            }
        }
    }
}

impl<T> Default for ForkLocal<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for ForkLocal<T> {
    fn drop(&mut self) {
        self.take();
    }
}

impl<T: fmt::Debug> fmt::Debug for ForkLocal<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("ForkLocal")
            .field(&self.get())
            .finish()
    }
}
