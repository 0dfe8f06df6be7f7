//! The table of slots. Each caller that is in a call has one, and workers find its work there.
//!
//! Workers poll only the first few, the *fixed* slots. Of the *extra* ones they poll the one that last
//! offered work, and look at all only before they sleep. So no one's cost grows with the callers.

use once_cell::race::OnceBox;

use super::loop_slot::LoopSlot;
use super::place::Place;
use crate::schedule::tuning;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{lock, AtomicUsize, Mutex, Padded};

/// See [`tuning::FIXED_SLOTS`]. The models reach the extra slots with their third caller.
pub(crate) const FIXED_SLOTS: usize = if cfg!(all(test, loom)) {
    2
} else {
    tuning::FIXED_SLOTS
};
/// How many of those can hold a partitioned loop.
pub(super) const LOOP_SLOTS: usize = if cfg!(all(test, loom)) {
    2
} else {
    tuning::LOOP_SLOTS
};

/// What one caller needs: a place for its frames and tasks, and in the first few slots, room for a
/// partitioned loop.
pub(super) struct Slot {
    pub place: Padded<Place>,
    pub loops: Option<Box<LoopSlot>>,
}

impl Slot {
    fn new(index: usize, threads: usize) -> Self {
        Self {
            place: Padded(Place::new(threads)),
            loops: (index < LOOP_SLOTS).then(|| Box::new(LoopSlot::new(threads))),
        }
    }
}

/// A table that only grows, so that a worker may look at a slot whose caller has left.
pub(super) struct Slots {
    first: Slot,
    /// Row k has the slots from 2^k up to 2^(k+1). Rows and slots are built when a caller first needs
    /// them, because each page that a forked child touches costs it a fault.
    rows: [OnceBox<Vec<OnceBox<Slot>>>; 32],
    threads: usize,
    /// How many slots have been built. It is written under the lock of `free`.
    built: AtomicUsize,
    extra: Padded<Extra>,
}

/// What changes with each call in an extra slot. Relaxed throughout: a worker that must not miss a
/// call has fenced.
#[derive(Default)]
struct Extra {
    /// The slots that have been built and are not leased.
    free: Mutex<Vec<usize>>,
    /// How many extra slots may have work.
    in_use: AtomicUsize,
    /// How many of them have a call with tasks.
    with_tasks: AtomicUsize,
    /// The one that last offered work.
    latest: AtomicUsize,
}

impl Slots {
    pub(super) fn new(threads: usize) -> Self {
        Self {
            first: Slot::new(0, threads),
            rows: Default::default(),
            threads,
            built: AtomicUsize::new(0),
            extra: Padded::default(),
        }
    }

    #[inline]
    fn built(&self) -> usize {
        // Acquire: pairs with the store in `lease`, which publishes the new slot.
        self.built.load(Acquire)
    }

    /// A slot that has been built.
    #[inline]
    pub(super) fn get(&self, index: usize) -> &Slot {
        let Some(row) = index.checked_ilog2() else {
            return &self.first;
        };
        let slots = self.rows[row as usize].get();
        let slot = slots.and_then(|slots| slots[index - (1 << row)].get());
        slot.expect("the slot has been built")
    }

    /// How many of the fixed slots have been used. It grows only when more callers overlap than before.
    #[inline]
    pub(super) fn fixed_len(&self) -> usize {
        self.built().min(FIXED_SLOTS)
    }

    /// The fixed slots that have been used.
    #[inline]
    pub(super) fn fixed(&self) -> impl Iterator<Item = &Slot> {
        (0..self.fixed_len()).map(|index| self.get(index))
    }

    /// Those of them that can hold a partitioned loop.
    #[inline]
    pub(super) fn loops(&self) -> impl Iterator<Item = &LoopSlot> {
        self.fixed().map_while(|slot| slot.loops.as_deref())
    }

    #[inline]
    pub(super) fn has_extra(&self) -> bool {
        self.built() > FIXED_SLOTS && self.extra.in_use.load(Relaxed) > 0
    }

    /// The extra slot that last offered work, if any is in use.
    #[inline]
    pub(super) fn latest_extra(&self) -> Option<&Slot> {
        let latest = self.has_extra().then(|| self.extra.latest.load(Relaxed))?;
        (FIXED_SLOTS..self.built())
            .contains(&latest)
            .then(|| self.get(latest))
    }

    /// Every slot that may have work.
    pub(super) fn all(&self) -> impl Iterator<Item = &Slot> {
        let most = if self.has_extra() {
            usize::MAX
        } else {
            FIXED_SLOTS
        };
        (0..self.built().min(most)).map(|index| self.get(index))
    }

    /// Whether any caller is in a call whose tasks may start others.
    #[inline]
    pub(super) fn has_tasks(&self) -> bool {
        self.fixed().any(|slot| slot.place.has_tasks.load(Relaxed))
            || self.has_extra() && self.extra.with_tasks.load(Relaxed) > 0
    }

    /// Notes that the caller in slot `index` begins or ends such a call.
    #[inline]
    pub(super) fn set_has_tasks(&self, index: usize, has_tasks: bool) {
        if index < FIXED_SLOTS {
            self.get(index).place.has_tasks.store(has_tasks, Relaxed);
        } else if has_tasks {
            self.extra.with_tasks.fetch_add(1, Relaxed);
        } else {
            self.extra.with_tasks.fetch_sub(1, Relaxed);
        }
    }

    /// Notes that the caller in slot `index` is offering work.
    #[inline]
    pub(super) fn note_offer(&self, index: usize) {
        if index >= FIXED_SLOTS && self.extra.latest.load(Relaxed) != index {
            self.extra.latest.store(index, Relaxed);
        }
    }

    /// Finds a slot that no one is using, or builds one.
    pub(super) fn lease(&self) -> usize {
        let mut free = lock(&self.extra.free);
        let index = free.pop().unwrap_or_else(|| {
            let index = self.built();
            if let Some(row) = index.checked_ilog2() {
                let empty = || Box::new((0..1_usize << row).map(|_| OnceBox::new()).collect());
                let slot = &self.rows[row as usize].get_or_init(empty)[index - (1 << row)];
                slot.get_or_init(|| Box::new(Slot::new(index, self.threads)));
            }
            // Release: pairs with `built`.
            self.built.store(index + 1, Release);
            index
        });
        if index >= FIXED_SLOTS {
            self.extra.in_use.fetch_add(1, Relaxed);
        }
        index
    }

    /// Makes a slot free for the next lease.
    pub(super) fn release(&self, index: usize) {
        // A caller may leave behind tasks that it spawned for others. Workers must go on looking then.
        if index >= FIXED_SLOTS && self.get(index).place.queue.is_empty() {
            self.extra.in_use.fetch_sub(1, Relaxed);
        }
        lock(&self.extra.free).push(index);
    }
}
