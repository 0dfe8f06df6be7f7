//! One process's current team for a pool: lending it to callers, and replacing it under them.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Arc;

use super::retirement::Retirement;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::{lock, AtomicPtr, Mutex, Padded};
use crate::team::{Panic, Request, Team, SLOTS};

/// A replaced team keeps serving the loops that it has. The last of them to end dismisses it.
pub(super) struct Roster {
    /// One for each of the team's fixed slots. Each is null, or owns a count of an `Arc<Crew>`. A
    /// caller takes that count, and with it the slot, by marking the pointer: one atomic operation
    /// on a line that no other thread needs.
    berths: [Padded<AtomicPtr<Crew>>; SLOTS],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<Arc<Crew>>,
    /// One for each crew that may still have threads.
    unjoined: Vec<Arc<Retirement>>,
}

struct Crew {
    team: Team,
    retirement: MarkOnDrop,
}

/// Dropped after the team.
struct MarkOnDrop(Arc<Retirement>);

impl Drop for MarkOnDrop {
    fn drop(&mut self) {
        self.0.mark_dismissed();
    }
}

/// The pointer that stands in a berth while a caller has taken it. It is never dereferenced.
fn taken(crew: *mut Crew) -> *mut Crew {
    crew.wrapping_byte_add(1)
}

fn is_free(crew: *mut Crew) -> bool {
    !crew.is_null() && crew.is_aligned()
}

impl Roster {
    pub(super) fn new() -> Self {
        Self {
            berths: Default::default(),
            state: Mutex::default(),
        }
    }

    /// The use of the current team, if there is one and no other caller is using it.
    #[inline]
    pub(super) fn first_berth(&self) -> Option<Berth<'_>> {
        self.take(0)
    }

    /// The use of the current team, which `build` makes if there is none.
    pub(super) fn berth(&self, build: impl FnOnce() -> Team) -> Berth<'_> {
        let take_any = || (0..SLOTS).find_map(|slot| self.take(slot));
        take_any().unwrap_or_else(|| {
            let mut state = lock(&self.state);
            let State { current, unjoined } = &mut *state;
            let crew = current.get_or_insert_with(|| {
                let team = build();
                let retirement = MarkOnDrop(Arc::new(Retirement::new(team.workers())));
                let crew = Arc::new(Crew { team, retirement });
                unjoined.push(crew.retirement.0.clone());
                self.replace(Some(&crew));
                crew
            });
            take_any().unwrap_or_else(|| Berth {
                crew: ManuallyDrop::new(crew.clone()),
                home: None,
            })
        })
    }

    #[inline]
    fn take(&self, slot: usize) -> Option<Berth<'_>> {
        let berth = &self.berths[slot].0;
        // Relaxed: only a guess for the exchange.
        let guess = Some(berth.load(Relaxed)).filter(|&crew| is_free(crew))?;
        // Acquire: pairs with `replace`, and with the slot's last user in `Berth::drop`.
        let crew = berth
            .compare_exchange(guess, taken(guess), Acquire, Relaxed)
            .ok()?;
        Some(Berth {
            // SAFETY: the exchange gave this thread the berth's count.
            crew: ManuallyDrop::new(unsafe { Arc::from_raw(crew) }),
            home: Some((slot, berth)),
        })
    }

    /// Puts `crew` in every berth. The state is locked.
    fn replace(&self, crew: Option<&Arc<Crew>>) {
        for berth in &self.berths {
            let new = crew.map_or(ptr::null(), |crew| Arc::into_raw(crew.clone()));
            // Release: pairs with `take`. Acquire: with `Berth::drop`.
            let old = berth.swap(new.cast_mut(), AcqRel);
            if is_free(old) {
                // SAFETY: the swap gave this thread the berth's count.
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
        let retired = state.current.take_if(|crew| outdated(&crew.team));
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

    /// The current team's [`Team::strength`].
    pub(super) fn strength(&self) -> Option<usize> {
        lock(&self.state)
            .current
            .as_ref()
            .map(|crew| crew.team.strength())
    }
}

impl Drop for Roster {
    fn drop(&mut self) {
        self.retire_if(|_| true);
    }
}

/// A caller's hold on a team, and on one of its fixed slots if any was free.
pub(super) struct Berth<'a> {
    crew: ManuallyDrop<Arc<Crew>>,
    home: Option<(usize, &'a AtomicPtr<Crew>)>,
}

impl Berth<'_> {
    #[inline]
    pub(super) fn team(&self) -> &Team {
        &self.crew.team
    }

    #[inline]
    pub(super) fn run(&mut self, request: Request<'_>) -> Result<(), Panic> {
        // SAFETY: each crew has one count for each slot, this berth holds it, and handing it over
        // releases and acquires.
        unsafe { self.team().run(self.home.map(|(slot, _)| slot), request) }
    }
}

impl Drop for Berth<'_> {
    #[inline]
    fn drop(&mut self) {
        let crew = Arc::as_ptr(&self.crew).cast_mut();
        // This fails if the crew was replaced meanwhile: no other crew can have its address.
        // Release: pairs with `take` and `replace`.
        let put_back =
            |berth: &AtomicPtr<Crew>| berth.compare_exchange(taken(crew), crew, Release, Relaxed);
        if !self.home.is_some_and(|(_, berth)| put_back(berth).is_ok()) {
            // SAFETY: the count is still this thread's, and is not used again.
            unsafe { ManuallyDrop::drop(&mut self.crew) };
        }
    }
}
