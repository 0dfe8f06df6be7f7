//! Working buffers that tasks borrow and give back.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::fork::ForkLocal;
use crate::sync::Padded;

/// Threads beyond this many share shelves, which costs only speed.
const SHELVES: usize = 128;

/// Buffers that are made on demand, used by one thread at a time, and kept for later loops.
///
/// A thread gets back the buffer that it last returned, if it can. There are about as many buffers
/// as were ever checked out at once. A forked child leaks those that it inherits, and makes its own.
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
pub struct Scratch<T, F = fn() -> T> {
    make: F,
    store: ForkLocal<Store<T>>,
}

struct Store<T> {
    shelves: Box<[Shelf<T>]>,
    /// How many of the shelves have been used. Relaxed: a stale value makes one buffer too many.
    used: AtomicUsize,
}

/// The buffers are boxed, so that a checkout moves one pointer.
type Shelf<T> = Padded<Mutex<Vec<Box<T>>>>;

fn open<T>(shelf: &Shelf<T>) -> MutexGuard<'_, Vec<Box<T>>> {
    shelf.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This thread's shelf in every store.
fn own_shelf() -> usize {
    // Relaxed: it only has to spread threads out.
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static SHELF: usize = NEXT.fetch_add(1, Relaxed) % SHELVES);
    SHELF.with(|shelf| *shelf)
}

impl<T, F: Fn() -> T> Scratch<T, F> {
    crate::sync::const_unless_loom! {
        /// Scratch whose buffers `make` builds. None is built yet.
        pub fn new(make: F) -> Self {
            Self {
                make,
                store: ForkLocal::new(),
            }
        }
    }

    /// Takes a buffer until the guard is dropped. It holds whatever its last user left in it.
    ///
    /// A task that holds one and starts a nested loop keeps it: the inner tasks get others.
    pub fn checkout(&self) -> ScratchGuard<'_, T> {
        let store = self.store.get_or_init(|| Store {
            shelves: (0..SHELVES).map(|_| Shelf::default()).collect(),
            used: AtomicUsize::new(0),
        });
        let own = own_shelf();
        let kept = open(&store.shelves[own]).pop();
        let buffer = kept.unwrap_or_else(|| {
            let used = store.used.fetch_max(own + 1, Relaxed);
            let spare = store.shelves[..used]
                .iter()
                .find_map(|shelf| open(shelf).pop());
            spare.unwrap_or_else(|| Box::new((self.make)()))
        });
        ScratchGuard {
            buffer: Some(buffer),
            cell: &self.store,
            store,
            shelf: own,
        }
    }

    /// Drops the kept buffers.
    pub fn clear(&mut self) {
        self.store.take();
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

/// A buffer from [`Scratch::checkout`]. Dropping it gives the buffer back.
pub struct ScratchGuard<'a, T> {
    /// `None` only during the drop.
    buffer: Option<Box<T>>,
    cell: &'a ForkLocal<Store<T>>,
    store: &'a Store<T>,
    shelf: usize,
}

impl<T> Deref for ScratchGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.buffer.as_ref().expect("a live guard has its buffer")
    }
}

impl<T> DerefMut for ScratchGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.buffer.as_mut().expect("a live guard has its buffer")
    }
}

impl<T> Drop for ScratchGuard<'_, T> {
    fn drop(&mut self) {
        let buffer = self.buffer.take();
        // The guard may have been held across a fork.
        match self
            .cell
            .get()
            .is_some_and(|store| std::ptr::eq(store, self.store))
        {
            true => open(&self.store.shelves[self.shelf]).extend(buffer),
            false => std::mem::forget(buffer),
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for ScratchGuard<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, formatter)
    }
}
