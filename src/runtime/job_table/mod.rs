//! The table of slots. Each caller that is in a call has one, and workers find its work there.

mod completion;
mod descriptor;
mod loop_slot;

use once_cell::race::OnceBox;

pub(super) use descriptor::{LoopJob, NO_JOB};
pub(super) use loop_slot::LoopSlot;

use super::place::Place;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{lock, AtomicUsize, Mutex, Padded};

/// How many callers can use a team at once without taking a lock. The pool's registry leases these.
pub(crate) const FIXED_SLOTS: usize = if cfg!(all(test, loom)) { 2 } else { 8 };
/// How many of those have cursors for every thread. With more callers than this the cores are busy
/// anyway, and a further caller's loop has one cursor, on its stack.
pub(super) const LOOP_SLOTS: usize = if cfg!(all(test, loom)) { 2 } else { 4 };

pub(super) struct Slot {
    pub place: Padded<Place>,
    pub loops: Option<Box<LoopSlot>>,
    /// Built when a caller first needs it: each page that a forked child touches costs it a fault.
    next: OnceBox<Slot>,
}

impl Slot {
    fn new(index: usize, threads: usize) -> Self {
        Self {
            place: Padded(Place::new(32, threads)),
            loops: (index < LOOP_SLOTS).then(|| Box::new(LoopSlot::new(threads))),
            next: OnceBox::new(),
        }
    }
}

/// A list that only grows, so that a worker may look at a slot whose caller has left.
pub(super) struct JobTable {
    first: Slot,
    threads: usize,
    /// How many slots workers look at. It changes only when more callers overlap than before, or
    /// more than `FIXED_SLOTS` do.
    in_use: AtomicUsize,
    /// Whether each slot after the fixed ones is leased. `in_use` is written under this lock.
    extra: Padded<Mutex<Vec<bool>>>,
}

impl JobTable {
    pub(super) fn new(threads: usize) -> Self {
        Self {
            first: Slot::new(0, threads),
            threads,
            in_use: AtomicUsize::new(1),
            extra: Padded::default(),
        }
    }

    #[inline]
    pub(super) fn in_use(&self) -> usize {
        // Acquire: pairs with the store in `extend`, which publishes the new slots.
        self.in_use.load(Acquire)
    }

    /// The slots that may have a caller.
    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = &Slot> {
        let mut last: Option<&Slot> = None;
        (0..self.in_use()).map_while(move |_| {
            last = last.map_or(Some(&self.first), |slot| slot.next.get());
            last
        })
    }

    /// Those of them that can hold a partitioned loop.
    #[inline]
    pub(super) fn loops(&self) -> impl Iterator<Item = &LoopSlot> {
        self.iter().map_while(|slot| slot.loops.as_deref())
    }

    /// The slot that this thread has leased.
    #[inline]
    pub(super) fn get(&self, index: usize) -> &Slot {
        if index == 0 {
            return &self.first;
        }
        let built = self.iter().nth(index);
        built.unwrap_or_else(|| self.extend(index, &lock(&self.extra)))
    }

    #[cold]
    fn extend(&self, index: usize, _locked: &[bool]) -> &Slot {
        let slot = (1..=index).fold(&self.first, |slot, index| {
            (slot.next).get_or_init(|| Box::new(Slot::new(index, self.threads)))
        });
        // Relaxed: the lock orders it. Release: pairs with `in_use`.
        (self.in_use).store(self.in_use.load(Relaxed).max(index + 1), Release);
        slot
    }

    /// Leases the first free slot after the fixed ones.
    #[cold]
    pub(super) fn lease_extra(&self) -> usize {
        let mut extra = lock(&self.extra);
        let free = extra
            .iter()
            .position(|&leased| !leased)
            .unwrap_or(extra.len());
        let len = extra.len().max(free + 1);
        extra.resize(len, false);
        extra[free] = true;
        self.extend(FIXED_SLOTS + free, &extra);
        FIXED_SLOTS + free
    }

    /// Ends such a lease, and spares workers the slots that are now free at the end of the list.
    #[cold]
    pub(super) fn release_extra(&self, index: usize) {
        let mut extra = lock(&self.extra);
        extra[index - FIXED_SLOTS] = false;
        let leased = extra
            .iter()
            .rposition(|&leased| leased)
            .map_or(0, |last| last + 1);
        // Release: as in `extend`.
        self.in_use.store(FIXED_SLOTS + leased, Release);
    }
}
