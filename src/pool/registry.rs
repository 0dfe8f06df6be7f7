//! One process's current team for a pool: lending it to callers, and replacing it under them.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Arc;

use super::idle::{self, StopIfIdle};
use super::retirement::Retirement;
use crate::runtime::context::{Context, Member};
use crate::runtime::{LoopRequest, LoopResult, Team, FIXED_SLOTS};
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::{lock, AtomicPtr, Mutex, Padded};

/// A replaced team keeps serving the loops that it has. The last of them to end stops it.
pub(super) struct Registry {
    /// One for each of the team's fixed slots. Each is null, or owns a count of an `Arc<TeamHandle>`. A
    /// caller takes that count, and with it the slot, by marking the pointer: one atomic operation
    /// on a line that no other thread needs.
    leases: [Padded<AtomicPtr<TeamHandle>>; FIXED_SLOTS],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<Arc<TeamHandle>>,
    /// One for each handle that may still have threads.
    unjoined: Vec<Arc<Retirement>>,
}

struct TeamHandle {
    team: Team,
    retirement: MarkOnDrop,
}

/// Dropped after the team.
struct MarkOnDrop(Arc<Retirement>);

impl Drop for MarkOnDrop {
    fn drop(&mut self) {
        self.0.mark_stopped();
    }
}

/// The pointer that stands in a lease while a caller has taken it. It is never dereferenced.
fn taken(handle: *mut TeamHandle) -> *mut TeamHandle {
    handle.wrapping_byte_add(1)
}

fn is_free(handle: *mut TeamHandle) -> bool {
    !handle.is_null() && handle.is_aligned()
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
    pub(super) fn first_lease(&self) -> Option<SlotLease<'_>> {
        self.take(0)
    }

    /// The use of the current team, which `build` makes if there is none.
    pub(super) fn lease<'a>(self: &'a Arc<Self>, build: impl FnOnce() -> Team) -> SlotLease<'a> {
        let take_any = || (0..FIXED_SLOTS).find_map(|slot| self.take(slot));
        take_any().unwrap_or_else(|| {
            let mut state = lock(&self.state);
            let State { current, unjoined } = &mut *state;
            let handle = current.get_or_insert_with(|| {
                idle::track(self);
                let team = build();
                let retirement = MarkOnDrop(Arc::new(Retirement::new(team.threads())));
                let handle = Arc::new(TeamHandle { team, retirement });
                unjoined.push(handle.retirement.0.clone());
                self.replace(Some(&handle));
                handle
            });
            take_any().unwrap_or_else(|| SlotLease {
                handle: ManuallyDrop::new(handle.clone()),
                slot: handle.team.lease_extra_slot(),
                word: None,
            })
        })
    }

    #[inline]
    fn take(&self, slot: usize) -> Option<SlotLease<'_>> {
        let lease = &self.leases[slot].0;
        // Relaxed: only a guess for the exchange.
        let guess = Some(lease.load(Relaxed)).filter(|&handle| is_free(handle))?;
        // Acquire: pairs with `replace`, and with the slot's last user in `SlotLease::drop`.
        let handle = lease
            .compare_exchange(guess, taken(guess), Acquire, Relaxed)
            .ok()?;
        Some(SlotLease {
            // SAFETY: the exchange gave this thread the lease's count.
            handle: ManuallyDrop::new(unsafe { Arc::from_raw(handle) }),
            slot,
            word: Some(lease),
        })
    }

    /// Puts `handle` in every lease. The state is locked.
    fn replace(&self, handle: Option<&Arc<TeamHandle>>) {
        for lease in &self.leases {
            let new = handle.map_or(ptr::null(), |handle| Arc::into_raw(handle.clone()));
            // Release: pairs with `take`. Acquire: with `SlotLease::drop`.
            let old = lease.swap(new.cast_mut(), AcqRel);
            if is_free(old) {
                // SAFETY: the swap gave this thread the lease's count.
                drop(unsafe { Arc::from_raw(old) });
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
            self.replace(None);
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
        let is_unused = |lease: &Padded<AtomicPtr<TeamHandle>>| is_free(lease.load(Relaxed));
        self.retire_if(|_| self.leases.iter().all(is_unused));
    }
}

/// A caller's hold on a team, and on one of its slots.
pub(super) struct SlotLease<'a> {
    handle: ManuallyDrop<Arc<TeamHandle>>,
    slot: usize,
    /// The registry's word for the slot, if it is a fixed one.
    word: Option<&'a AtomicPtr<TeamHandle>>,
}

impl SlotLease<'_> {
    #[inline]
    pub(super) fn team(&self) -> &Team {
        &self.handle.team
    }

    #[inline]
    pub(super) fn run_loop(&mut self, request: &LoopRequest<'_>, outer: &Context) -> LoopResult {
        // SAFETY: this lease is the only one of its slot, and handing it over releases and acquires.
        unsafe { self.team().run_loop(self.slot, request, outer) }
    }

    #[inline]
    pub(super) fn run_tasks<R>(
        &mut self,
        outer: &Context,
        body: impl FnOnce(&Member<'_>, &Context) -> R,
    ) -> R {
        // SAFETY: as in `run_loop`.
        unsafe { self.team().run_tasks(self.slot, outer, body) }
    }
}

impl Drop for SlotLease<'_> {
    #[inline]
    fn drop(&mut self) {
        let handle = Arc::as_ptr(&self.handle).cast_mut();
        // This fails if the handle was replaced meanwhile: no other handle can have its address.
        // Release: pairs with `take` and `replace`.
        let put_back = |lease: &AtomicPtr<TeamHandle>| {
            lease.compare_exchange(taken(handle), handle, Release, Relaxed)
        };
        if !self.word.is_some_and(|lease| put_back(lease).is_ok()) {
            if self.word.is_none() {
                self.team().release_extra_slot(self.slot);
            }
            // SAFETY: the count is still this thread's, and is not used again.
            unsafe { ManuallyDrop::drop(&mut self.handle) };
        }
    }
}
