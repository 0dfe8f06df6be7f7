//! The memory that the threads of one partitioned loop share. Job after job reuses it, uncleared.
#![allow(unsafe_code)]

use std::ops::Range;

use super::completion::Completion;
use super::descriptor::{Descriptor, LoopJob, NO_JOB};
use crate::runtime::panic::FirstPanic;
use crate::schedule::{Claims, Cursor, Partition};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Padded};

/// Each padded part has its own writers, so that no thread takes a cache line that it does not need.
pub(in crate::runtime) struct LoopSlot {
    descriptor: Padded<Descriptor>,
    caller: Padded<CallerState>,
    shares: Box<[Padded<Share>]>,
    pub completion: Completion,
    /// Once it is set, threads claim what is left without running it.
    pub panic: FirstPanic,
}

/// What one caller leaves for the next. Relaxed throughout: handing over the slot orders it.
#[derive(Default)]
struct CallerState {
    next_base: AtomicU64,
    /// The completion's total when the last job ended.
    completed: AtomicU64,
    /// Whether no worker came to the last job.
    was_alone: AtomicBool,
}

/// One thread index: who has it, and its items.
#[derive(Default)]
struct Share {
    /// The base of the latest job in which the index was taken. The caller's is `NO_JOB` between
    /// jobs, which publishes a job's end without touching the line that workers poll.
    taken_in: AtomicU64,
    /// The worker that took it. Relaxed: it only tells the watcher whom to wake.
    holder: AtomicUsize,
    cursor: Cursor,
}

impl LoopSlot {
    pub(in crate::runtime) fn new(threads: usize) -> Self {
        Self {
            descriptor: Padded::default(),
            caller: Padded(CallerState {
                next_base: AtomicU64::new(Partition::FIRST_BASE),
                ..CallerState::default()
            }),
            shares: (0..threads).map(|_| Padded::default()).collect(),
            completion: Completion::new(threads),
            panic: FirstPanic::default(),
        }
    }

    /// The base of the next job, if the tickets have room for `items`. For the caller only.
    #[inline]
    pub(in crate::runtime) fn next_base(&self, items: usize) -> Option<u64> {
        Some(self.caller.next_base.load(Relaxed)).filter(|&base| Partition::fits(base, items))
    }

    /// Publishes a job.
    ///
    /// # Safety
    ///
    /// The slot is this thread's, and the job has its `next_base`. What the job points to lives, and
    /// nothing else is opened, until each of its items is accounted for.
    #[inline]
    pub(in crate::runtime) unsafe fn open(&self, job: &LoopJob, invited: &Range<usize>) {
        (self.caller.next_base).store(job.partition.next_base(), Relaxed);
        self.descriptor.write(job, invited);
        // Release: pairs with `open_job`, so that the descriptor is seen with it.
        self.shares[0].taken_in.store(job.partition.base, Release);
    }

    /// What the completion's total will be when workers have finished `items` of the open job. For
    /// the caller only.
    #[inline]
    pub(in crate::runtime) fn total_after(&self, items: usize) -> u64 {
        self.caller
            .completed
            .load(Relaxed)
            .wrapping_add(items as u64)
    }

    /// Ends the job, of which workers have finished `items`. For the caller only.
    #[inline]
    pub(in crate::runtime) fn close(&self, items: usize) {
        self.caller
            .completed
            .store(self.total_after(items), Relaxed);
        self.caller.was_alone.store(items == 0, Relaxed);
        // Relaxed: a worker that misses it only looks for items in vain.
        self.shares[0].taken_in.store(NO_JOB, Relaxed);
    }

    /// Whether no worker came to the last job. For the caller only.
    #[inline]
    pub(in crate::runtime) fn was_alone(&self) -> bool {
        self.caller.was_alone.load(Relaxed)
    }

    /// The base of the latest job, open or not. This is what workers poll.
    #[inline]
    pub(in crate::runtime) fn latest_job(&self) -> u64 {
        self.descriptor.base()
    }

    /// The base of the job that is open.
    #[inline]
    pub(in crate::runtime) fn open_job(&self) -> Option<u64> {
        // Acquire: pairs with the store in `open`.
        Some(self.shares[0].taken_in.load(Acquire)).filter(|&base| base != NO_JOB)
    }

    /// The job with a `base` from one of those two, unless a later one has replaced it.
    #[inline]
    pub(in crate::runtime) fn job(&self, base: u64) -> Option<LoopJob> {
        self.descriptor.read(base)
    }

    /// The workers that the latest job has asked for, in the order of their indices.
    #[inline]
    pub(in crate::runtime) fn invited(&self) -> Range<usize> {
        self.descriptor.invited()
    }

    pub(in crate::runtime) fn invite(&self, workers: &Range<usize>) {
        self.descriptor.invite(workers);
    }

    /// Gives `worker` a thread index in `job`: the `preferred` one if it can, so that it meets the same
    /// data in every call.
    #[inline]
    pub(in crate::runtime) fn take_index(
        &self,
        job: &LoopJob,
        worker: usize,
        preferred: usize,
    ) -> Option<usize> {
        let base = job.partition.base;
        // Relaxed: it only has to be unique.
        let take = |index: usize| self.shares[index].taken_in.fetch_max(base, Relaxed) < base;
        let index = if (1..job.width).contains(&preferred) && take(preferred) {
            preferred
        } else {
            (1..job.width).find(|&index| self.is_free(job, index) && take(index))?
        };
        self.shares[index].holder.store(worker, Relaxed);
        Some(index)
    }

    fn is_free(&self, job: &LoopJob, index: usize) -> bool {
        // Relaxed: a stale value only makes the index look free.
        self.shares[index].taken_in.load(Relaxed) < job.partition.base
    }

    /// The worker that has each index of `job` from 1, or `None` where it is free.
    pub(in crate::runtime) fn holders<'a>(
        &'a self,
        job: &'a LoopJob,
    ) -> impl Iterator<Item = Option<usize>> + 'a {
        let holder = |index: usize| self.shares[index].holder.load(Relaxed);
        (1..job.width).map(move |index| (!self.is_free(job, index)).then(|| holder(index)))
    }

    pub(in crate::runtime) fn has_items(&self, job: &LoopJob) -> bool {
        (0..job.width).any(|index| self.claims(job, index).left() > 0)
    }

    #[inline]
    pub(in crate::runtime) fn claims(&self, job: &LoopJob, index: usize) -> Claims<'_> {
        self.shares[index].cursor.claims(&job.partition, index)
    }

    /// See [`Cursor::refill`].
    #[inline]
    pub(in crate::runtime) fn refill(&self, job: &LoopJob, index: usize, items: Range<usize>) {
        self.shares[index].cursor.refill(&job.partition, items);
    }
}
