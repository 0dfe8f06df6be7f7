//! One thread's part in one job: its home share, then the others.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::time::Duration;

use super::config::Config;
use super::slot::{Job, Panic, Slot};
use super::task::{Task, Thread};
use crate::schedule::Pace;
use crate::sync::{spin, Moment};

/// The longest, in nanoseconds, that a thread lets others finish before it steals. Looking at a
/// cursor takes it out of its owner's cache, and a stolen item drags its data along.
const LONGEST_PATIENCE: u64 = 1_000;
/// A thief asks whether the job is over once for this many shares.
const SHARES_PER_CHECK: usize = 8;

pub(super) struct Shift<'a> {
    slot: &'a Slot,
    job: &'a Job,
    seat: usize,
    config: &'a Config,
    /// Items that this thread has claimed and not reported. While there are any, the job is alive.
    held: usize,
}

impl<'a> Shift<'a> {
    /// `job` was posted on `slot`, and this thread has `seat` in it.
    #[inline]
    pub(super) fn new(slot: &'a Slot, job: &'a Job, seat: usize, config: &'a Config) -> Self {
        Self {
            slot,
            job,
            seat,
            config,
            held: 0,
        }
    }

    /// The caller's part. It never unwinds, and returns when all `items` are accounted for.
    #[inline]
    pub(super) fn lead(mut self, items: usize, call_for_help: impl FnOnce()) -> Result<(), Panic> {
        let slot = self.slot;
        self.held = 1;
        let mut started = None;
        self.guarded(|shift| {
            call_for_help();
            let now = *started.insert(Moment::now());
            // The first item runs alone, so that nothing else waits behind it.
            shift.run(0..1);
            shift.drain(0, Some(now));
        });

        let is_over = |shift: &Self| slot.has_finished(items - shift.held);
        let started = started.filter(|_| slot.had_help());
        self.steal(started, is_over, |_| ());
        slot.wait(items - self.held, self.config.spin.longest)
    }

    /// A worker's part. It returns when no item is unclaimed.
    #[inline]
    pub(super) fn assist(mut self) {
        let report = |shift: &mut Self| match std::mem::take(&mut shift.held) {
            0 => (),
            items => shift.slot.report(shift.seat, items),
        };
        let started = Moment::now();
        if self.seat < self.job.plan.shares.into() {
            self.guarded(|shift| shift.drain(shift.seat, None));
            report(&mut self);
        }
        let is_over = |shift: &Self| shift.slot.base() != shift.job.plan.base;
        self.steal(Some(started), is_over, report);
    }

    /// Drains the other shares, unless the job ends first. If the home share was `started` at a
    /// known time, waits for that for a part of the time that it took.
    #[inline]
    fn steal(
        &mut self,
        started: Option<Moment>,
        is_over: impl Fn(&Self) -> bool,
        after_share: impl Fn(&mut Self),
    ) {
        let worked = started.map_or(0, |started| Moment::now().nanos_since(started));
        let patience = Duration::from_nanos((worked / 2).min(LONGEST_PATIENCE));
        if spin(patience, || is_over(self).then_some(())).is_some() {
            return;
        }
        let shares = usize::from(self.job.plan.shares);
        let victims = (self.seat + 1..shares).chain(0..self.seat.min(shares));
        for (visited, victim) in victims.enumerate() {
            if (visited + 1) % SHARES_PER_CHECK == 0 && is_over(self) {
                return;
            }
            self.guarded(|shift| shift.drain(victim, None));
            after_share(self);
        }
    }

    /// Claims and runs items of one share until it has none. The caller says when it began item 0.
    fn drain(&mut self, share: usize, first_item_began: Option<Moment>) {
        let mut claims = self.slot.cursor(share).claims(&self.job.plan, share);
        if claims.left() == 0 {
            return;
        }
        let mut pace = Pace::new(claims.total(), first_item_began.unwrap_or_else(Moment::now));
        if first_item_began.is_some() {
            pace.record(1);
        }
        while let Some(run) = claims.next(&mut pace) {
            self.held += run.len();
            self.run(run);
        }
    }

    #[inline]
    fn run(&self, run: std::ops::Range<usize>) {
        // SAFETY: this thread holds `run`, and the caller keeps the task alive until it is reported.
        let task = unsafe { Task::from_raw(self.job.task) };
        task.run(run, Thread::new(self.seat as u16, self.job.width));
        self.config.lifeline.check();
    }

    #[inline]
    fn guarded(&mut self, work: impl FnOnce(&mut Self)) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(self))) {
            self.cancel(panic);
        }
    }

    /// Stops new claims, by claiming everything.
    #[cold]
    fn cancel(&mut self, panic: Panic) {
        self.config.lifeline.check();
        for share in 0..self.job.plan.shares.into() {
            self.held += self.slot.cursor(share).claims(&self.job.plan, share).rest();
        }
        let surplus = self.slot.keep(panic);
        // A payload's destructor may panic too.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(surplus))));
    }
}
