//! One process's current team for a pool: lending it to callers, and replacing it under them.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use super::idle::{self, StopIfIdle};
use super::retirement::Retirement;
use crate::runtime::{Lease, Team, FIXED_SLOTS};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{lock, AtomicPtr, Mutex, Padded};

/// A replaced team keeps serving the loops that it has. The last of them to end stops it.
pub(super) struct Registry {
    /// The leases of the team's fixed slots, kept between calls. Each is null, or owns a box. A caller
    /// takes the box by marking the pointer: one atomic operation on a line that no other thread needs.
    leases: [Padded<AtomicPtr<TeamLease>>; FIXED_SLOTS],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<Arc<TeamHandle>>,
    /// One for each team that may still have threads.
    unjoined: Vec<Arc<Retirement>>,
}

/// Stops a team when it is dropped.
struct TeamHandle {
    team: Arc<Team>,
    retirement: Arc<Retirement>,
}

impl Drop for TeamHandle {
    fn drop(&mut self) {
        self.team.stop();
        self.retirement.mark_stopped();
    }
}

/// A lease that keeps its team running.
struct TeamLease {
    lease: Lease,
    _handle: Arc<TeamHandle>,
}

/// The pointer that stands in for a lease while a caller has taken it. It is never dereferenced.
fn taken(lease: *mut TeamLease) -> *mut TeamLease {
    lease.wrapping_byte_add(1)
}

fn is_free(lease: *mut TeamLease) -> bool {
    !lease.is_null() && lease.is_aligned()
}

impl Registry {
    /// It is shared only with a fork handler, for as long as that stops its threads.
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            leases: Default::default(),
            state: Mutex::default(),
        })
    }

    /// The use of the current team, if there is one and no other caller is using it.
    #[inline]
    pub(super) fn first_lease(&self) -> Option<LeaseGuard<'_>> {
        self.take(0)
    }

    /// The use of the current team, which `build` makes if there is none.
    pub(super) fn lease<'a>(
        self: &'a Arc<Self>,
        build: impl FnOnce() -> Arc<Team>,
    ) -> LeaseGuard<'a> {
        (0..FIXED_SLOTS)
            .find_map(|slot| self.take(slot))
            .unwrap_or_else(|| {
                let State { current, unjoined } = &mut *lock(&self.state);
                let handle = current.get_or_insert_with(|| {
                    idle::track(self);
                    let team = build();
                    let retirement = Arc::new(Retirement::new(team.clone()));
                    unjoined.push(retirement.clone());
                    Arc::new(TeamHandle { team, retirement })
                });
                let lease = Lease::new(handle.team.clone());
                let word = self.leases.get(lease.index()).map(|word| &word.0);
                let _handle = handle.clone();
                let lease = Box::into_raw(Box::new(TeamLease { lease, _handle }));
                if let Some(word) = word {
                    // Relaxed: the lock orders it with `clear`, and it publishes nothing.
                    word.store(taken(lease), Relaxed);
                }
                LeaseGuard { lease, word }
            })
    }

    #[inline]
    fn take(&self, slot: usize) -> Option<LeaseGuard<'_>> {
        let word = &self.leases[slot].0;
        // Relaxed: only a guess for the exchange.
        let guess = Some(word.load(Relaxed)).filter(|&lease| is_free(lease))?;
        // Acquire: pairs with the lease's last user, in `LeaseGuard::drop`.
        let lease = (word.compare_exchange(guess, taken(guess), Acquire, Relaxed)).ok()?;
        let word = Some(word);
        Some(LeaseGuard { lease, word })
    }

    /// Drops the leases that are free, and leaves the others to their callers. The state is locked.
    fn clear(&self) {
        for word in &self.leases {
            // Acquire: pairs with `LeaseGuard::drop`.
            let old = word.swap(ptr::null_mut(), Acquire);
            if is_free(old) {
                // SAFETY: the swap gave this thread the box.
                drop(unsafe { Box::from_raw(old) });
            }
        }
    }

    /// Lets the current team go if it is `outdated`. It does not wait for other threads' loops.
    pub(super) fn retire_if(&self, outdated: impl FnOnce(&Team) -> bool) {
        self.retire(outdated, false);
    }

    /// Returns when every thread that has been started so far is joined.
    pub(super) fn shut_down(&self) {
        self.retire(|_| true, true);
    }

    fn retire(&self, outdated: impl FnOnce(&Team) -> bool, wait: bool) {
        let mut state = lock(&self.state);
        let retired = state.current.take_if(|handle| outdated(&handle.team));
        if retired.is_some() {
            self.clear();
        }
        let unjoined = state.unjoined.clone();
        drop((state, retired));
        unjoined.iter().for_each(|retirement| retirement.join(wait));
        lock(&self.state)
            .unjoined
            .retain(|retirement| !retirement.is_joined());
    }

    /// The current team's [`Team::live_threads`].
    pub(super) fn live_threads(&self) -> Option<usize> {
        lock(&self.state)
            .current
            .as_ref()
            .map(|handle| handle.team.live_threads())
    }
}

impl StopIfIdle for Registry {
    fn stop_if_idle(&self) {
        // Relaxed: a call that is missed just ends on the retired team, as after a resize.
        let is_unused = |word: &Padded<AtomicPtr<TeamLease>>| word.load(Relaxed).is_aligned();
        self.retire_if(|_| self.leases.iter().all(is_unused));
    }
}

/// A caller's hold on a lease, for one call.
pub(super) struct LeaseGuard<'a> {
    /// A box that this guard owns.
    lease: *mut TeamLease,
    /// Where the registry keeps it between calls, if it does.
    word: Option<&'a AtomicPtr<TeamLease>>,
}

impl Deref for LeaseGuard<'_> {
    type Target = Lease;

    #[inline]
    fn deref(&self) -> &Lease {
        // SAFETY: the guard owns the box.
        unsafe { &(*self.lease).lease }
    }
}

impl Drop for LeaseGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        // This fails if the team was replaced meanwhile: no other lease can have the same address.
        // Release: pairs with `take` and `clear`.
        let put_back = |word: &AtomicPtr<TeamLease>| {
            word.compare_exchange(taken(self.lease), self.lease, Release, Relaxed)
        };
        if !self.word.is_some_and(|word| put_back(word).is_ok()) {
            // SAFETY: the box is still this guard's, and is not used again.
            drop(unsafe { Box::from_raw(self.lease) });
        }
    }
}
