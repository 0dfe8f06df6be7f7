//! Which workers are asleep, and how they are woken.
//!
//! A worker *enlists* before it sleeps. Whoever takes it off the list owes it a message. One rule
//! keeps work from being left undone: while any call is open and any worker is on the list, one of
//! them is the *watcher* (see `watch.rs`). Every other wake-up only makes things quicker.

use std::ops::Range;

use super::place::Place;
use crate::schedule::tuning::GROUP_SIZE;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sync::{AtomicBool, AtomicU32, AtomicUsize, Padded};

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

pub(super) struct Sleep {
    /// One for each worker, from worker 1.
    places: Box<[Padded<Place>]>,
    /// A bit for each worker on the list. It changes only when one sleeps or wakes, so reading it is
    /// nearly free; and each group has a line of its own, so that wakers do not race for one word.
    groups: Box<[Padded<AtomicU32>]>,
    /// Whether a worker is the watcher, or has been told to be.
    is_watched: Padded<AtomicBool>,
    /// How many workers of each group are awake and looking for tasks. Relaxed: it only saves wake-ups.
    searching: Box<[Padded<AtomicUsize>]>,
    /// How many threads sleep while they wait for tasks. Relaxed: such sleeps are timed.
    pub sleeping_waiters: Padded<AtomicUsize>,
}

/// The bits of `group` that stand for `workers`.
#[inline]
fn mask(group: usize, workers: &Range<usize>) -> u32 {
    let below =
        |worker: usize| (1 << worker.saturating_sub(group * GROUP_SIZE).min(GROUP_SIZE)) - 1;
    below(workers.end) & !below(workers.start)
}

#[inline]
fn groups_of(workers: &Range<usize>) -> Range<usize> {
    workers.start / GROUP_SIZE..workers.end.div_ceil(GROUP_SIZE)
}

fn set_bits(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

impl Sleep {
    pub(super) fn new(threads: usize) -> Self {
        let groups = 0..threads.div_ceil(GROUP_SIZE);
        Self {
            places: (1..threads)
                .map(|_| Padded(Place::new(64, threads)))
                .collect(),
            groups: groups.clone().map(|_| Padded::default()).collect(),
            is_watched: Padded::default(),
            searching: groups.map(|_| Padded::default()).collect(),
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

    /// Puts `worker` on the list. It must then check for open calls before it sleeps.
    pub(super) fn enlist(&self, worker: usize) {
        // Release: pairs with `remove`, whose thread may hand the worker's place to another.
        self.groups[worker / GROUP_SIZE].fetch_or(1 << (worker % GROUP_SIZE), Release);
        // SeqCst: pairs with the fence that a caller makes once its call is open. Either that caller
        // sees this worker on the list, or this worker sees the call.
        fence(SeqCst);
    }

    /// Takes `worker` off the list. False if another thread already has.
    pub(super) fn remove(&self, worker: usize) -> bool {
        let bit = 1 << (worker % GROUP_SIZE);
        // Acquire: pairs with `enlist`.
        self.groups[worker / GROUP_SIZE].fetch_and(!bit, AcqRel) & bit != 0
    }

    /// The bits of those among `workers` who are on the list, for each of their groups.
    #[inline]
    fn listed(&self, workers: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, u32)> + '_ {
        // Relaxed: the fence in `enlist`, and the one that it pairs with, order it.
        let bits = move |group: usize| self.groups[group].load(Relaxed);
        let groups =
            groups_of(&workers).map(move |group| (group, bits(group) & mask(group, &workers)));
        groups.filter(|&(_, bits)| bits != 0)
    }

    /// Those among `workers` who are on the list.
    pub(super) fn sleepers(&self, workers: Range<usize>) -> impl Iterator<Item = usize> + '_ {
        self.listed(workers)
            .flat_map(|(group, bits)| set_bits(bits).map(move |bit| group * GROUP_SIZE + bit))
    }

    #[inline]
    pub(super) fn any_asleep(&self, workers: Range<usize>) -> bool {
        self.listed(workers).next().is_some()
    }

    /// Wakes the lowest sleepers among `workers`, up to `count` of them. This thread wakes one in
    /// each group, and that one wakes the others, so no wake-up is more than two steps away.
    #[cold]
    pub(super) fn wake(&self, workers: Range<usize>, mut count: usize, reason: Reason) {
        for (group, listed) in self.listed(workers) {
            let wanted = set_bits(listed)
                .take(count)
                .fold(0, |all, bit| all | 1 << bit);
            if wanted == 0 {
                return;
            }
            // Acquire: as in `remove`.
            let taken = self.groups[group].fetch_and(!wanted, AcqRel) & wanted;
            count -= taken.count_ones() as usize;
            if reason == Reason::Search {
                self.searching[group].fetch_add(taken.count_ones() as usize, Relaxed);
            }
            if let Some(first) = set_bits(taken).next() {
                self.send(group * GROUP_SIZE + first, reason, taken & (taken - 1));
            }
        }
    }

    fn send(&self, worker: usize, reason: Reason, others: u32) {
        let place = self.place(worker);
        // Release: pairs with `receive`. The worker then sees the work that it is woken for.
        (place.mailbox).store((reason as u32) << GROUP_SIZE | others, Release);
        place.parker.unpark();
    }

    /// Takes `worker`'s message, if one has come, and passes it on to the others that it names.
    pub(super) fn receive(&self, worker: usize) -> Option<Reason> {
        let mailbox = &self.place(worker).mailbox;
        // Acquire: pairs with `send`.
        let message = mailbox.load(Acquire);
        let reason = match message >> GROUP_SIZE {
            0 => return None,
            1 => Reason::Work,
            2 => Reason::Search,
            _ => Reason::Watch,
        };
        // Relaxed: the next `enlist` orders it before the next message.
        mailbox.store(0, Relaxed);
        for bit in set_bits(message % (1 << GROUP_SIZE)) {
            self.send(worker - worker % GROUP_SIZE + bit, reason, 0);
        }
        Some(reason)
    }

    /// Sees to it that there is a watcher if any worker is on the list. The thread has fenced since
    /// it opened its call.
    #[inline]
    pub(super) fn ensure_watcher(&self) {
        // Relaxed: that fence pairs with the one in `end_watch`.
        while !self.is_watched.load(Relaxed) && self.any_asleep(self.workers()) {
            if !self.begin_watch() || self.appoint_watcher() {
                return;
            }
            self.end_watch();
        }
    }

    /// The highest sleeper is chosen, since it is the last to be wanted for work.
    #[cold]
    fn appoint_watcher(&self) -> bool {
        let highest = self.listed(self.workers()).next_back();
        let highest = highest.map(|(group, bits)| group * GROUP_SIZE + bits.ilog2() as usize);
        let watcher = highest.filter(|&worker| self.remove(worker));
        watcher
            .map(|worker| self.send(worker, Reason::Watch, 0))
            .is_some()
    }

    /// Takes on the duty to watch, unless another thread has it.
    pub(super) fn begin_watch(&self) -> bool {
        // Relaxed: it only has to be exclusive.
        let take = || (self.is_watched).compare_exchange(false, true, Relaxed, Relaxed);
        !self.is_watched.load(Relaxed) && take().is_ok()
    }

    /// Gives up that duty. The thread must then check whether it is still needed.
    pub(super) fn end_watch(&self) {
        self.is_watched.store(false, Relaxed);
        // SeqCst: pairs with the fence in `enlist`, and with that of a caller that opens a call. Either
        // that thread finds no watcher, or this one finds what it did.
        fence(SeqCst);
    }
}
