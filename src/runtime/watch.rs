//! The watcher: the one sleeper whose sleeps are timed while any call is open.
//!
//! After each nap it wakes workers for all work that was already waiting before the nap. That covers
//! tasks that block, a cost estimate that was too low, workers that were busy or could not be started,
//! oversubscribed workers, and any wake-up that was skipped. So nothing else has to be exact.

use std::time::Duration;

use super::deque::Verdict;
use super::job_table::LOOP_SLOTS;
use super::place::Place;
use super::shared::Shared;
use super::sleep::Reason;
use super::spin::Naps;
use crate::sync::atomic::Ordering::Relaxed;

pub(super) struct Watcher<'a> {
    shared: &'a Shared,
    naps: Naps,
    /// The job that was open in each slot at the last check.
    jobs: [Option<u64>; LOOP_SLOTS],
    /// A number that changes with every call, as it was then.
    activity: u64,
}

impl<'a> Watcher<'a> {
    /// For the thread that has taken on the duty.
    pub(super) fn new(shared: &'a Shared) -> Self {
        let mut watcher = Self {
            shared,
            naps: Naps::new(),
            jobs: [None; LOOP_SLOTS],
            activity: 0,
        };
        watcher.scan(false);
        watcher
    }

    pub(super) fn next_nap(&mut self) -> Duration {
        self.naps.next()
    }

    /// Checks on the team after a nap. False if it has been idle, and this thread has given up the duty.
    pub(super) fn check(&mut self) -> bool {
        let (shared, before) = (self.shared, self.activity);
        self.scan(true);
        if self.activity != before || shared.is_busy() {
            return true;
        }
        shared.sleep.end_watch();
        shared.is_busy() && shared.sleep.begin_watch()
    }

    /// Notes what work is waiting. If it `may_wake`, it does so for what was noted last time too.
    fn scan(&mut self, may_wake: bool) {
        let (shared, sleep) = (self.shared, &self.shared.sleep);
        self.activity = 0;
        for (slot, before) in shared.slots.loops().zip(&mut self.jobs) {
            self.activity = self.activity.wrapping_add(slot.latest_job());
            let open = slot.open_job();
            let lasting = (std::mem::replace(before, open) == open)
                .then_some(open)
                .flatten();
            let job = lasting.and_then(|base| slot.job(base));
            if let Some(job) = job.filter(|job| may_wake && slot.has_items(job)) {
                let mut free = 0;
                for holder in slot.holders(&job) {
                    match holder {
                        Some(worker) => sleep.wake(worker..worker + 1, 1, Reason::Work),
                        None => free += 1,
                    }
                }
                sleep.wake(sleep.workers(), free, Reason::Work);
            }
        }
        for slot in shared.slots.iter() {
            self.activity = self.activity.wrapping_add(slot.place.deque.serial() as u64);
            self.scan_deque(&slot.place, may_wake);
        }
        if let Some(queues) = shared.queues.as_ref().filter(|_| may_wake) {
            queues.wake_for_waiting(sleep);
        }
        if shared.has_tasks() {
            (sleep.workers()).for_each(|worker| self.scan_deque(sleep.place(worker), may_wake));
        }
    }

    fn scan_deque(&self, place: &Place, may_wake: bool) {
        let (deque, sleep) = (&place.deque, &self.shared.sleep);
        let waiting = (deque.pending() > 0).then(|| deque.serial() << 1 | 1);
        // Relaxed: only watchers use it, and a stale note only moves a wake-up by one nap.
        let before = place.watched.load(Relaxed);
        if before != waiting.unwrap_or(0) {
            place.watched.store(waiting.unwrap_or(0), Relaxed);
        }
        if !may_wake || waiting != Some(before) {
            return;
        }
        deque.search(true, |frame| {
            // SAFETY: the deque keeps the frame alive, and the pointer covers its whole structure.
            let (frame, has_work) = unsafe { (&*frame, ((*frame).kind.has_work)(frame)) };
            if !has_work {
                return Verdict::Exhausted;
            }
            let members = frame.env().members();
            let queues = self.shared.queues.as_ref();
            let workers = queues.map_or(sleep.workers(), |queues| queues.workers_with_index(sleep));
            (self.shared).wake_among(members, workers, usize::MAX, Reason::Work);
            // Later frames may be under other caps.
            members.map_or(Verdict::Found(()), |_| Verdict::Skip)
        });
    }
}
