//! Which workers are asleep, and how they are woken.
//!
//! A worker *enlists* before it sleeps. Whoever takes it off the list owes it a message.
//!
//! One rule keeps work from being left undone: whoever offers work that a sleeper could take sees to it
//! that one sleeper is the *watcher* (see `watch.rs`). So does a worker that goes to sleep while a call
//! is open. Every other wake-up of a worker only makes things quicker.

use std::ops::Range;

use super::place::Place;
use crate::schedule::tuning::GROUP_SIZE;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{AtomicU32, AtomicUsize, Padded};

/// Why a worker is woken. In a message, the bits below these are the others of its group to wake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    /// There is a loop for it, or work that has waited too long.
    Work = 1,
    /// There may be tasks. The waker has counted it as searching.
    Search = 2,
    /// It is to be the watcher.
    Watch = 3,
}

/// No worker is the watcher.
const UNWATCHED: u32 = 0;
/// One is, or has been told to be. It stops at its next check unless it finds work.
const QUIET: u32 = 1;
/// Work has been offered since the watcher's last check, so it stays beyond the next.
const ACTIVE: u32 = 2;

/// A set of workers' numbers.
///
/// It changes only when a worker sleeps or wakes, so reading it is nearly free. Each group of workers
/// has a cache line of its own, so that wakers do not race for one word.
pub(super) struct WorkerSet(Box<[Padded<AtomicU32>]>);

/// The bits of `group` that stand for `workers`.
#[inline]
fn mask(group: usize, workers: &Range<usize>) -> u32 {
    let below =
        |worker: usize| (1 << worker.saturating_sub(group * GROUP_SIZE).min(GROUP_SIZE)) - 1;
    below(workers.end) & !below(workers.start)
}

fn set_bits(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

impl WorkerSet {
    /// An empty set, for the numbers up to `workers`.
    pub(super) fn new(workers: usize) -> Self {
        Self(
            (0..=workers / GROUP_SIZE)
                .map(|_| Padded::default())
                .collect(),
        )
    }

    /// Adds `worker`, which must then check for open calls.
    pub(super) fn insert(&self, worker: usize) {
        // Release: pairs with `remove_bits`, whose thread may hand the worker's place to another.
        self.0[worker / GROUP_SIZE].fetch_or(1 << (worker % GROUP_SIZE), Release);
        // SeqCst: pairs with the fence that a caller makes once its call is open. Either that caller
        // sees this worker in the set, or this worker sees the call.
        fence(SeqCst);
    }

    /// Takes `worker` out. False if another thread already has.
    pub(super) fn remove(&self, worker: usize) -> bool {
        self.remove_bits(worker / GROUP_SIZE, 1 << (worker % GROUP_SIZE)) != 0
    }

    /// Takes some workers of one group out, and returns those of them that were there.
    fn remove_bits(&self, group: usize, bits: u32) -> u32 {
        // Acquire: pairs with `insert`.
        self.0[group].fetch_and(!bits, Acquire) & bits
    }

    /// The bits of those among `workers` who are in the set, for each of their groups.
    #[inline]
    fn groups(&self, workers: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, u32)> + '_ {
        let groups = workers.start / GROUP_SIZE..workers.end.div_ceil(GROUP_SIZE);
        // Relaxed: the fence in `insert`, and the one that it pairs with, order it.
        let bits = move |group: usize| (group, self.0[group].load(Relaxed) & mask(group, &workers));
        groups.map(bits).filter(|&(_, bits)| bits != 0)
    }

    /// Those among `workers` who are in the set.
    pub(super) fn among(&self, workers: Range<usize>) -> impl Iterator<Item = usize> + '_ {
        self.groups(workers)
            .flat_map(|(group, bits)| set_bits(bits).map(move |bit| group * GROUP_SIZE + bit))
    }

    #[inline]
    pub(super) fn has_any(&self, workers: Range<usize>) -> bool {
        self.groups(workers).next().is_some()
    }
}

/// A team's workers, as other threads see them.
pub(super) struct Sleep {
    /// One for each worker, from worker 1.
    places: Box<[Padded<Place>]>,
    /// The list of those that are asleep.
    pub sleepers: WorkerSet,
    /// `UNWATCHED`, `QUIET` or `ACTIVE`. Every operation on it is Relaxed: only one thread can win an
    /// exchange, and fences order the rest.
    watch: Padded<AtomicU32>,
    /// How many workers of each group are awake and looking for tasks. Relaxed: it only saves wake-ups.
    searching: Box<[Padded<AtomicUsize>]>,
    /// How many threads sleep while they wait for a frame. Relaxed: a waiter fences, and then naps.
    pub sleeping_waiters: Padded<AtomicUsize>,
}

impl Sleep {
    pub(super) fn new(workers: usize) -> Self {
        Self {
            places: (0..workers)
                .map(|_| Padded(Place::new(workers + 1)))
                .collect(),
            sleepers: WorkerSet::new(workers),
            watch: Padded::default(),
            searching: (0..=workers / GROUP_SIZE)
                .map(|_| Padded::default())
                .collect(),
            sleeping_waiters: Padded::default(),
        }
    }

    #[inline]
    pub(super) fn workers(&self) -> Range<usize> {
        1..self.places.len() + 1
    }

    #[inline]
    pub(super) fn place(&self, worker: usize) -> &Place {
        &self.places[worker - 1]
    }

    /// The count of searching workers in which `worker` belongs.
    #[inline]
    pub(super) fn searching(&self, worker: usize) -> &AtomicUsize {
        &self.searching[worker / GROUP_SIZE]
    }

    #[inline]
    pub(super) fn any_searching(&self) -> bool {
        self.searching.iter().any(|count| count.load(Relaxed) > 0)
    }

    #[inline]
    pub(super) fn any_asleep(&self) -> bool {
        self.sleepers.has_any(self.workers())
    }

    /// Wakes the lowest sleepers among `workers`, up to `count` of them. This thread wakes one in
    /// each group, and that one wakes the others, so no wake-up is more than two steps away.
    #[cold]
    pub(super) fn wake(&self, workers: Range<usize>, mut count: usize, reason: Reason) {
        for (group, listed) in self.sleepers.groups(workers) {
            let wanted = set_bits(listed).take(count);
            let wanted = wanted.fold(0, |all, bit| all | 1 << bit);
            if wanted == 0 {
                return;
            }
            let taken = self.sleepers.remove_bits(group, wanted);
            count -= taken.count_ones() as usize;
            if reason == Reason::Search {
                self.searching[group].fetch_add(taken.count_ones() as usize, Relaxed);
            }
            if let Some(first) = set_bits(taken).next() {
                self.send(group * GROUP_SIZE + first, reason, taken & (taken - 1));
            }
        }
    }

    /// Wakes a worker that this thread has taken off the list. It is to wake the `others` of its group.
    fn send(&self, worker: usize, reason: Reason, others: u32) {
        let thread = &self.place(worker).thread;
        // Release: pairs with `receive`. The worker then sees the work that it is woken for.
        (thread.mailbox).store((reason as u32) << GROUP_SIZE | others, Release);
        thread.parker.unpark();
    }

    /// Takes `worker`'s message, if one has come, and passes it on to the others that it names.
    pub(super) fn receive(&self, worker: usize) -> Option<Reason> {
        let mailbox = &self.place(worker).thread.mailbox;
        // Acquire: pairs with `send`.
        let message = mailbox.load(Acquire);
        let reason = match message >> GROUP_SIZE {
            0 => return None,
            1 => Reason::Work,
            2 => Reason::Search,
            _ => Reason::Watch,
        };
        // Relaxed: the worker's next enlisting orders it before the next message.
        mailbox.store(0, Relaxed);
        for bit in set_bits(message % (1 << GROUP_SIZE)) {
            self.send(worker - worker % GROUP_SIZE + bit, reason, 0);
        }
        Some(reason)
    }

    /// Whether a sleeper is the watcher, or has been told to be.
    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        self.watch.load(Relaxed) != UNWATCHED
    }

    /// Sees to it that, if any worker is asleep, a watcher will check on the team after a whole nap.
    /// In a busy team this only reads two lines that seldom change.
    #[inline]
    pub(super) fn ensure_watcher(&self) {
        while self.any_asleep() && self.begin_watch() && !self.appoint_watcher() {
            self.end_watch();
        }
    }

    /// The highest sleeper is chosen, since it is the last to be wanted for work.
    #[cold]
    fn appoint_watcher(&self) -> bool {
        let Some((group, bits)) = self.sleepers.groups(self.workers()).next_back() else {
            return false;
        };
        let worker = group * GROUP_SIZE + bits.ilog2() as usize;
        let is_taken = self.sleepers.remove(worker);
        if is_taken {
            self.send(worker, Reason::Watch, 0);
        }
        is_taken
    }

    /// Takes on the duty to watch, and returns true; or else makes the present watcher stay.
    #[inline]
    pub(super) fn begin_watch(&self) -> bool {
        let raise = |state| (state != ACTIVE).then_some(state + 1);
        self.watch.fetch_update(Relaxed, Relaxed, raise) == Ok(UNWATCHED)
    }

    /// Starts one of the watcher's checks, and says whether it has been asked to stay since the last.
    pub(super) fn begin_check(&self) -> bool {
        self.watch.swap(QUIET, Relaxed) == ACTIVE
    }

    /// Gives up the duty, unless work has been offered since the check began.
    pub(super) fn end_watch_if_quiet(&self) -> bool {
        (self
            .watch
            .compare_exchange(QUIET, UNWATCHED, Relaxed, Relaxed))
        .is_ok()
    }

    /// Gives up the duty. The thread must then check whether another watcher is needed.
    pub(super) fn end_watch(&self) {
        self.watch.swap(UNWATCHED, Relaxed);
        // SeqCst: pairs with the fence in `WorkerSet::insert`, and with that of a caller that opens a
        // call. Either that thread finds no watcher, or this one finds what it did.
        fence(SeqCst);
    }
}
