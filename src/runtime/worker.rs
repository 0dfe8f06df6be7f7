//! A worker's life: work, spin, sleep.

use super::context::Member;
use super::job_queues::{Job, JobQueues};
use super::loop_job::{LoopSearch, LoopWork};
use super::sleep::Reason;
use super::spin::{Naps, Spinner};
use super::steal::{Thief, Visit};
use super::watch::Watcher;
use crate::schedule::tuning::{LONGEST_RUN, STEAL_DELAY, YIELD_INTERVAL};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::Moment;

enum Work<'a> {
    Loop(LoopWork<'a>),
    Frame(Visit),
    Job(Job),
}

pub(super) struct Worker<'a> {
    member: &'a Member<'a>,
    loops: LoopSearch<'a>,
    thief: Thief<'a>,
    /// Whether this worker is counted in `Sleep::searching`.
    is_searching: bool,
    /// How many waits in a row were too long for spinning to have covered them.
    long_waits: u8,
    /// Whether there were tasks at the last look, and when this worker last saw any.
    has_tasks: bool,
    saw_tasks: Moment,
    /// A number that changes with each loop whose caller asks only this worker to keep an eye on it.
    short_loops: usize,
}

impl<'a> Worker<'a> {
    pub(super) fn new(member: &'a Member<'a>) -> Self {
        Self {
            member,
            loops: LoopSearch::new(member),
            thief: Thief::new(member, None),
            is_searching: false,
            long_waits: 0,
            has_tasks: false,
            saw_tasks: Moment::now(),
            short_loops: 0,
        }
    }

    /// Runs on a thread of the team's own until the team stops.
    pub(super) fn run(mut self) {
        let shared = self.member.shared;
        while !shared.is_stopping() {
            let spun = match &shared.queues {
                Some(queues) => queues
                    .with_index(self.member.worker, || self.work_until_idle())
                    .unwrap_or(0),
                None => self.work_until_idle(),
            };
            let since = Moment::now();
            self.sleep();
            let waited = spun.saturating_add(Moment::now().nanos_since(since));
            self.long_waits = match waited > shared.config.spin.longest {
                true => self.long_waits.saturating_add(1),
                false => 0,
            };
        }
    }

    /// Runs on an executor's thread until there is nothing to do. Only callers may ask the executor
    /// for a thread, so there is no watcher, and the worker itself stays while tasks could come.
    pub(super) fn run_borrowed(mut self) {
        let Member {
            shared,
            place,
            worker,
            ..
        } = *self.member;
        loop {
            self.work_until_idle();
            let mut naps = Naps::new();
            while shared.has_tasks() {
                place.parker.park(Some(naps.next()));
                if let Some(work) = self.look(true) {
                    self.run_work(work);
                    self.work_until_idle();
                }
            }
            shared.sleep.enlist(worker);
            let has_frames = shared
                .slots
                .iter()
                .any(|slot| slot.place.deque.pending() > 0);
            let is_needed = shared.has_tasks() || has_frames || self.loops.could_join();
            // If a caller was quicker to take it off the list, another thread takes its place.
            if !is_needed || !shared.sleep.remove(worker) {
                return;
            }
        }
    }

    /// Works until nothing has come for the spin time. Returns how long it spun in vain.
    fn work_until_idle(&mut self) -> u64 {
        let mut delay = 0;
        loop {
            let mut spinner = Spinner::new();
            let spun = self.spin(&mut spinner, delay);
            if spun.is_some() && spinner.has_paused() {
                self.long_waits = 0;
            }
            let Some(work) = spun.or_else(|| self.look(true)) else {
                self.set_searching(false);
                return spinner.elapsed();
            };
            delay = match &work {
                Work::Loop(work) => work.steal_delay(),
                _ => 0,
            };
            self.run_work(work);
        }
    }

    /// Polls for invitations. From time to time it looks for items to steal in its own loop, the first
    /// time after `delay`, and for any other work.
    #[inline]
    fn spin(&mut self, spinner: &mut Spinner, delay: u64) -> Option<Work<'a>> {
        let shared = self.member.shared;
        // Callers that overlap must not keep a worker so busy with invitations that it never looks.
        if shared.slots.in_use() > 1 && self.loops.is_due_for_look() {
            if let Some(work) = self.look(false) {
                return Some(work);
            }
        }
        let (mut next_steal, mut last_look, mut active_at) =
            (delay, (delay > 0).then_some(0), 0_u64);
        loop {
            if let Some(work) = self.loops.invitation() {
                return Some(Work::Loop(work));
            }
            let now = spinner.elapsed();
            if last_look.map_or(true, |last| {
                now.saturating_sub(last) >= self.look_interval()
            }) {
                if let Some(work) = self.look(false) {
                    return Some(work);
                }
                (last_look, next_steal) = (Some(now), now.saturating_add(STEAL_DELAY));
                if self.sees_new_short_loops() {
                    (active_at, self.long_waits) = (now, 0);
                }
            } else if now >= next_steal && self.loops.is_in_open_job() {
                if let Some(work) = self.loops.look(false, false) {
                    return Some(Work::Loop(work));
                }
                next_steal = now.saturating_add(STEAL_DELAY);
            }
            if shared.is_stopping() || !spinner.pause(active_at.saturating_add(self.spin_time())) {
                return None;
            }
        }
    }

    /// Looks are frequent while there are likely to be tasks. Otherwise they only catch calls that
    /// outlast their estimate, and the higher workers leave most of that to the lower.
    #[inline]
    fn look_interval(&self) -> u64 {
        match self.member.shared.expects_tasks.load(Relaxed) {
            true => STEAL_DELAY,
            false => YIELD_INTERVAL * self.member.worker as u64,
        }
    }

    #[inline]
    fn spin_time(&self) -> u64 {
        let config = &self.member.shared.config;
        if self.member.worker >= config.cores {
            0
        } else if self.loops.is_in_open_job() || self.has_tasks {
            config.spin.longest
        } else if self.loops.wants_sleep() {
            0
        } else if self.long_waits >= 2 {
            config.spin.shortest
        } else {
            config.spin.longest
        }
    }

    /// A caller of short loops wakes one worker, in case a loop turns out long. That worker stays
    /// awake while they keep coming, or the caller would have to wake it again and again.
    fn sees_new_short_loops(&mut self) -> bool {
        let Member { shared, worker, .. } = *self.member;
        let slots = shared.slots.iter().enumerate();
        let mine = slots.filter(|&(index, _)| shared.workers_for(index, 1).start == worker);
        let count = mine.fold(0, |sum: usize, (_, slot)| {
            sum.wrapping_add(slot.place.deque.serial())
        });
        let is_new = std::mem::replace(&mut self.short_loops, count) != count;
        is_new && !self.loops.wants_sleep()
    }

    /// Looks for work that this worker was not invited to.
    fn look(&mut self, thorough: bool) -> Option<Work<'a>> {
        let shared = self.member.shared;
        let has_tasks = shared.has_tasks();
        self.note_tasks(has_tasks);
        let may_leave = has_tasks || shared.slots.in_use() > 1;
        if let Some(work) = self.loops.look(thorough, may_leave) {
            return Some(Work::Loop(work));
        }
        if self.loops.is_bound() {
            return None;
        }
        let queues = shared.queues.as_ref().filter(|_| has_tasks);
        if let Some(job) = queues.and_then(|queues| queues.take(self.member.worker)) {
            return Some(Work::Job(job));
        }
        let visit = match thorough {
            true => self.thief.look_thoroughly(has_tasks),
            false => self.thief.look(has_tasks),
        };
        visit.map(Work::Frame)
    }

    /// Keeps `expects_tasks` and the count of searching workers up to date.
    fn note_tasks(&mut self, has_tasks: bool) {
        let expects_tasks = &self.member.shared.expects_tasks;
        let was_expected = expects_tasks.load(Relaxed);
        self.has_tasks = has_tasks;
        if has_tasks {
            self.saw_tasks = Moment::now();
        }
        let is_expected =
            has_tasks || was_expected && Moment::now().nanos_since(self.saw_tasks) < LONGEST_RUN;
        if is_expected != was_expected {
            expects_tasks.store(is_expected, Relaxed);
        }
        self.set_searching(is_expected);
    }

    #[inline]
    fn set_searching(&mut self, searching: bool) {
        let count = self.member.shared.sleep.searching(self.member.worker);
        match (
            std::mem::replace(&mut self.is_searching, searching),
            searching,
        ) {
            (false, true) => _ = count.fetch_add(1, Relaxed),
            (true, false) => _ = count.fetch_sub(1, Relaxed),
            _ => (),
        }
    }

    #[inline]
    fn run_work(&mut self, work: Work<'_>) {
        self.set_searching(false);
        match work {
            Work::Loop(work) => work.run(self.member),
            Work::Frame(visit) => {
                visit.call_for_help(self.member);
                visit.run(self.member);
            }
            Work::Job(job) => {
                let shared = self.member.shared;
                if shared.queues.as_deref().map_or(0, JobQueues::waiting) > 0 {
                    shared.wake_searchers(None, |awake| awake.max(1));
                }
                job();
            }
        }
    }

    /// Sleeps until there may be work, or the team stops.
    fn sleep(&mut self) {
        let Member { shared, worker, .. } = *self.member;
        let sleep = &shared.sleep;
        let mut is_watcher = false;
        loop {
            sleep.enlist(worker);
            if self.loops.is_invited() && sleep.remove(worker) {
                break;
            }
            is_watcher = is_watcher || shared.is_busy() && sleep.begin_watch();
            match self.await_message(&mut is_watcher) {
                None => return,
                Some(Reason::Watch) => is_watcher = true,
                Some(reason) => {
                    self.is_searching = reason == Reason::Search;
                    break;
                }
            }
        }
        self.loops.forget_sleep_request();
        if is_watcher {
            sleep.end_watch();
            if shared.is_busy() {
                sleep.ensure_watcher();
            }
        }
    }

    /// `None` if the team stops first.
    fn await_message(&self, is_watcher: &mut bool) -> Option<Reason> {
        let Member {
            shared,
            place,
            worker,
            ..
        } = *self.member;
        let mut watcher = is_watcher.then(|| Watcher::new(shared));
        let mut has_napped = false;
        loop {
            if let Some(reason) = shared.sleep.receive(worker) {
                return Some(reason);
            }
            if shared.is_stopping() {
                return None;
            }
            if has_napped && watcher.as_mut().is_some_and(|watcher| !watcher.check()) {
                (watcher, *is_watcher) = (None, false);
            }
            place.parker.park(watcher.as_mut().map(Watcher::next_nap));
            has_napped = true;
        }
    }
}
