//! Places that threads claim one at a time, with no lock. There are never more places than were
//! once wanted at the same moment.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::iter;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::{AtomicPtr, AtomicUsize, Padded};

/// Threads beyond this many share favourites, which costs only speed.
const FAVOURITES: usize = 256;

pub(super) struct Rack<T> {
    /// A list of boxes, which are freed only through `&mut self`.
    newest: AtomicPtr<Padded<Place<T>>>,
    /// Null, or the place that a thread claimed last.
    favourites: [AtomicPtr<Padded<Place<T>>>; FAVOURITES],
    owns: PhantomData<T>,
}

// SAFETY: as with a mutex, sharing it only moves values between threads.
unsafe impl<T: Send> Sync for Rack<T> {}

struct Place<T> {
    /// Counts claims and releases, so it is odd while the place is claimed.
    turn: AtomicUsize,
    older: *mut Padded<Place<T>>,
    value: UnsafeCell<T>,
}

// SAFETY: only the claimant touches `value`, and `older` is fixed before the place is shared.
unsafe impl<T: Send> Sync for Place<T> {}

impl<T> Place<T> {
    /// Claims the place, or returns the turn of the claim that has it.
    #[inline]
    fn claim(&self) -> Result<Claim<'_, T>, usize> {
        // Acquire: pairs with the exchange below. Whoever sees a thread's claim must also see that
        // it released its last one, or would count that thread twice.
        let mut turn = self.turn.load(Acquire);
        while turn % 2 == 0 {
            // Acquire: pairs with `Claim::drop`. Release: with the load above.
            match self.turn.compare_exchange(turn, turn + 1, AcqRel, Acquire) {
                Ok(_) => return Ok(Claim::new(self, turn + 1)),
                Err(found) => turn = found,
            }
        }
        Err(turn)
    }
}

/// This thread's entry in every rack's favourites. It is only a hint: after a fork, a new thread
/// may have the address and the identity of a dead one, so neither may stand for ownership.
#[inline]
fn thread_number() -> usize {
    use std::sync::atomic::AtomicUsize;

    // Relaxed: it only has to spread threads out.
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Relaxed));
    NUMBER.with(|number| number % FAVOURITES)
}

impl<T: Default> Rack<T> {
    pub(super) fn new() -> Self {
        Self {
            newest: AtomicPtr::default(),
            favourites: std::array::from_fn(|_| AtomicPtr::default()),
            owns: PhantomData,
        }
    }

    /// Claims the place that this thread had last, or another free one, or else a new one.
    #[inline]
    pub(super) fn claim(&self) -> Claim<'_, T> {
        let favourite = &self.favourites[thread_number()];
        // SAFETY: a place lives until `&mut self`. Acquire: pairs with the store below.
        let place = unsafe { favourite.load(Acquire).as_ref() };
        place
            .and_then(|place| place.claim().ok())
            .unwrap_or_else(|| {
                let (place, claim) = self.claim_any();
                // Release: pairs with the load above, in a thread that has the same number.
                favourite.store(place, Release);
                claim
            })
    }

    /// Adds a place only when two passes in a row saw the same claims: between those passes there
    /// was a moment when every place was taken.
    #[cold]
    fn claim_any(&self) -> (*mut Padded<Place<T>>, Claim<'_, T>) {
        let mut last_pass = None;
        loop {
            // Acquire: pairs with the exchange in `add`.
            let newest = self.newest.load(Acquire);
            let (mut next, mut turns) = (newest, 0_usize);
            // SAFETY: a place lives until `&mut self`.
            while let Some(place) = unsafe { next.as_ref() } {
                match place.claim() {
                    Ok(claim) => return (next, claim),
                    Err(turn) => turns = turns.wrapping_add(turn),
                }
                next = place.older;
            }
            if last_pass.replace((newest, turns)) == Some((newest, turns)) {
                if let Some(added) = self.add(newest) {
                    return added;
                }
            }
        }
    }

    /// Adds a claimed place, unless there is already a newer one than `older`.
    fn add(&self, older: *mut Padded<Place<T>>) -> Option<(*mut Padded<Place<T>>, Claim<'_, T>)> {
        let new = Box::into_raw(Box::new(Padded(Place {
            turn: AtomicUsize::new(1),
            older,
            value: UnsafeCell::default(),
        })));
        // Release: pairs with the load in `claim_any`.
        match self.newest.compare_exchange(older, new, Release, Relaxed) {
            // SAFETY: the rack now owns the place, which lives until `&mut self`.
            Ok(_) => Some((new, Claim::new(unsafe { &*new }, 1))),
            Err(_) => {
                // SAFETY: `new` was never shared.
                drop(unsafe { Box::from_raw(new) });
                None
            }
        }
    }
}

impl<T> Rack<T> {
    /// Every place's value.
    pub(super) fn into_values(mut self) -> impl Iterator<Item = T> {
        iter::from_fn(move || self.pop())
    }

    /// It leaves favourites dangling, so the rack must not be claimed from again.
    fn pop(&mut self) -> Option<T> {
        // Relaxed, twice: `&mut self` leaves nothing to pair with.
        let newest = self.newest.load(Relaxed);
        // SAFETY: the place came from a box, is unlinked here, and `&mut self` excludes claims.
        let place = unsafe { Box::from_raw(NonNull::new(newest)?.as_ptr()) }.0;
        self.newest.store(place.older, Relaxed);
        Some(place.value.into_inner())
    }
}

impl<T> Drop for Rack<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}

/// The sole use of one place. It refers to nothing else, and releasing it cannot block, so it may
/// be held across a fork, even one that loses the stack that the rack's owner is on.
pub(super) struct Claim<'a, T> {
    place: &'a Place<T>,
    turn: usize,
    /// Sharing a claim shares the value.
    lends: PhantomData<&'a mut T>,
}

impl<'a, T> Claim<'a, T> {
    /// This thread has just set the place to the odd `turn`.
    #[inline]
    fn new(place: &'a Place<T>, turn: usize) -> Self {
        Self {
            place,
            turn,
            lends: PhantomData,
        }
    }
}

impl<T> Deref for Claim<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: a place has one claim at a time.
        unsafe { &*self.place.value.get() }
    }
}

impl<T> DerefMut for Claim<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: a place has one claim at a time, and this one is borrowed mutably.
        unsafe { &mut *self.place.value.get() }
    }
}

impl<T> Drop for Claim<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // Release: pairs with the exchange in `Place::claim`.
        self.place.turn.store(self.turn.wrapping_add(1), Release);
    }
}

#[cfg(all(test, loom))]
mod models {
    use std::sync::Arc;

    use super::Rack;
    use crate::sync::model;
    use crate::team::models::{in_thread, Counters};

    /// loom's threads all have one number, so they also share a favourite.
    #[test]
    fn two_threads_never_share_a_place_nor_make_a_third() {
        fn use_twice(rack: &Rack<Option<Counters>>) {
            for _ in 0..2 {
                rack.claim().get_or_insert_with(|| Counters::new(1)).bump(0);
            }
        }
        model(2, || {
            let rack = Arc::new(Rack::new());
            let shared = rack.clone();
            let other = in_thread(move || use_twice(&shared));
            use_twice(&rack);
            other.join();
            let places = Arc::into_inner(rack).unwrap().into_values();
            let uses: Vec<_> = places.map(|place| place.unwrap().bump(0)).collect();
            assert!(uses.len() <= 2 && uses.iter().sum::<usize>() == 4);
        });
    }

    #[test]
    fn a_thread_that_changes_places_is_not_counted_twice() {
        model(3, || {
            let rack = Arc::new(Rack::<()>::new());
            let [older, newer] = [rack.claim(), rack.claim()];
            let older = { older }.place;
            let shared = rack.clone();
            let other = in_thread(move || drop(shared.claim_any()));
            drop(newer);
            let claim = older.claim();
            other.join();
            drop(claim);
            assert_eq!(Arc::into_inner(rack).unwrap().into_values().count(), 2);
        });
    }
}
