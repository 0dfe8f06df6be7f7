//! The work that is in no thread's own queue, and the count that keeps a pool alive.
//!
//! The lengths are written under their queues' locks and are Relaxed. A thread that adds work then
//! fences, and so does one that is going to sleep.

use std::collections::VecDeque;

use crate::runtime::Task;
use crate::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::sync::{lock, AtomicBool, AtomicUsize, Mutex, Padded};

/// Jobs in the order of their arrival.
#[derive(Default)]
pub(super) struct JobQueue {
    len: AtomicUsize,
    /// How many of them are calls.
    calls: AtomicUsize,
    jobs: Mutex<VecDeque<(Task, JobKind)>>,
}

/// Why a job is in the queue. A thread with little stack left takes only calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum JobKind {
    /// A thread has handed it over, and does nothing but wait for it.
    Call,
    /// It is one of any number that a thread has spawned.
    Spawned,
}

impl JobQueue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    pub(super) fn has_calls(&self) -> bool {
        self.calls.load(Relaxed) > 0
    }

    /// Whether it has more than further tasks of an outside scope that this thread is working in. It
    /// looks only at the two ends.
    pub(super) fn has_other_callers_jobs(&self) -> bool {
        let jobs = lock(&self.jobs);
        let mut ends = jobs.front().into_iter().chain(jobs.back());
        self.has_calls() || ends.any(|(job, _)| !job.is_awaited_with_current_task())
    }

    pub(super) fn push(&self, job: Task, kind: JobKind) {
        let mut jobs = lock(&self.jobs);
        let calls = self.calls.load(Relaxed) + usize::from(kind == JobKind::Call);
        self.calls.store(calls, Relaxed);
        jobs.push_back((job, kind));
        self.len.store(jobs.len(), Relaxed);
    }

    /// Returns a job that could not be started after all.
    pub(super) fn put_back(&self, job: Task) {
        let mut jobs = lock(&self.jobs);
        jobs.push_front((job, JobKind::Spawned));
        self.len.store(jobs.len(), Relaxed);
    }

    /// The oldest job.
    #[inline]
    pub(super) fn pop(&self) -> Option<Task> {
        (self.len() > 0).then(|| self.remove(|_| Some(0)))?
    }

    /// The newest job of one kind. That is the likeliest to end without waiting for others.
    pub(super) fn pop_newest(&self, kind: JobKind) -> Option<Task> {
        self.remove(|jobs| jobs.iter().rposition(|job| job.1 == kind))
    }

    fn remove(
        &self,
        find: impl FnOnce(&VecDeque<(Task, JobKind)>) -> Option<usize>,
    ) -> Option<Task> {
        let mut jobs = lock(&self.jobs);
        let position = find(&jobs)?;
        let (job, kind) = jobs.remove(position)?;
        let calls = self.calls.load(Relaxed) - usize::from(kind == JobKind::Call);
        self.calls.store(calls, Relaxed);
        self.len.store(jobs.len(), Relaxed);
        Some(job)
    }
}

/// A pool's shared queues, and its count of open work.
pub(super) struct Jobs {
    /// What threads outside the pool have given it. Calls and detached jobs share the queue, because a
    /// call may depend on a job that was spawned before it.
    pub injected: Padded<JobQueue>,
    /// One queue for each index.
    broadcasts: Box<[Padded<JobQueue>]>,
    /// Held while a broadcast is queued, so that every thread gets broadcasts in the same order.
    broadcasting: Mutex<()>,
    /// Whether there has been one. Relaxed: whoever depends on a broadcast has seen it end.
    has_broadcast: AtomicBool,
    /// Twice the calls, jobs and spare threads that have not ended, plus one while the handle exists.
    open: Padded<AtomicUsize>,
}

/// What is left of a pool when something in it has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Left {
    Work,
    OnlyTheHandle,
    Nothing,
}

impl Jobs {
    pub(super) fn new(indices: usize) -> Self {
        Self {
            injected: Padded::default(),
            broadcasts: (0..indices).map(|_| Padded::default()).collect(),
            broadcasting: Mutex::default(),
            has_broadcast: AtomicBool::new(false),
            open: Padded(AtomicUsize::new(1)),
        }
    }

    #[inline]
    pub(super) fn broadcasts(&self, index: usize) -> &JobQueue {
        &self.broadcasts[index]
    }

    /// Queues one of `jobs` for each index.
    pub(super) fn broadcast(&self, jobs: Vec<Task>) {
        let _broadcasting = lock(&self.broadcasting);
        self.has_broadcast.store(true, Relaxed);
        for (queue, job) in self.broadcasts.iter().zip(jobs) {
            queue.push(job, JobKind::Spawned);
        }
    }

    /// A broadcast may set up thread-locals, so after one the pool's threads cannot be replaced.
    #[inline]
    pub(super) fn has_broadcast(&self) -> bool {
        self.has_broadcast.load(Relaxed)
    }

    /// Whether any call, job or spare has not ended. While one has not, a sleeping worker watches.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.open.load(Relaxed) > 1
    }

    /// Counts one more of those. It comes before the work is queued, so that the pool outlives the work.
    #[inline]
    pub(super) fn open(&self) {
        // Relaxed: the fence that comes with the work orders it.
        self.open.fetch_add(2, Relaxed);
    }

    #[inline]
    pub(super) fn close(&self) -> Left {
        self.subtract(2)
    }

    /// Notes that the program has dropped its handle to the pool.
    pub(super) fn close_handle(&self) -> Left {
        self.subtract(1)
    }

    #[inline]
    fn subtract(&self, amount: usize) -> Left {
        // AcqRel: pairs with itself, so that the thread that stops the team sees what every job did.
        match self.open.fetch_sub(amount, AcqRel) - amount {
            0 => Left::Nothing,
            1 => Left::OnlyTheHandle,
            _ => Left::Work,
        }
    }
}
