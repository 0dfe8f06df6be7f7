//! What a pool's thread does for the pool while it waits.
//!
//! Every waiter runs the broadcasts to its index. Beyond that, one that waits for another pool *serves*
//! its own: it takes any work, as far as its stack allows. Any other sleeps, and lends its turn to a spare
//! thread if work has to wait.

use std::time::Duration;

use super::jobs::JobKind;
use super::spare;
use super::thread::{Role, WorkerThread};
use super::turns::Event;
use crate::runtime::context::Member;
use crate::runtime::{Occasion, Reach, Task, Thief};
use crate::schedule::tuning::{BUSY_STALLS, FIRST_NAP, SPARE_DELAY, STALL_TIME};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::SeqCst;
use crate::sync::{process_cpu_time, Instant};

const STALL: Duration = Duration::from_nanos(STALL_TIME);

/// A sleeper's watch on one kind of work that it does not take at once.
///
/// It listens for that work until there is some, and then sleeps for a fixed time whatever happens. So
/// it is not woken at all in a quiet pool, and only now and then in a busy one.
struct Timer {
    event: Event,
    delay: Duration,
    /// When it started to run, and the process's time on the processors by then.
    started: Option<(Instant, Duration)>,
    is_listening: bool,
    /// How many times in a row it has run out with the work still there.
    expiries: u32,
}

impl Timer {
    fn new(event: Event, delay: Duration) -> Self {
        Self {
            event,
            delay,
            started: None,
            is_listening: false,
            expiries: 0,
        }
    }

    /// The event to listen for, as a bit, unless the timer is running.
    fn listen(&mut self, thread: &WorkerThread<'_>) -> u32 {
        if self.is_listening && !thread.handle.awaits(self.event) {
            self.start();
        }
        self.is_listening = self.started.is_none();
        self.event as u32 * u32::from(self.is_listening)
    }

    fn start(&mut self) {
        self.started
            .get_or_insert_with(|| (Instant::now(), process_cpu_time()));
    }

    /// If the time has run out and there still is work, returns how much the process has computed meanwhile.
    fn check(&mut self, has_work: impl FnOnce() -> bool) -> Option<Duration> {
        if self.left().is_some_and(|left| !left.is_zero()) {
            return None;
        }
        let started = self.started.take();
        if !has_work() {
            self.expiries = 0;
            return None;
        }
        self.start();
        let (_, cpu_time) = started?;
        self.expiries = self.expiries.saturating_add(1);
        // If the work cannot be started now, it may be long before it can.
        self.delay = self.delay.max(STALL.min(2 * self.delay));
        Some(process_cpu_time().saturating_sub(cpu_time))
    }

    fn left(&self) -> Option<Duration> {
        (self.started).map(|(start, _)| self.delay.saturating_sub(start.elapsed()))
    }

    /// Whether it has neither a time nor an event to wait for.
    fn is_unset(&self) -> bool {
        self.started.is_none() && !self.is_listening
    }
}

impl WorkerThread<'_> {
    #[inline]
    pub(super) fn has_broadcast(&self) -> bool {
        (self.handle.index()).is_some_and(|index| self.pool.jobs().broadcasts(index).len() > 0)
    }

    /// Runs the oldest broadcast to this thread's index, and says whether there was any.
    #[inline]
    pub(super) fn run_broadcast(&self, member: &Member<'_>, occasion: Occasion) -> bool {
        self.has_broadcast()
            && WorkerThread::run_closure(|| {
                // A broadcast is told its index, like a closure that has asked.
                let take = |index| Some((self.pool.jobs().broadcasts(index).pop()?, index));
                let Some((broadcast, index)) = self.try_pin_index().and_then(take) else {
                    return false;
                };
                match self.pool.standby().filter(|_| self.role == Role::Guest) {
                    Some(standby) => standby.delegate(broadcast, index, member.parker()),
                    None => broadcast.run(member, occasion),
                }
                true
            })
    }

    /// Any work of the pool but this thread's own. What has begun comes before new jobs.
    pub(super) fn take_from_others(&self, member: &Member<'_>) -> Option<Task> {
        let begun = Thief::new(member, Reach::Any).look_thoroughly(true);
        begun.or_else(|| self.pool.jobs().injected.pop())
    }

    /// Whether the pool has any work that this thread could take, its own included.
    fn sees_work(&self, member: &Member<'_>) -> bool {
        self.pool.jobs().injected.len() > 0 || Thief::new(member, Reach::Any).would_find()
    }

    /// Runs one piece of the pool's work on top of a wait, and says whether there was any.
    ///
    /// That work may well wait too, and so on. So it may fill only half of the stack. Calls may fill
    /// another quarter, because the other pool may be waiting for them.
    pub(super) fn serve(&self, member: &Member<'_>) -> bool {
        let (injected, used) = (&self.pool.jobs().injected, self.quarters_of_stack_used());
        let is_overdue = self.is_overdue.take();
        let takes_call = injected.has_calls() && (used == 2 || is_overdue);
        let mut task = takes_call
            .then(|| injected.pop_newest(JobKind::Call))
            .flatten();
        if task.is_none() && is_overdue {
            task = injected.pop_newest(JobKind::Spawned);
        }
        if task.is_none() && (used < 2 || is_overdue) {
            let own = Thief::new(member, Reach::Any).take_newest();
            task = own.or_else(|| self.take_from_others(member));
        }
        let Some(task) = task else {
            return false;
        };
        let overdue_jobs = self.overdue_jobs.get();
        self.overdue_jobs.set(overdue_jobs + u32::from(is_overdue));
        task.run(member, Occasion::Interrupting);
        self.overdue_jobs.set(overdue_jobs);
        true
    }

    /// Sleeps until the thread no longer `is_stuck`, or has work to do for the pool.
    pub(super) fn sleep(&self, member: &Member<'_>, serves: bool, is_stuck: &dyn Fn() -> bool) {
        let turns = self.pool.turns();
        // A thread whose stack is full takes more only if the wait looks like a deadlock. Each time it
        // waits twice as long first, so that the stack holds however long the other pool takes.
        let patience = STALL * (1 << self.overdue_jobs.get().min(16));
        let is_quick = !serves && !self.is_pinned();
        let job_delay = if is_quick {
            Duration::from_nanos(SPARE_DELAY)
        } else {
            patience
        };
        let new_timers = || {
            (
                Timer::new(Event::Job, job_delay),
                Timer::new(Event::Task, patience),
            )
        };
        let (mut jobs, mut tasks) = new_timers();
        // A thread must not part with its turn once its wait has ended, for then no one would hand it
        // another. So it checks that last, under the lock of the turns.
        let is_still_stuck = || {
            // SeqCst: pairs with the fence that follows a task, in `WorkSource::run`.
            fence(SeqCst);
            is_stuck()
        };
        let mut needs_nap = true;
        loop {
            let is_lending =
                !serves && self.handle.index().is_some() && spare::is_allowed(self.pool);
            let mut events = Event::Request as u32;
            if serves || is_lending {
                needs_nap |= jobs.is_unset() || tasks.is_unset();
                events |= jobs.listen(self) | tasks.listen(self);
            } else {
                (jobs, tasks) = new_timers();
            }
            turns.listen(self.handle, events);
            if !is_stuck() || self.has_broadcast() {
                break;
            }
            if serves {
                if self.would_serve(member, &mut jobs, &mut tasks) {
                    break;
                }
            } else if self.handle.index().is_none() {
                turns.set_ready(self.handle, false);
            } else if is_quick && turns.ready() > 0 && turns.give(self.handle, None, is_still_stuck)
                || is_lending && self.lend_turn(member, &mut jobs, &mut tasks, &is_still_stuck)
            {
                continue;
            }
            if (serves || is_lending) && (jobs.is_unset() || tasks.is_unset()) {
                continue;
            }
            let nap = Duration::from_nanos(FIRST_NAP);
            let timeout = [needs_nap.then_some(nap), jobs.left(), tasks.left()];
            let timeout = timeout.into_iter().flatten().min();
            needs_nap &= member
                .parker()
                .park(timeout.map(|timeout| timeout.max(nap)));
        }
        turns.stop_listening(self.handle);
        self.regain_turn();
    }

    /// Whether `serve` would now find work.
    fn would_serve(&self, member: &Member<'_>, jobs: &mut Timer, tasks: &mut Timer) -> bool {
        let (injected, used) = (&self.pool.jobs().injected, self.quarters_of_stack_used());
        let has_work = || self.sees_work(member);
        if used <= 2 {
            // It takes jobs or calls at once, and so has to hear of each.
            (jobs.started, jobs.delay) = (None, Duration::ZERO);
        } else {
            jobs.check(|| false);
        }
        if used < 2 {
            tasks.started = None;
            return has_work();
        }
        self.is_overdue.set(tasks.check(has_work).is_some());
        self.is_overdue.get() || used == 2 && injected.has_calls()
    }

    /// Starts a spare if work has waited for a thread, and says whether it has.
    fn lend_turn(
        &self,
        member: &Member<'_>,
        jobs: &mut Timer,
        tasks: &mut Timer,
        is_stuck: &dyn Fn() -> bool,
    ) -> bool {
        let pool = self.pool;
        let injected = &pool.jobs().injected;
        let has_jobs = || {
            injected.has_other_callers_jobs() || Thief::new(member, Reach::Detached).would_find()
        };
        let has_waited = jobs.check(has_jobs).is_some();
        // Another part of a running call gets a spare only if the pool seems to be deadlocked. Otherwise
        // it could miss the thread-locals that a later broadcast gathers.
        let computed = tasks.check(|| self.sees_work(member));
        let is_stalled =
            computed.is_some_and(|time| time < STALL / 8 || tasks.expiries >= BUSY_STALLS);
        if pool.team.has_idle_workers() || !pool.turns().has_room_for_a_spare() {
            return false;
        }
        let job = has_waited.then(|| spare::take_job(pool, member)).flatten();
        let Some(task) = job.or_else(|| is_stalled.then(|| self.take_from_others(member))?) else {
            return false;
        };
        spare::start(self, task, is_stuck);
        true
    }
}
