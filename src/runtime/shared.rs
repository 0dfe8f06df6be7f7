//! The state that a team's callers and workers share.

use std::ops::Range;

use super::config::{Config, ThreadSource};
use super::frame::Frame;
use super::job_queues::JobQueues;
use super::job_table::{JobTable, FIXED_SLOTS};
use super::members::Members;
use super::sleep::{Reason, Sleep};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{AtomicBool, AtomicUsize, Mutex, Padded, Thread};

pub(super) struct Shared {
    pub config: Config,
    pub slots: JobTable,
    pub sleep: Sleep,
    /// Only a rayon pool's team has them.
    pub queues: Option<Box<JobQueues>>,
    /// Whether there have been tasks lately, so that idle workers should look for them often. It is
    /// a hint, which spares a stream of joins a write to a line that every worker polls.
    pub expects_tasks: AtomicBool,
    pub is_started: AtomicBool,
    is_stopping: AtomicBool,
    pub threads: Padded<Threads>,
}

/// The threads that a team has started.
#[derive(Default)]
pub(super) struct Threads {
    pub running: Mutex<Vec<Thread>>,
    /// How many the system refused. Relaxed: it is only reported.
    pub refused: AtomicUsize,
}

impl Shared {
    pub(super) fn new(config: Config) -> Self {
        let sleep = Sleep::new(config.threads);
        if config.has_executor() {
            sleep.workers().for_each(|worker| sleep.enlist(worker));
        }
        Self {
            slots: JobTable::new(config.threads),
            sleep,
            queues: None,
            expects_tasks: AtomicBool::new(false),
            is_started: AtomicBool::new(matches!(config.source, ThreadSource::Started)),
            is_stopping: AtomicBool::new(false),
            threads: Padded::default(),
            config,
        }
    }

    /// The number of threads, with the caller, less those that the system refused to start.
    pub(super) fn live_threads(&self) -> usize {
        self.config.threads - self.threads.refused.load(Relaxed)
    }

    /// The `count` workers that the caller in `slot` asks first. Overlapping callers start at
    /// different workers, so they need not count each other's demand in a shared word.
    #[inline]
    pub(super) fn workers_for(&self, slot: usize, count: usize) -> Range<usize> {
        if slot == 0 {
            return 1..1 + count.min(self.config.threads - 1);
        }
        let with_cores = self.config.parallelism() - 1;
        // 0, 1/2, 1/4, 3/4 and so on of the way along.
        let eighths = usize::from(((slot % FIXED_SLOTS) as u8).reverse_bits() >> 5);
        let first = 1 + (with_cores * eighths / 8).min(with_cores.saturating_sub(count));
        first..first + count.min(self.config.threads - 1)
    }

    // The next two are Relaxed: a worker that must not miss a call has fenced.

    /// Whether any call is open in which a worker's deque may have frames.
    #[inline]
    pub(super) fn has_tasks(&self) -> bool {
        (self.slots.iter()).any(|slot| slot.place.has_tasks.load(Relaxed))
            || self.queues.as_deref().is_some_and(JobQueues::has_open_jobs)
    }

    /// Whether any call is open.
    pub(super) fn is_busy(&self) -> bool {
        self.has_tasks()
            || self.slots.iter().any(|slot| slot.place.deque.len() > 0)
            || self.slots.loops().any(|loops| loops.open_job().is_some())
    }

    /// Calls for a thread to take the new work in `frame`: one that waits for an ancestor, since it
    /// can take nothing else; or else a sleeper, unless a worker is searching already.
    #[inline(never)]
    pub(super) fn notify(&self, frame: &Frame) {
        if self.sleep.sleeping_waiters.load(Relaxed) > 0 {
            let mut waiting = frame.lineage().filter(|frame| frame.latch.is_sleeping());
            if let Some(waiting) = waiting.find(|frame| frame.latch.clear_sleeping()) {
                // SAFETY: a parker outlives its frame.
                return unsafe { &*waiting.parker }.unpark();
            }
        }
        self.wake_searchers(frame.env().members(), |_| 1);
    }

    /// Whether any worker is awake and looking for tasks. It is only a hint.
    #[inline]
    pub(super) fn has_searchers(&self) -> bool {
        self.sleep.any_searching()
    }

    /// Wakes some workers, unless one is searching already. `count` is told how many are awake.
    #[inline]
    pub(super) fn wake_searchers(
        &self,
        members: Option<&Members<'_>>,
        count: impl FnOnce(usize) -> usize,
    ) {
        let workers = 1..self.config.parallelism();
        // Under a cap, the workers that are searching may all be outside it.
        if self.sleep.any_asleep(workers.clone())
            && (members.is_some() || !self.has_searchers())
            && !self.config.has_executor()
        {
            let count = count(workers.len() - self.sleep.sleepers(workers.clone()).count());
            self.wake_among(members, workers, count, Reason::Search);
        }
    }

    /// Wakes up to `count` of `workers`; under a cap, only those who could get in.
    pub(super) fn wake_among(
        &self,
        members: Option<&Members<'_>>,
        workers: Range<usize>,
        count: usize,
        reason: Reason,
    ) {
        let Some(members) = members else {
            return self.sleep.wake(workers, count, reason);
        };
        let mut vacancies = members.vacancies();
        let fits = |&worker: &usize| {
            let has_vacancy = vacancies > 0;
            vacancies -= usize::from(has_vacancy && !members.contains(worker));
            has_vacancy || members.contains(worker)
        };
        let wanted = self
            .sleep
            .sleepers(workers)
            .filter(|&worker| members.would_admit(worker));
        (wanted.filter(fits).take(count))
            .for_each(|worker| self.sleep.wake(worker..worker + 1, 1, reason));
    }

    #[inline]
    pub(super) fn is_stopping(&self) -> bool {
        // Relaxed: a worker that misses it parks, and the parker then orders it.
        self.is_stopping.load(Relaxed)
    }

    /// Tells the workers to end. No call is open.
    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
        let places = self.sleep.workers().map(|worker| self.sleep.place(worker));
        places.for_each(|place| place.parker.unpark());
    }
}
