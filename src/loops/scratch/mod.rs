//! Working buffers that tasks borrow and give back.

mod object_pool;

use std::fmt;
use std::ops::{Deref, DerefMut};

use self::object_pool::{Lease, ObjectPool};
use crate::fork::ForkLocal;

/// Buffers that are made on demand, used by one thread at a time, and kept for later loops.
///
/// There are never more buffers than were once wanted at the same moment, so loops on `n` threads
/// that take one in each task make at most `n` in all. A forked child leaks those that it inherits,
/// and makes its own.
///
/// ```
/// use forkpool::{chunks_mut, over, Scratch};
///
/// static COPY: Scratch<Vec<u32>> = Scratch::new(Vec::new);
///
/// let mut data: Vec<u32> = (0..64).collect();
/// over(chunks_mut(&mut data, 8)).for_each(|row| {
///     let mut copy = COPY.checkout();
///     copy.clear();
///     copy.extend(row.iter().rev());
///     row.copy_from_slice(&copy);
/// });
/// assert_eq!(data[0], 7);
/// ```
///
/// Buffers move between threads, so tasks can use only those that are `Send`:
///
/// ```compile_fail,E0277
/// let scratch = forkpool::Scratch::new(|| std::rc::Rc::new(0));
/// forkpool::parallelize_1d(8, |_| drop(scratch.checkout()));
/// ```
pub struct Scratch<T, F = fn() -> T> {
    make: F,
    /// A slot is empty until `make` has returned.
    objects: ForkLocal<ObjectPool<Option<T>>>,
}

impl<T, F: Fn() -> T> Scratch<T, F> {
    crate::sync::const_unless_loom! {
        /// Scratch whose buffers `make` builds. None is built yet.
        pub fn new(make: F) -> Self {
            Self {
                make,
                objects: ForkLocal::new(),
            }
        }
    }

    /// Takes a buffer until the guard is dropped. It holds whatever its last user left in it, even
    /// one that panicked. A task that holds one and starts a nested loop keeps it: the inner tasks
    /// get others.
    ///
    /// This never blocks. A thread gets the buffer that it had last if that is free, for one atomic
    /// operation, and otherwise searches them all. So give a task that needs several buffers one
    /// `T` that holds them.
    #[inline]
    pub fn checkout(&self) -> ScratchGuard<'_, T> {
        let mut lease = self.objects.get_or_init(ObjectPool::new).claim();
        lease.get_or_insert_with(&self.make);
        ScratchGuard(lease)
    }

    /// Takes the kept buffers out, in no fixed order: to merge what tasks have gathered in them.
    ///
    /// ```
    /// let mut sums = forkpool::Scratch::new(|| 0);
    /// forkpool::parallelize_1d(100, |i| *sums.checkout() += i);
    /// assert_eq!(sums.drain().sum::<usize>(), 4950);
    /// ```
    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        let objects = self.objects.take();
        objects
            .into_iter()
            .flat_map(ObjectPool::into_values)
            .flatten()
    }

    /// Drops the kept buffers.
    pub fn clear(&mut self) {
        self.objects.take();
    }
}

impl<T: Default> Default for Scratch<T> {
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T, F> fmt::Debug for Scratch<T, F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scratch").finish_non_exhaustive()
    }
}

/// A buffer from [`Scratch::checkout`]. Dropping it gives the buffer back; in a child that was
/// forked meanwhile, that leaks it.
///
/// Tasks can share a guard only if they could share the buffer:
///
/// ```compile_fail,E0277
/// let scratch = forkpool::Scratch::new(|| std::cell::Cell::new(0));
/// let guard = scratch.checkout();
/// forkpool::parallelize_1d(8, |i| guard.set(i));
/// ```
#[must_use = "the buffer goes back when the guard is dropped"]
pub struct ScratchGuard<'a, T>(Lease<'a, Option<T>>);

impl<T> Deref for ScratchGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("a guard has its buffer")
    }
}

impl<T> DerefMut for ScratchGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("a guard has its buffer")
    }
}

impl<T: fmt::Debug> fmt::Debug for ScratchGuard<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, formatter)
    }
}
