//! Which of a pool's threads may run tasks, and what those that sleep in a wait want to hear of.
//!
//! A pool of n has n *turns*, one for each index, and a thread needs one to run tasks. Until a spare
//! thread starts, each worker simply keeps its own. With spares there are more threads than turns, and
//! exactly as many threads lack one as there are spares. A turn moves when its holder gives it. As a
//! last resort it is taken, by a thread that needs an index from one that has not been told its own.

use std::sync::Arc;

use crate::runtime::ThreadKey;
use crate::schedule::tuning::MOST_SPARES;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{lock, AtomicU32, AtomicUsize, Mutex, Padded, Parker};

/// Something for which a sleeping waiter may ask to be woken.
#[derive(Clone, Copy)]
pub(super) enum Event {
    /// There is a broadcast, or a thread that wants a turn.
    Request = 1,
    /// There is a new job.
    Job = 2,
    /// There is a new part of a running call.
    Task = 4,
}

const NO_TURN: usize = usize::MAX;
/// Set beside an index while a closure that has been told it is running. `NO_TURN` has it too.
const PINNED: usize = 1 << (usize::BITS - 1);

#[inline]
fn index_in(turn: usize) -> Option<usize> {
    (turn != NO_TURN).then_some(turn & !PINNED)
}

/// How the pool's other threads reach one of them.
pub(super) struct ThreadHandle {
    key: ThreadKey,
    pub parker: Arc<Parker>,
    /// The index of the thread's turn, or `NO_TURN`. Padded, because each pin writes it.
    index: Padded<AtomicUsize>,
    /// The `Event`s that it has asked for and not had. Relaxed: the lock of `Turns` orders it.
    events: AtomicU32,
}

impl ThreadHandle {
    pub(super) fn new(key: ThreadKey, parker: Arc<Parker>, index: Option<usize>) -> Arc<Self> {
        Arc::new(Self {
            key,
            parker,
            index: Padded(AtomicUsize::new(index.unwrap_or(NO_TURN))),
            events: AtomicU32::new(0),
        })
    }

    #[inline]
    pub(super) fn index(&self) -> Option<usize> {
        // Acquire: pairs with `State::pass`. The thread sees all that the index's last holder did.
        index_in(self.index.load(Acquire))
    }

    /// The same, and no other thread can then take the turn. Only the handle's own thread calls it.
    #[inline]
    pub(super) fn pin(&self) -> Option<usize> {
        // Acquire: as in `index`.
        index_in(self.index.fetch_or(PINNED, Acquire))
    }

    /// Undoes a `pin` that has succeeded.
    #[inline]
    pub(super) fn unpin(&self) {
        // Release: pairs with `Turns::take`.
        self.index
            .store(self.index.load(Relaxed) & !PINNED, Release);
    }

    /// Whether the thread has asked for `event`, which has not come.
    pub(super) fn awaits(&self, event: Event) -> bool {
        self.events.load(Relaxed) & event as u32 != 0
    }
}

#[derive(Default)]
struct State {
    /// The threads that lack a turn, each with whether it is *ready*: it would run tasks if it had one.
    lacking: Vec<(Arc<ThreadHandle>, bool)>,
    spares: Vec<Arc<ThreadHandle>>,
    /// The threads that sleep in a wait.
    sleepers: Vec<Arc<ThreadHandle>>,
}

impl State {
    fn position(&self, thread: &Arc<ThreadHandle>) -> Option<usize> {
        (self.lacking.iter()).position(|(other, _)| Arc::ptr_eq(other, thread))
    }

    fn first_ready(&self) -> Option<usize> {
        self.lacking.iter().position(|&(_, is_ready)| is_ready)
    }

    /// Moves the turn of `giver`, which is not pinned, to the thread at `position`.
    fn pass(&mut self, giver: &ThreadHandle, position: usize) {
        self.grant(giver.index.swap(NO_TURN, Relaxed), position);
    }

    /// Gives `index` to the thread at `position` among those that lack a turn, and wakes it.
    fn grant(&mut self, index: usize, position: usize) {
        let (taker, _) = self.lacking.remove(position);
        // Release: pairs with `ThreadHandle::index` and `pin`.
        taker.index.swap(index, Release);
        taker.parker.unpark();
    }
}

/// The atomics are written under the lock, and only save taking it.
#[derive(Default)]
pub(super) struct Turns {
    state: Padded<Mutex<State>>,
    /// How many threads lack a turn, and how many of those are ready.
    lacking: AtomicUsize,
    ready: AtomicUsize,
    /// The events that some sleeper may be waiting for.
    events: Padded<AtomicU32>,
}

impl Turns {
    /// Changes the state under the lock, and then brings the counts that are read without it up to date.
    fn update<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        let ready = state.lacking.iter().filter(|(_, is_ready)| *is_ready);
        self.ready.store(ready.count(), Relaxed);
        self.lacking.store(state.lacking.len(), Relaxed);
        result
    }

    #[inline]
    pub(super) fn has_spares(&self) -> bool {
        self.lacking.load(Relaxed) > 0
    }

    pub(super) fn has_room_for_a_spare(&self) -> bool {
        self.lacking.load(Relaxed) < MOST_SPARES
    }

    #[inline]
    pub(super) fn ready(&self) -> usize {
        self.ready.load(Relaxed)
    }

    /// Counts a new `spare`, if the waiter that asks for it still `is_stuck`, and says whether it has. The
    /// spare gets the turn of the `lender`, or else has to start without one.
    pub(super) fn add_spare(
        &self,
        spare: &Arc<ThreadHandle>,
        lender: Option<&Arc<ThreadHandle>>,
        is_stuck: impl FnOnce() -> bool,
    ) -> bool {
        self.update(|state| {
            // From here on, a thread that ends the wait comes for the lock, to give the lender a turn.
            self.lacking.store(state.lacking.len() + 1, Relaxed);
            if !is_stuck() {
                return false;
            }
            state.lacking.push((spare.clone(), true));
            state.spares.push(spare.clone());
            if let Some(lender) = lender.filter(|lender| lender.index().is_some()) {
                state.pass(lender, state.lacking.len() - 1);
                state.lacking.push((lender.clone(), false));
            }
            true
        })
    }

    /// Undoes that. If the spare has a turn, then another thread lacks one, and gets it.
    pub(super) fn remove_spare(&self, spare: &Arc<ThreadHandle>) {
        self.update(|state| {
            state.spares.retain(|other| !Arc::ptr_eq(other, spare));
            match state.position(spare) {
                Some(position) => drop(state.lacking.remove(position)),
                None => state.pass(spare, state.first_ready().unwrap_or(0)),
            }
        });
    }

    /// Gives the turn of `giver` to the `owner` of a task that it has finished, if that lacks one; or else,
    /// if it `is_generous`, to any thread that is ready. Says whether it has.
    pub(super) fn give(
        &self,
        giver: &Arc<ThreadHandle>,
        owner: Option<ThreadKey>,
        is_generous: impl FnOnce() -> bool,
    ) -> bool {
        self.update(|state| {
            let owner = (state.lacking.iter()).position(|(thread, _)| Some(thread.key) == owner);
            let taker = owner.or_else(|| state.first_ready().filter(|_| is_generous()));
            let Some(position) = taker.filter(|_| giver.index().is_some()) else {
                return false;
            };
            state.pass(giver, position);
            state.lacking.push((giver.clone(), false));
            true
        })
    }

    /// Takes a turn for `taker` from any spare, or any of `workers`, that is not pinned. That thread may be
    /// blocked on the taker. If it is not, it goes on without a turn.
    pub(super) fn take(&self, taker: &Arc<ThreadHandle>, workers: &[Arc<ThreadHandle>]) {
        self.update(|state| {
            let position = state.position(taker)?;
            let (index, loser) = state.spares.iter().chain(workers).find_map(|holder| {
                let unless_pinned = |turn| (turn & PINNED == 0).then_some(NO_TURN);
                // Acquire: pairs with `unpin`. The taker sees all that was done under the index.
                let index = holder.index.fetch_update(Acquire, Relaxed, unless_pinned);
                Some((index.ok()?, holder.clone()))
            })?;
            state.grant(index, position);
            state.lacking.push((loser, true));
            Some(())
        });
    }

    /// Notes whether `thread` would run tasks if it had a turn.
    pub(super) fn set_ready(&self, thread: &Arc<ThreadHandle>, is_ready: bool) {
        self.update(|state| {
            if let Some(position) = state.position(thread) {
                state.lacking[position].1 = is_ready;
            }
        });
    }

    /// Has `thread` unparked at the next of each of `events`. It must then check for them.
    pub(super) fn listen(&self, thread: &Arc<ThreadHandle>, events: u32) {
        let mut state = lock(&self.state);
        if !state
            .sleepers
            .iter()
            .any(|other| Arc::ptr_eq(other, thread))
        {
            state.sleepers.push(thread.clone());
        }
        thread.events.store(events, Relaxed);
        self.events.fetch_or(events, Relaxed);
        drop(state);
        // SeqCst: pairs with the fence that comes before a `notify` of a job or a request. Either that
        // thread sees this one listening, or this one sees its work. For tasks a nap covers it.
        fence(SeqCst);
    }

    pub(super) fn stop_listening(&self, thread: &Arc<ThreadHandle>) {
        let mut state = lock(&self.state);
        state.sleepers.retain(|other| !Arc::ptr_eq(other, thread));
        thread.events.store(0, Relaxed);
        if state.sleepers.is_empty() {
            self.events.store(0, Relaxed);
        }
    }

    /// Wakes the sleepers that have asked to hear of `event`. Usually that is one load.
    #[inline]
    pub(super) fn notify(&self, event: Event) {
        if self.events.load(Relaxed) & event as u32 != 0 {
            self.wake_listeners(event);
        }
    }

    #[cold]
    fn wake_listeners(&self, event: Event) {
        let state = lock(&self.state);
        self.events.fetch_and(!(event as u32), Relaxed);
        for thread in state.sleepers.iter().filter(|thread| thread.awaits(event)) {
            thread.events.fetch_and(!(event as u32), Relaxed);
            thread.parker.unpark();
        }
    }
}
