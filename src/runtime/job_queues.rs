//! Queues of boxed jobs, for the teams behind rayon's interface.
//!
//! Such a team has a lasting *index* for each thread. Workers 1 to n − 1 have their own numbers, and
//! index 0 is held by worker n, by a caller in slot 0, or by each in turn. A job is the root of a
//! tree of tasks, so a thread that waits for a frame takes none, except the broadcasts to it.
//!
//! A job counts as an open call from before it is queued until it ends. So the watcher finds any job
//! whose wake-up was missed, and the lengths here need no ordering beyond the fence in `Sleep`.

use std::collections::VecDeque;
use std::ops::Range;

use super::sleep::{Reason, Sleep};
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::{lock, AtomicU32, AtomicUsize, Mutex, Padded};

/// It sets up its own context, does not unwind, and calls [`JobQueues::close_job`].
pub(super) type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Queue {
    /// Relaxed: it is written under the lock, and only saves taking it.
    len: AtomicUsize,
    /// Likewise, for those that were added in order.
    in_order_len: AtomicUsize,
    jobs: Mutex<Jobs>,
}

#[derive(Default)]
struct Jobs {
    /// From the oldest. `None` stands for whichever job is first in `in_order`.
    entries: VecDeque<Option<Job>>,
    in_order: VecDeque<Job>,
}

impl Queue {
    fn update<R>(&self, change: impl FnOnce(&mut Jobs) -> R) -> R {
        let mut jobs = lock(&self.jobs);
        let result = change(&mut jobs);
        self.len.store(jobs.entries.len(), Relaxed);
        self.in_order_len.store(jobs.in_order.len(), Relaxed);
        result
    }

    pub(super) fn push(&self, job: Job) {
        self.update(|jobs| jobs.entries.push_back(Some(job)));
    }

    /// Jobs that are added this way start in order among themselves, whichever end is taken.
    pub(super) fn push_in_order(&self, job: Job) {
        self.update(|jobs| {
            jobs.entries.push_back(None);
            jobs.in_order.push_back(job);
        });
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    #[inline]
    pub(super) fn take_oldest(&self) -> Option<Job> {
        (self.len() > 0).then(|| self.take(VecDeque::pop_front))?
    }

    #[inline]
    pub(super) fn take_newest(&self) -> Option<Job> {
        (self.len() > 0).then(|| self.take(VecDeque::pop_back))?
    }

    pub(super) fn has_in_order(&self) -> bool {
        self.in_order_len.load(Relaxed) > 0
    }

    /// The oldest of the jobs that were added in order, ahead of any others.
    pub(super) fn take_in_order(&self) -> Option<Job> {
        self.has_in_order().then(|| {
            self.take(|entries| entries.remove(entries.iter().position(Option::is_none)?))
        })?
    }

    fn take(&self, pop: fn(&mut VecDeque<Option<Job>>) -> Option<Option<Job>>) -> Option<Job> {
        self.update(|jobs| pop(&mut jobs.entries)?.or_else(|| jobs.in_order.pop_front()))
    }
}

/// The queues of one index.
#[derive(Default)]
pub(super) struct ThreadQueues {
    /// What the index's holder has spawned. Other threads take from it too.
    pub spawned: Queue,
    pub broadcasts: Queue,
}

/// Who holds index 0, in a team whose callers and last worker take turns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    Nobody,
    Caller,
    Worker,
}

pub(super) struct JobQueues {
    threads: Box<[Padded<ThreadQueues>]>,
    /// What threads outside the team have spawned and, added in order, the calls that they wait for.
    /// One queue holds both, because a call may depend on a job that was spawned before it.
    pub injected: Padded<Queue>,
    /// Held while a broadcast is queued, so that every thread gets broadcasts in the same order.
    pub broadcasting: Mutex<()>,
    /// Twice the jobs that are queued or running, plus one while the pool's handle exists.
    open: Padded<AtomicUsize>,
    /// How many jobs the `spawned` queues hold, or more. Relaxed: it only saves a search.
    stealable: Padded<AtomicUsize>,
    /// A [`Holder`], if index 0 is shared.
    first_index: Option<Padded<AtomicU32>>,
}

impl JobQueues {
    pub(super) fn new(indices: usize, shares_first_index: bool) -> Self {
        Self {
            threads: (0..indices).map(|_| Padded::default()).collect(),
            injected: Padded::default(),
            broadcasting: Mutex::default(),
            open: Padded(AtomicUsize::new(1)),
            stealable: Padded::default(),
            first_index: shares_first_index.then(Padded::default),
        }
    }

    #[inline]
    pub(super) fn indices(&self) -> usize {
        self.threads.len()
    }

    /// The index of a worker, or of a caller, whose number is 0.
    #[inline]
    pub(super) fn index_of(&self, worker: usize) -> usize {
        if worker < self.indices() {
            worker
        } else {
            0
        }
    }

    #[inline]
    pub(super) fn of(&self, worker: usize) -> &ThreadQueues {
        &self.threads[self.index_of(worker)]
    }

    pub(super) fn open_job(&self) {
        // Relaxed: the fence that follows the push orders it.
        self.open.fetch_add(2, Relaxed);
    }

    /// True if the team is now to stop.
    pub(super) fn close_job(&self) -> bool {
        // AcqRel, here and below: the thread that stops the team sees what every job did.
        self.open.fetch_sub(2, AcqRel) == 2
    }

    /// True if the team is now to stop.
    pub(super) fn close_handle(&self) -> bool {
        self.open.fetch_sub(1, AcqRel) == 1
    }

    #[inline]
    pub(super) fn has_open_jobs(&self) -> bool {
        self.open.load(Relaxed) > 1
    }

    /// The queue for one more job that `worker` spawns.
    pub(super) fn spawned_by(&self, worker: usize) -> &Queue {
        self.stealable.fetch_add(1, Relaxed);
        &self.of(worker).spawned
    }

    /// How many jobs any thread could take.
    #[inline]
    pub(super) fn waiting(&self) -> usize {
        self.injected.len() + self.stealable.load(Relaxed)
    }

    /// The newest job that `worker` has spawned, or else the oldest broadcast to it.
    pub(super) fn take_local(&self, worker: usize) -> Option<Job> {
        let own = self.of(worker);
        let spawned = own.spawned.take_newest();
        let spawned = spawned.inspect(|_| _ = self.stealable.fetch_sub(1, Relaxed));
        spawned.or_else(|| own.broadcasts.take_oldest())
    }

    /// Any job for `worker`.
    pub(super) fn take(&self, worker: usize) -> Option<Job> {
        let steal = || {
            let mut others = (1..self.indices()).map(|step| (worker + step) % self.indices());
            let stolen = others.find_map(|index| self.threads[index].spawned.take_oldest());
            stolen.inspect(|_| _ = self.stealable.fetch_sub(1, Relaxed))
        };
        (self.take_local(worker))
            .or_else(|| (self.stealable.load(Relaxed) > 0).then(steal)?)
            .or_else(|| self.injected.take_oldest())
    }

    /// Whether a queued job could use index 0. A caller that took it would overtake that job.
    #[inline]
    pub(super) fn needs_first_index(&self) -> bool {
        self.has_open_jobs() && self.waiting() + self.of(0).broadcasts.len() > 0
    }

    /// Takes a shared index 0, or says who has it. `None` if it is not shared.
    #[inline]
    pub(super) fn take_first_index(&self, taker: Holder) -> Option<Result<(), Holder>> {
        let (word, nobody) = (self.first_index.as_ref()?, Holder::Nobody as u32);
        // Acquire: pairs with `release_first_index`. It hands over slot 0, and whatever the user keeps
        // for the index.
        Some(
            match word.compare_exchange(nobody, taker as u32, Acquire, Relaxed) {
                Ok(_) => Ok(()),
                Err(holder) if holder == Holder::Caller as u32 => Err(Holder::Caller),
                Err(_) => Err(Holder::Worker),
            },
        )
    }

    #[inline]
    pub(super) fn release_first_index(&self) {
        if let Some(word) = &self.first_index {
            // Release: pairs with `take_first_index`.
            word.store(Holder::Nobody as u32, Release);
        }
    }

    /// Whether index 0 is shared, and `holder` has it. Relaxed: it only decides whom to wake.
    #[inline]
    pub(super) fn is_first_index_with(&self, holder: Holder) -> bool {
        (self.first_index.as_ref()).is_some_and(|word| word.load(Relaxed) == holder as u32)
    }

    /// Calls `work`, unless `worker` shares its index and a caller has it. Such a worker also keeps out
    /// of the way while there is no job, since it could only join a caller that has the index.
    pub(super) fn with_index<R>(&self, worker: usize, work: impl FnOnce() -> R) -> Option<R> {
        if worker < self.indices() || self.first_index.is_none() {
            return Some(work());
        }
        if !self.has_open_jobs() || self.take_first_index(Holder::Worker) != Some(Ok(())) {
            return None;
        }
        let result = work();
        self.release_first_index();
        Some(result)
    }

    /// The workers that it is of use to wake: not the one whose index a caller has.
    pub(super) fn workers_with_index(&self, sleep: &Sleep) -> Range<usize> {
        1..sleep.workers().end - usize::from(self.is_first_index_with(Holder::Caller))
    }

    /// Wakes a sleeper for each job that is waiting.
    pub(super) fn wake_for_waiting(&self, sleep: &Sleep) {
        let workers = self.workers_with_index(sleep);
        for worker in workers
            .clone()
            .filter(|&worker| self.of(worker).broadcasts.len() > 0)
        {
            sleep.wake(worker..worker + 1, 1, Reason::Work);
        }
        sleep.wake(workers, self.waiting(), Reason::Work);
    }
}
