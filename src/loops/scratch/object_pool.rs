//! A lock-free object pool, which holds the buffers of a `Scratch`. Each value lies in a slot that
//! one thread at a time can lease. There are never more slots than were once wanted at one moment.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::iter;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::{AtomicPtr, AtomicUsize, Padded};

/// The number of per-thread hints. Further threads share a hint, which costs only speed.
const HINTS: usize = 256;

pub(super) struct ObjectPool<T> {
    /// The head of a linked list of boxed slots. They are freed only through `&mut self`.
    newest: AtomicPtr<Padded<Slot<T>>>,
    /// For each thread, the slot that it leased last, or null. Trying that slot first keeps the
    /// value in the thread's cache.
    hints: [AtomicPtr<Padded<Slot<T>>>; HINTS],
    owns: PhantomData<T>,
}

// SAFETY: as with a mutex, sharing it only moves values between threads.
unsafe impl<T: Send> Sync for ObjectPool<T> {}

struct Slot<T> {
    /// Counts claims and releases, so it is odd while the slot is claimed.
    version: AtomicUsize,
    older: *mut Padded<Slot<T>>,
    value: UnsafeCell<T>,
}

// SAFETY: only the claimant touches `value`, and `older` is fixed before the slot is shared.
unsafe impl<T: Send> Sync for Slot<T> {}

impl<T> Slot<T> {
    /// Leases the slot if it is free. Otherwise returns its version, which identifies the lease.
    #[inline]
    fn claim(&self) -> Result<Lease<'_, T>, usize> {
        // Acquire: pairs with the exchange below. A thread that sees another's new lease must also
        // see that its previous one was released, or it would count both and add a needless slot.
        let mut version = self.version.load(Acquire);
        while version % 2 == 0 {
            // Acquire: pairs with `Lease::drop`. Release: with the load above.
            match self
                .version
                .compare_exchange(version, version + 1, AcqRel, Acquire)
            {
                Ok(_) => return Ok(Lease::new(self, version + 1)),
                Err(found) => version = found,
            }
        }
        Err(version)
    }
}

/// The index of this thread's hint in every object pool. It never stands for ownership, because
/// after a fork a new thread may have the address and the identity of a dead one.
#[inline]
fn thread_number() -> usize {
    use std::sync::atomic::AtomicUsize;

    // Relaxed: it only has to spread threads out.
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Relaxed));
    NUMBER.with(|number| number % HINTS)
}

impl<T: Default> ObjectPool<T> {
    pub(super) fn new() -> Self {
        Self {
            newest: AtomicPtr::default(),
            hints: std::array::from_fn(|_| AtomicPtr::default()),
            owns: PhantomData,
        }
    }

    /// Claims the slot that this thread had last, or another free one, or else a new one.
    #[inline]
    pub(super) fn claim(&self) -> Lease<'_, T> {
        let hint = &self.hints[thread_number()];
        // SAFETY: a slot lives until `&mut self`. Acquire: pairs with the store below.
        let slot = unsafe { hint.load(Acquire).as_ref() };
        slot.and_then(|slot| slot.claim().ok()).unwrap_or_else(|| {
            let (slot, claim) = self.claim_any();
            // Release: pairs with the load above, in a thread that has the same number.
            hint.store(slot, Release);
            claim
        })
    }

    /// Searches the list for a free slot. It adds one only when two passes in a row saw the same
    /// leases, which proves that every slot was taken at a moment between the passes.
    #[cold]
    fn claim_any(&self) -> (*mut Padded<Slot<T>>, Lease<'_, T>) {
        let mut last_pass = None;
        loop {
            // Acquire: pairs with the exchange in `add`.
            let newest = self.newest.load(Acquire);
            let (mut next, mut versions) = (newest, 0_usize);
            // SAFETY: a slot lives until `&mut self`.
            while let Some(slot) = unsafe { next.as_ref() } {
                match slot.claim() {
                    Ok(claim) => return (next, claim),
                    Err(version) => versions = versions.wrapping_add(version),
                }
                next = slot.older;
            }
            if last_pass.replace((newest, versions)) == Some((newest, versions)) {
                if let Some(added) = self.add(newest) {
                    return added;
                }
            }
        }
    }

    /// Adds a claimed slot, unless there is already a newer one than `older`.
    fn add(&self, older: *mut Padded<Slot<T>>) -> Option<(*mut Padded<Slot<T>>, Lease<'_, T>)> {
        let new = Box::into_raw(Box::new(Padded(Slot {
            version: AtomicUsize::new(1),
            older,
            value: UnsafeCell::default(),
        })));
        // Release: pairs with the load in `claim_any`.
        match self.newest.compare_exchange(older, new, Release, Relaxed) {
            // SAFETY: the list now owns the slot, which lives until `&mut self`.
            Ok(_) => Some((new, Lease::new(unsafe { &*new }, 1))),
            Err(_) => {
                // SAFETY: `new` was never shared.
                drop(unsafe { Box::from_raw(new) });
                None
            }
        }
    }
}

impl<T> ObjectPool<T> {
    /// Every slot's value.
    pub(super) fn into_values(mut self) -> impl Iterator<Item = T> {
        iter::from_fn(move || self.pop())
    }

    /// Removes the newest slot. This leaves hints dangling, so nothing may be leased afterwards.
    fn pop(&mut self) -> Option<T> {
        // Relaxed, twice: `&mut self` leaves nothing to pair with.
        let newest = self.newest.load(Relaxed);
        // SAFETY: the slot came from a box, is unlinked here, and `&mut self` excludes claims.
        let slot = unsafe { Box::from_raw(NonNull::new(newest)?.as_ptr()) }.0;
        self.newest.store(slot.older, Relaxed);
        Some(slot.value.into_inner())
    }
}

impl<T> Drop for ObjectPool<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}

/// Exclusive access to one slot. A lease may be held across a fork, even one that loses the stack
/// on which the object pool lies, because it refers only to its slot and its release cannot block.
pub(super) struct Lease<'a, T> {
    slot: &'a Slot<T>,
    version: usize,
    /// Makes a lease `Sync` only if the value is.
    borrow: PhantomData<&'a mut T>,
}

impl<'a, T> Lease<'a, T> {
    /// This thread has just set the slot to the odd `version`.
    #[inline]
    fn new(slot: &'a Slot<T>, version: usize) -> Self {
        Self {
            slot,
            version,
            borrow: PhantomData,
        }
    }
}

impl<T> Deref for Lease<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: a slot has one lease at a time.
        unsafe { &*self.slot.value.get() }
    }
}

impl<T> DerefMut for Lease<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: a slot has one lease at a time, and this one is borrowed mutably.
        unsafe { &mut *self.slot.value.get() }
    }
}

impl<T> Drop for Lease<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // Release: pairs with the exchange in `Slot::claim`.
        self.slot
            .version
            .store(self.version.wrapping_add(1), Release);
    }
}

#[cfg(all(test, loom))]
mod models {
    use std::sync::Arc;

    use super::ObjectPool;
    use crate::runtime::tests::fixtures::{in_thread, Counters};
    use crate::sync::model;

    /// loom's threads all have one number, so they also share a hint.
    #[test]
    fn two_threads_never_share_a_place_nor_make_a_third() {
        fn use_twice(objects: &ObjectPool<Option<Counters>>) {
            for _ in 0..2 {
                objects
                    .claim()
                    .get_or_insert_with(|| Counters::new(1))
                    .bump(0);
            }
        }
        model(2, || {
            let objects = Arc::new(ObjectPool::new());
            let shared = objects.clone();
            let other = in_thread(move || use_twice(&shared));
            use_twice(&objects);
            other.join();
            let slots = Arc::into_inner(objects).unwrap().into_values();
            let uses: Vec<_> = slots.map(|slot| slot.unwrap().bump(0)).collect();
            assert!(uses.len() <= 2 && uses.iter().sum::<usize>() == 4);
        });
    }

    #[test]
    fn a_thread_that_changes_places_is_not_counted_twice() {
        model(3, || {
            let objects = Arc::new(ObjectPool::<()>::new());
            let [older, newer] = [objects.claim(), objects.claim()];
            let older = { older }.slot;
            let shared = objects.clone();
            let other = in_thread(move || drop(shared.claim_any()));
            drop(newer);
            let claim = older.claim();
            other.join();
            drop(claim);
            assert_eq!(Arc::into_inner(objects).unwrap().into_values().count(), 2);
        });
    }
}
