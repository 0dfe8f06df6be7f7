//! The watcher: the one sleeping worker whose sleeps are timed.
//!
//! After each nap it wakes workers for all work that was already waiting before the nap. That covers
//! tasks that block, a cost estimate that was too low, workers that were busy or could not be started,
//! oversubscribed workers, and any wake-up that was skipped. So nothing else has to be exact.
//!
//! It stops after a whole nap in which nothing was offered, if there is nothing that a sleeper could
//! take. So a team whose tasks are all blocked, or all running, makes no wake-ups.

use std::time::Duration;

use super::deque::Verdict;
use super::frame::Header;
use super::place::Place;
use super::sleep::Reason;
use super::slots::LOOP_SLOTS;
use super::team::Team;
use crate::schedule::tuning::{FIRST_NAP, LONGEST_NAP};
use crate::sync::atomic::Ordering::Relaxed;

/// What the watcher remembers from one check to the next.
pub(super) struct Watcher<'a> {
    team: &'a Team,
    /// The length of the next nap, which doubles each time.
    nap: u64,
    /// The job that was open in each slot at the last check.
    jobs: [Option<u64>; LOOP_SLOTS],
}

impl<'a> Watcher<'a> {
    /// For the worker that has taken on the duty.
    pub(super) fn new(team: &'a Team) -> Self {
        let mut watcher = Self {
            team,
            nap: FIRST_NAP,
            jobs: [None; LOOP_SLOTS],
        };
        watcher.scan(false);
        watcher
    }

    pub(super) fn next_nap(&mut self) -> Duration {
        let longer = LONGEST_NAP.min(2 * self.nap);
        Duration::from_nanos(std::mem::replace(&mut self.nap, longer))
    }

    /// Checks on the team after a nap. False if this thread has given up the duty.
    pub(super) fn check(&mut self) -> bool {
        let sleep = &self.team.sleep;
        let was_active = sleep.begin_check();
        self.scan(true) || was_active || !sleep.end_watch_if_quiet()
    }

    /// Notes what work is waiting, and says whether a sleeper could take any. If it `may_wake`, it
    /// wakes sleepers for what was noted last time too.
    fn scan(&mut self, may_wake: bool) -> bool {
        let (team, sleep) = (self.team, &self.team.sleep);
        let mut has_work = false;
        let mut wake = |workers: std::ops::Range<usize>, count, has_lasted: bool| {
            if count > 0 && sleep.sleepers.has_any(workers.clone()) {
                has_work = true;
                if may_wake && has_lasted {
                    sleep.wake(workers, count, Reason::Work);
                }
            }
        };
        for (slot, before) in team.slots.loops().zip(&mut self.jobs) {
            let open = slot.open_job();
            let has_lasted = std::mem::replace(before, open) == open;
            let job = open.and_then(|base| slot.job(base));
            if let Some(job) = job.filter(|job| slot.has_items(job)) {
                let mut free = 0;
                for holder in slot.holders(&job) {
                    match holder {
                        Some(worker) => wake(worker..worker + 1, 1, has_lasted),
                        None => free += 1,
                    }
                }
                wake(sleep.workers(), free, has_lasted);
            }
        }
        if let Some(source) = team.source() {
            wake(sleep.workers(), source.pending(), true);
        }
        for place in team.places(team.has_tasks()) {
            has_work |= self.scan_place(place, may_wake);
        }
        has_work
    }

    /// The same, for the tasks in one place.
    fn scan_place(&self, place: &Place, may_wake: bool) -> bool {
        let team = self.team;
        let waiting = if place.has_pending() {
            place.serial() << 1 | 1
        } else {
            0
        };
        // Relaxed: only watchers use it, and a stale note only moves a wake-up by one nap.
        let before = place.thread.watched.load(Relaxed);
        if before != waiting {
            place.thread.watched.store(waiting, Relaxed);
        }
        if waiting == 0 || !may_wake {
            return false;
        }
        let is_for_sleepers = |frame: Option<&Header<'_>>| {
            let cap = frame.and_then(|frame| frame.env.cap);
            let is_admissible = team.admissible_sleepers(cap).next().is_some();
            if is_admissible && waiting == before {
                team.wake_among(cap, team.sleep.workers(), usize::MAX, Reason::Work);
            }
            is_admissible
        };
        let frame = place.deque.search(true, |frame| {
            if is_for_sleepers(Some(frame.header())) {
                Verdict::Found(())
            } else {
                Verdict::Skip
            }
        });
        frame.is_some() || place.queue.any(is_for_sleepers)
    }
}
