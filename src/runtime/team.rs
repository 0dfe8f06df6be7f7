//! What a team's callers and workers share, and whom to wake for new work.

use std::ops::Range;
use std::sync::Arc;

use super::cap::{Cap, ThreadKey};
use super::config::{Config, ThreadSource};
use super::frame::Header;
use super::place::Place;
use super::sleep::{Reason, Sleep, WorkerSet};
use super::slots::{Slots, FIXED_SLOTS};
use super::source::WorkSource;
use crate::fork::ForkGuard;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::{AtomicBool, AtomicUsize, Mutex, Padded, Parker, Thread};

/// Workers, and the calls that they serve. A pool has one team in each process, until it is resized.
pub(crate) struct Team {
    pub(super) config: Config,
    pub(super) slots: Slots,
    pub(super) sleep: Sleep,
    /// The workers that have no thread, if threads come from an executor.
    pub(super) absent: WorkerSet,
    /// Whether there have been tasks lately, so that idle workers should look for them often. It is
    /// a hint, which spares a stream of joins a write to a line that every worker polls.
    pub(super) expects_tasks: AtomicBool,
    pub(super) is_started: AtomicBool,
    is_stopping: AtomicBool,
    /// How many threads the system refused to start. Relaxed: it is only reported.
    refused: AtomicUsize,
    /// The threads that the team has started itself.
    pub(super) threads: Padded<Mutex<Vec<Thread>>>,
}

impl Team {
    pub(crate) fn new(config: Config) -> Arc<Self> {
        let sleep = Sleep::new(config.workers);
        let absent = WorkerSet::new(config.workers);
        if let ThreadSource::Executor(_) = config.thread_source {
            sleep.workers().for_each(|worker| absent.insert(worker));
        }
        Arc::new(Self {
            slots: Slots::new(config.threads),
            sleep,
            absent,
            expects_tasks: AtomicBool::new(false),
            is_started: AtomicBool::new(!matches!(config.thread_source, ThreadSource::Own(_))),
            is_stopping: AtomicBool::new(false),
            refused: AtomicUsize::new(0),
            threads: Padded::default(),
            config,
        })
    }

    /// How many threads a call was meant to have.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.config.threads
    }

    /// The same, less those that the system refused to start.
    #[inline]
    pub(crate) fn live_threads(&self) -> usize {
        self.config.threads - self.refused.load(Relaxed)
    }

    pub(crate) fn note_refused(&self, threads: usize) {
        self.refused.fetch_add(threads, Relaxed);
    }

    #[inline]
    pub(crate) fn guard(&self) -> ForkGuard {
        self.config.guard
    }

    /// A number that tells this team from others.
    #[inline]
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    #[inline]
    pub(crate) fn source(&self) -> Option<&dyn WorkSource> {
        self.config.work_source.as_deref()
    }

    /// The key of whichever thread is `worker`.
    pub(crate) fn key_of(&self, worker: usize) -> ThreadKey {
        ThreadKey::of(self.sleep.place(worker))
    }

    /// What that thread sleeps on.
    pub(crate) fn parker_of(&self, worker: usize) -> &Arc<Parker> {
        &self.sleep.place(worker).thread.parker
    }

    /// The places of all callers, and if the team `has_tasks`, of all workers.
    pub(super) fn places(&self, has_tasks: bool) -> impl Iterator<Item = &Place> {
        let workers = self.sleep.workers().take_while(move |_| has_tasks);
        let callers = self.slots.all().map(|slot| &*slot.place);
        callers.chain(workers.map(|worker| self.sleep.place(worker)))
    }

    /// The `count` workers that the caller in `slot` asks first. Overlapping callers start at
    /// different workers, so they need not count each other's demand in a shared word.
    #[inline]
    pub(super) fn workers_for(&self, slot: usize, count: usize) -> Range<usize> {
        if slot == 0 {
            return 1..1 + count.min(self.config.workers);
        }
        let with_cores = self.config.parallelism() - 1;
        // 0, 1/2, 1/4, 3/4 and so on of the way along.
        let eighths = usize::from(((slot % FIXED_SLOTS) as u8).reverse_bits() >> 5);
        let first = 1 + (with_cores * eighths / 8).min(with_cores.saturating_sub(count));
        first..first + count.min(self.config.workers)
    }

    /// Whether any call is open in which workers may have tasks to offer.
    #[inline]
    pub(super) fn has_tasks(&self) -> bool {
        self.slots.has_tasks() || self.source().is_some_and(WorkSource::is_open)
    }

    /// Whether any call may be open.
    pub(super) fn is_busy(&self) -> bool {
        self.has_tasks()
            || self.slots.has_extra()
            || self.slots.fixed().any(|slot| slot.place.deque.len() > 0)
            || self.slots.loops().any(|loops| loops.open_job().is_some())
    }

    /// Whether any worker has nothing to do. It is only a hint.
    pub(crate) fn has_idle_workers(&self) -> bool {
        self.sleep.any_asleep() || self.sleep.any_searching()
    }

    /// Has idle workers look for tasks often from now on. Relaxed: it is a hint.
    #[inline]
    pub(crate) fn expect_tasks(&self) {
        if !self.expects_tasks.load(Relaxed) {
            self.expects_tasks.store(true, Relaxed);
        }
    }

    /// Calls for threads to take the new work of `frame`, or a new detached task.
    ///
    /// All the threads that sleep while they wait for the frame or an ancestor are woken, since they can
    /// take nothing else and no watcher looks after them. If there are none, some `workers` are.
    #[inline(never)]
    pub(super) fn announce(&self, frame: Option<&Header<'_>>, mut workers: usize) {
        if let Some(source) = self.source() {
            source.note_task(frame.is_none());
        }
        let cap = frame.and_then(|frame| frame.env.cap);
        if self.sleep.sleeping_waiters.load(Relaxed) > 0 {
            for (depth, awaited) in frame.into_iter().flat_map(Header::lineage).enumerate() {
                let owner = awaited.owner;
                if awaited.latch.wants_tasks()
                    && owner.team == self.address()
                    && (depth == 0 || cap.map_or(true, |cap| cap.would_admit(owner.key)))
                    && awaited.latch.answer()
                {
                    owner.parker.unpark();
                    workers = workers.saturating_sub(1);
                }
            }
        }
        self.call_workers(cap, |_| workers);
    }

    /// Calls for a worker to take what has just been added to the team's source.
    pub(crate) fn announce_source(&self) {
        self.expect_tasks();
        // SeqCst: pairs with the fences in `WorkerSet::insert` and `Sleep::end_watch`. Either that
        // worker sees the new work, or this thread sees that it is asleep or no longer watching.
        fence(SeqCst);
        self.call_workers(None, |_| 1);
    }

    /// Doubles the workers that are awake, for a worker that has found more work than it can do.
    pub(crate) fn call_more_workers(&self, cap: Option<&Cap<'_>>) {
        self.call_workers(cap, |awake| awake.max(1));
    }

    /// If a sleeper could take new tasks, sees to it that there is a watcher, and wakes some workers
    /// unless one is searching already. `count` is told how many are awake.
    #[inline]
    pub(super) fn call_workers(&self, cap: Option<&Cap<'_>>, count: impl FnOnce(usize) -> usize) {
        let (sleep, mut workers) = (&self.sleep, self.sleep.workers());
        if !sleep.any_asleep() || cap.is_some() && self.admissible_sleepers(cap).next().is_none() {
            return;
        }
        // Under a cap, the workers that are searching may all be outside it.
        if cap.is_some() || !sleep.any_searching() {
            // Oversubscribed workers are of use only if the others are blocked. They probably are if
            // nothing has happened for so long that the watcher has left; and a source's work may
            // be meant to block.
            if sleep.is_watched() && self.source().is_none() {
                workers.end = self.config.parallelism();
            }
            let count = count(workers.len() - sleep.sleepers.among(workers.clone()).count());
            self.wake_among(cap, workers, count, Reason::Search);
        }
        sleep.ensure_watcher();
    }

    /// The sleepers who could get in under `cap`, no more of them new to it than it has room for.
    pub(super) fn admissible_sleepers<'a>(
        &'a self,
        cap: Option<&'a Cap<'a>>,
    ) -> impl Iterator<Item = usize> + 'a {
        let mut vacancies = cap.map_or(0, Cap::vacancies);
        let sleepers = self.sleep.sleepers.among(self.sleep.workers());
        sleepers.filter(move |&worker| {
            let key = self.key_of(worker);
            cap.map_or(true, |cap| {
                let is_new = !cap.contains(key);
                let fits = !is_new || vacancies > 0 && cap.would_admit(key);
                vacancies -= usize::from(is_new && fits);
                fits
            })
        })
    }

    /// Wakes up to `count` of `workers`; under a cap, only those who could get in.
    pub(super) fn wake_among(
        &self,
        cap: Option<&Cap<'_>>,
        workers: Range<usize>,
        count: usize,
        reason: Reason,
    ) {
        if cap.is_none() {
            return self.sleep.wake(workers, count, reason);
        }
        let wanted = self.admissible_sleepers(cap);
        for worker in wanted.filter(|worker| workers.contains(worker)).take(count) {
            self.sleep.wake(worker..worker + 1, 1, reason);
        }
    }

    /// Makes sure that each of `workers` sees what this thread has done, before it sleeps again.
    pub(crate) fn wake(&self, workers: Range<usize>) {
        // SeqCst: pairs with the fence in `WorkerSet::insert`.
        fence(SeqCst);
        if self.sleep.sleepers.has_any(workers.clone()) {
            self.sleep.wake(workers, usize::MAX, Reason::Work);
        }
    }

    #[inline]
    pub(crate) fn is_stopping(&self) -> bool {
        // Relaxed: a worker that misses it parks, and the parker then orders it.
        self.is_stopping.load(Relaxed)
    }

    /// Tells the workers to end. No call is open.
    pub(crate) fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
        (self.sleep.workers()).for_each(|worker| self.parker_of(worker).unpark());
    }
}
