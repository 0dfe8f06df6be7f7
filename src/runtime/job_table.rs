//! Where callers post jobs and workers find them.

use std::ops::Deref;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::slot::{Job, Slot};
use super::Request;
use crate::schedule::{Outlook, Split};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{AtomicUsize, Padded, Queue};

/// How many callers can use a team at once without allocating in each call.
pub(crate) const SLOTS: usize = if cfg!(all(test, loom)) { 2 } else { 8 };

/// What one worker has looked at.
#[derive(Default)]
pub(super) struct Seen {
    /// The base of the last job that it considered in each fixed slot.
    bases: [u64; SLOTS],
    /// Where it last found one among overlapping jobs. `SLOTS` stands for the overflow queue.
    turn: usize,
}

pub(super) struct JobTable {
    /// A lone caller uses this slot, and then workers poll no other.
    first: Slot,
    /// Built when a job first needs it: each page that a forked child touches costs it a fault. That
    /// comes before `post` adds to `overlap` and fences, and so is ordered as the job is.
    annexe: OnceBox<Annexe>,
    threads: usize,
    /// The workers' seats in the open jobs outside the first slot, and one for each excused worker.
    overlap: Padded<AtomicUsize>,
}

/// Room for the jobs that cannot have the first slot.
struct Annexe {
    /// The other fixed slots.
    slots: Box<[Slot]>,
    /// The jobs that found no fixed slot, and perhaps some that have ended.
    overflow: Queue<Arc<Slot>>,
}

/// A job, and the slot that it is in.
pub(super) struct Posting<'a> {
    pub job: Job,
    place: Place<'a>,
}

pub(super) enum Place<'a> {
    First(&'a Slot),
    Other(&'a Slot),
    Overflow(Arc<Slot>),
}

impl Deref for Place<'_> {
    type Target = Slot;

    #[inline]
    fn deref(&self) -> &Slot {
        match self {
            Self::First(slot) | Self::Other(slot) => slot,
            Self::Overflow(slot) => slot,
        }
    }
}

impl Posting<'_> {
    #[inline]
    pub(super) fn slot(&self) -> &Slot {
        &self.place
    }
}

impl JobTable {
    pub(super) fn new(threads: usize) -> Self {
        let board = Self {
            first: Slot::new(threads),
            annexe: OnceBox::new(),
            threads,
            overlap: Padded::default(),
        };
        // loom does not see the cell's atomics.
        if cfg!(all(test, loom)) {
            board.annexe();
        }
        board
    }

    fn annexe(&self) -> &Annexe {
        self.annexe.get_or_init(|| {
            Box::new(Annexe {
                slots: (1..SLOTS).map(|_| Slot::new(self.threads)).collect(),
                overflow: Queue::new(),
            })
        })
    }

    /// The fixed slots that have been built.
    fn slots(&self) -> impl Iterator<Item = &Slot> {
        let others = self.annexe.get().map_or(&[][..], |annexe| &annexe.slots);
        std::iter::once(&self.first).chain(others)
    }

    /// Where to post `request`: in the fixed `slot`, if there is one and the job fits in it.
    #[inline]
    pub(super) fn place(&self, slot: Option<usize>, request: &Request<'_>) -> Place<'_> {
        let fixed = slot.map(|slot| match slot {
            0 => Place::First(&self.first),
            _ => Place::Other(&self.annexe().slots[slot - 1]),
        });
        fixed
            .filter(|place| place.fits(request.items))
            .unwrap_or_else(|| Place::Overflow(Arc::new(Slot::new(request.width))))
    }

    /// Publishes a job. The caller then calls for help, and in the end withdraws the posting.
    ///
    /// # Safety
    ///
    /// `place` was chosen for `request`, from a slot that is this thread's. The task lives until
    /// the job's items are accounted for.
    #[inline]
    pub(super) unsafe fn post<'a>(
        &self,
        place: Place<'a>,
        request: &Request<'_>,
        split: Split,
        outlook: Outlook,
    ) -> Posting<'a> {
        // SAFETY: the slot is new, or is this thread's and fits. The caller answers for the task.
        let job = unsafe { place.post(request, split, outlook) };
        if let Place::Overflow(slot) = &place {
            self.annexe().overflow.push(slot.clone());
        }
        if !matches!(place, Place::First(_)) {
            // Release: pairs with the load in `overlaps`, so that the job is seen with the count.
            self.overlap.fetch_add(request.width - 1, Release);
        }
        // SeqCst: pairs with the fence in `Sleepers::enlist`: either that worker finds this job, or
        // the call for help finds the worker. It also pairs with this fence in other callers, so
        // that one of two sees the demand of both.
        fence(SeqCst);
        Posting { job, place }
    }

    /// Takes a finished job out of the demand. True if another job was out of sight meanwhile, so
    /// that the caller must call for help on its behalf.
    #[inline]
    pub(super) fn withdraw(&self, posting: Posting<'_>) -> bool {
        if !matches!(posting.place, Place::First(_)) {
            // Relaxed: a stale count only wakes too many.
            self.overlap
                .fetch_sub(usize::from(posting.job.width) - 1, Relaxed);
        }
        // Busy workers do not empty the queue, so callers keep it from growing.
        matches!(posting.place, Place::Overflow(_)) && self.next_overflow().is_some()
    }

    /// Makes up, for good, for a worker that could not be started: it counts as one more seat, so
    /// that any worker may take any seat and calls for help reach one further.
    pub(super) fn excuse_worker(&self) {
        // Release and SeqCst: as in `post`.
        self.overlap.fetch_add(1, Release);
        fence(SeqCst);
    }

    /// At least the number of workers' seats in all open jobs.
    #[inline]
    pub(super) fn demand(&self) -> usize {
        // Relaxed: the fence in `post` orders it.
        self.first.width().saturating_sub(1) + self.overlap.load(Relaxed)
    }

    #[inline]
    fn overlaps(&self) -> bool {
        // Acquire: pairs with the addition in `post`.
        self.overlap.load(Acquire) != 0
    }

    /// A job that `worker` has not considered yet, and may join.
    #[inline]
    pub(super) fn find(&self, worker: usize, seen: &mut Seen) -> Option<Posting<'_>> {
        if self.overlaps() {
            return self.find_in_turn(seen);
        }
        // A lone job's seats belong to the workers of the same numbers, who have nothing else to do.
        let first = &self.first;
        let job = first
            .read(seen.bases[0])
            .filter(|job| worker < job.width.into())?;
        seen.bases[0] = job.plan.base;
        let place = Place::First(first);
        Some(Posting { job, place })
    }

    /// The slots take turns, so that one caller's stream of jobs cannot keep a worker from another's.
    fn find_in_turn(&self, seen: &mut Seen) -> Option<Posting<'_>> {
        (0..=SLOTS).find_map(|_| {
            seen.turn = (seen.turn + 1) % (SLOTS + 1);
            if seen.turn == SLOTS {
                return self.next_overflow();
            }
            let slot = self.slots().nth(seen.turn)?;
            let job = slot.read(seen.bases[seen.turn])?;
            seen.bases[seen.turn] = job.plan.base;
            let place = if seen.turn == 0 {
                Place::First(slot)
            } else {
                Place::Other(slot)
            };
            Some(Posting { job, place })
        })
    }

    /// Drops spent jobs from the front of the queue, and moves the first that wants help to the
    /// back. A worker may miss that one meanwhile, so whoever gets it must call for help.
    #[cold]
    fn next_overflow(&self) -> Option<Posting<'_>> {
        let overflow = &self.annexe.get()?.overflow;
        loop {
            let slot = overflow.pop()?;
            if let Some(job) = slot.read(0).filter(|job| slot.wants_help(job)) {
                overflow.push(slot.clone());
                // SeqCst: pairs with the fence in `Sleepers::enlist`, as in `post`.
                fence(SeqCst);
                let place = Place::Overflow(slot);
                return Some(Posting { job, place });
            }
        }
    }

    /// The latest job in each fixed slot.
    pub(super) fn bases(&self) -> [u64; SLOTS] {
        let mut slots = self.slots();
        std::array::from_fn(|_| slots.next().map_or(0, Slot::base))
    }

    /// Whether `worker` could help a job in a fixed slot that `counts`, or any in the queue.
    pub(super) fn could_use(&self, worker: usize, counts: impl Fn(usize) -> bool) -> bool {
        let overlaps = self.overlaps();
        let mut slots = self.slots().enumerate();
        let fixed = slots.any(|(index, slot)| {
            let job = counts(index).then(|| slot.read(0)).flatten();
            job.is_some_and(|job| (overlaps || worker < job.width.into()) && slot.wants_help(&job))
        });
        let queued = |annexe: &Annexe| !annexe.overflow.is_empty();
        fixed || overlaps && self.annexe.get().is_some_and(queued)
    }
}
