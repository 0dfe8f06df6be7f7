//! A worker's life: work, spin, sleep. `docs/internals/scheduler.md` has a diagram of its states.

use super::context::{Context, Member};
use super::loop_search::{LoopSearch, LoopWork};
use super::queue::Task;
use super::sleep::Reason;
use super::source::Occasion;
use super::steal::{Reach, Thief};
use super::wait::{wait, Wait};
use super::watch::Watcher;
use crate::schedule::tuning::{LONGEST_RUN, LONG_WAITS, STEAL_DELAY, YIELD_INTERVAL};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::Moment;

/// Works on `member`'s thread until the team stops, or `should_leave` says so. That is told whether the
/// worker is about to sleep. Whoever changes its answer to true must then `Team::wake` the worker.
pub(crate) fn run_worker(member: &Member<'_>, should_leave: &dyn Fn(bool) -> bool) {
    let mut worker = Worker {
        member,
        should_leave,
        has_left: false,
        loops: LoopSearch::new(member),
        thief: Thief::new(member, Reach::Any),
        is_searching: false,
        long_waits: 0,
        has_tasks: false,
        saw_tasks: Moment::now(),
        short_loops: 0,
        timers: Timers::after_work(0),
    };
    Context::root(member).serial().run(|| wait(&mut worker));
    worker.set_searching(false);
}

/// When a spinning worker does what, in nanoseconds since it last worked or slept.
struct Timers {
    /// When it next looks for items to steal in the loop that it has joined.
    next_steal: u64,
    /// When it last looked for any other work, if it has.
    last_look: Option<u64>,
    /// When its spin time began.
    active_at: u64,
}

impl Timers {
    /// It looks for nothing but invitations before `delay`.
    #[inline]
    fn after_work(delay: u64) -> Self {
        Self {
            next_steal: delay,
            last_look: (delay > 0).then_some(0),
            active_at: 0,
        }
    }
}

/// An idle worker's wait, and all that it remembers between polls.
struct Worker<'a> {
    member: &'a Member<'a>,
    should_leave: &'a dyn Fn(bool) -> bool,
    has_left: bool,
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
    timers: Timers,
}

impl Wait for Worker<'_> {
    #[inline]
    fn is_over(&self) -> bool {
        self.has_left || self.member.team.is_stopping() || (self.should_leave)(false)
    }

    /// Every poll reads the invitations and the source. Looking at other threads' work takes cache lines
    /// from them, so that is done less often.
    #[inline]
    fn poll(&mut self, spun: u64) -> bool {
        let team = self.member.team;
        // Callers that overlap must not keep a worker so busy with invitations that it never looks.
        let is_overdue = spun == 0 && team.slots.fixed_len() > 1 && self.loops.is_due_for_look();
        let has_worked = is_overdue && self.look(false)
            || self
                .loops
                .invitation()
                .is_some_and(|work| self.run_loop(&work))
            || team.source().is_some() && self.take_own_or_from_source()
            || self.look_if_due(spun);
        if has_worked && spun > team.config.spin.shortest {
            self.long_waits = 0;
        }
        has_worked
    }

    #[inline]
    fn spin_time(&self) -> u64 {
        let config = &self.member.team.config;
        let time = if self.member.worker >= config.cores {
            0
        } else if self.loops.is_in_open_job() || self.has_tasks && config.work_source.is_none() {
            config.spin.longest
        } else if self.loops.wants_sleep() {
            0
        } else if self.long_waits >= LONG_WAITS {
            config.spin.shortest
        } else {
            config.spin.longest
        };
        self.timers.active_at.saturating_add(time)
    }

    #[inline]
    fn yield_interval(&self) -> u64 {
        if self.thief.has_noticed_work() {
            YIELD_INTERVAL
        } else {
            self.member.team.config.spin.yield_interval
        }
    }

    fn sleep(&mut self, spun: u64) {
        if self.look(true) {
            return;
        }
        self.set_searching(false);
        let since = Moment::now();
        self.sleep_until_woken();
        self.loops.forget_sleep_request();
        self.timers = Timers::after_work(0);
        let waited = spun.saturating_add(Moment::now().nanos_since(since));
        if waited > self.member.team.config.spin.longest {
            self.long_waits = self.long_waits.saturating_add(1);
        } else {
            self.long_waits = 0;
        }
    }
}

impl Worker<'_> {
    /// Looks for uninvited work if it is time to, and says whether it has done any. In a loop that it has
    /// joined, it looks more often.
    #[inline]
    fn look_if_due(&mut self, spun: u64) -> bool {
        let is_due = |last: u64| spun.saturating_sub(last) >= self.look_interval();
        if self.timers.last_look.map_or(true, is_due) {
            if self.look(false) {
                return true;
            }
            self.timers.last_look = Some(spun);
            if self.sees_new_short_loops() {
                (self.timers.active_at, self.long_waits) = (spun, 0);
            }
        } else if spun >= self.timers.next_steal && self.loops.is_in_open_job() {
            if let Some(work) = self.loops.look(false, false) {
                return self.run_loop(&work);
            }
        } else {
            return false;
        }
        self.timers.next_steal = spun.saturating_add(STEAL_DELAY);
        false
    }

    /// Looks are frequent while there are likely to be tasks. Otherwise they only catch calls that
    /// outlast their estimate, and the higher workers leave most of that to the lower.
    #[inline]
    fn look_interval(&self) -> u64 {
        if self.member.team.expects_tasks.load(Relaxed) {
            STEAL_DELAY
        } else {
            YIELD_INTERVAL * self.member.worker as u64
        }
    }

    /// A caller of short loops wakes one worker, in case a loop turns out long. That worker stays
    /// awake while they keep coming, or the caller would have to wake it again and again.
    fn sees_new_short_loops(&mut self) -> bool {
        let Member { team, worker, .. } = *self.member;
        let slots = team.slots.fixed().enumerate();
        let mine = slots.filter(|&(index, _)| team.workers_for(index, 1).start == worker);
        let serials = mine.map(|(_, slot)| slot.place.deque.serial());
        let count = serials.fold(0, usize::wrapping_add);
        let is_new = std::mem::replace(&mut self.short_loops, count) != count;
        is_new && !self.loops.wants_sleep()
    }

    /// Does one piece of work that this worker was not invited to, and says whether there was any.
    fn look(&mut self, thorough: bool) -> bool {
        let team = self.member.team;
        let has_tasks = team.has_tasks();
        self.note_tasks(has_tasks);
        let may_leave = has_tasks || team.slots.fixed_len() > 1;
        if let Some(work) = self.loops.look(thorough, may_leave) {
            return self.run_loop(&work);
        }
        if self.loops.is_bound() {
            return false;
        }
        if self.take_own_or_from_source() {
            return true;
        }
        let task = if thorough {
            self.thief.look_thoroughly(has_tasks)
        } else {
            self.thief.look(has_tasks)
        };
        task.is_some_and(|task| self.run_task(task))
    }

    /// Runs the newest task that this thread has spawned, or else something from the team's source.
    #[inline]
    fn take_own_or_from_source(&mut self) -> bool {
        if let Some(task) = self.thief.take_own(false) {
            return self.run_task(task);
        }
        let source = self.member.team.source();
        let Some(source) = source.filter(|source| source.has_work_for_idle()) else {
            return false;
        };
        self.set_searching(false);
        self.timers = Timers::after_work(0);
        source.help_while_idle();
        true
    }

    /// Keeps `expects_tasks` and the count of searching workers up to date.
    fn note_tasks(&mut self, has_tasks: bool) {
        let expects_tasks = &self.member.team.expects_tasks;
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
        self.set_searching(is_expected || self.member.team.source().is_some());
    }

    /// Counts this worker as searching, or no longer. While one is, a new task wakes no other.
    #[inline]
    fn set_searching(&mut self, searching: bool) {
        if std::mem::replace(&mut self.is_searching, searching) != searching {
            let count = self.member.team.sleep.searching(self.member.worker);
            count.fetch_add(if searching { 1 } else { usize::MAX }, Relaxed);
        }
    }

    /// Returns true, as does the next, for the poll that found the work.
    #[inline]
    fn run_loop(&mut self, work: &LoopWork<'_>) -> bool {
        self.set_searching(false);
        self.timers = Timers::after_work(work.steal_delay());
        work.run(self.member);
        true
    }

    fn run_task(&mut self, task: Task) -> bool {
        self.set_searching(false);
        self.timers = Timers::after_work(0);
        task.run(self.member, Occasion::Idle);
        true
    }

    /// Sleeps until there may be work, or the worker is to leave.
    fn sleep_until_woken(&mut self) {
        let Member { team, worker, .. } = *self.member;
        let (sleep, mut is_watcher) = (&team.sleep, false);
        loop {
            sleep.sleepers.insert(worker);
            // These are the things whose authors may have looked at the list just before.
            self.has_left = (self.should_leave)(true);
            let has_work = team.source().is_some_and(|it| it.has_work_for_idle());
            if (self.has_left || has_work || self.loops.is_invited())
                && sleep.sleepers.remove(worker)
            {
                break;
            }
            is_watcher = is_watcher || team.is_busy() && sleep.begin_watch();
            let reason = self.await_message(&mut is_watcher);
            // A worker that has been called for has to stay and see why.
            self.has_left = false;
            match reason {
                None => return,
                Some(Reason::Watch) => is_watcher = true,
                Some(reason) => {
                    self.is_searching = reason == Reason::Search;
                    break;
                }
            }
        }
        if is_watcher {
            sleep.end_watch();
            if team.is_busy() {
                sleep.ensure_watcher();
            }
        }
    }

    /// `None` if the team stops first.
    fn await_message(&self, is_watcher: &mut bool) -> Option<Reason> {
        let Member { team, worker, .. } = *self.member;
        let mut watcher = is_watcher.then(|| Watcher::new(team));
        let mut has_napped = false;
        loop {
            if let Some(reason) = team.sleep.receive(worker) {
                return Some(reason);
            }
            if team.is_stopping() {
                return None;
            }
            if has_napped && watcher.as_mut().is_some_and(|watcher| !watcher.check()) {
                (watcher, *is_watcher) = (None, false);
                continue;
            }
            // A wake-up that is left over from an earlier wait must not cut the nap short.
            has_napped = !(self.member.parker()).park(watcher.as_mut().map(Watcher::next_nap));
        }
    }
}
