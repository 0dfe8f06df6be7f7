//! One thread's part in one job: its home share, then the others.

use std::panic::{catch_unwind, AssertUnwindSafe};

use super::config::Config;
use super::slot::{Job, Panic, Slot};
use super::task::{Task, Thread};
use crate::schedule::{patience, ChunkSize, Effort, Outlook};
use crate::sync::{spin, Moment};

/// A thief asks whether the job is over once for this many shares.
const SHARES_PER_CHECK: usize = 8;

pub(super) struct Participant<'a> {
    slot: &'a Slot,
    job: &'a Job,
    seat: usize,
    config: &'a Config,
    /// Items that this thread has claimed and not reported. While there are any, the job is alive.
    held: usize,
}

impl<'a> Participant<'a> {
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

    /// The caller's part. It never unwinds. When all `items` are accounted for, it returns what it did,
    /// unless the job was brief.
    #[inline]
    pub(super) fn lead(mut self, items: usize, call_for_help: impl FnOnce()) -> Option<Effort> {
        let (slot, outlook) = (self.slot, self.job.outlook);
        self.held = 1;
        let mut started = Moment::NEVER;
        self.guarded(|shift| {
            call_for_help();
            if outlook != Outlook::Brief {
                started = Moment::now();
            }
            // The first item runs alone, so that nothing else waits behind it.
            shift.run(0..1);
            shift.drain(0, |share| {
                let mut pace = ChunkSize::new(outlook, share, started);
                pace.record(1);
                pace
            });
        });

        // A brief job has no other share.
        if outlook == Outlook::Brief {
            slot.wait(items - self.held, self.config.spin.longest);
            return None;
        }

        let drained = Moment::now();
        let nanos = drained.nanos_since(started);
        let is_over = |shift: &Self| slot.has_finished(items - shift.held);
        let was_last = is_over(&self);
        if !(was_last || slot.had_help() && self.ends_soon(nanos, is_over)) {
            self.steal(is_over, |_| ());
        }
        slot.wait(items - self.held, self.config.spin.longest);
        let (share, helped) = (self.job.plan.callers, self.held < items);
        Some(Effort {
            share,
            ran: self.held,
            helped,
            nanos,
            lag: match was_last && helped || self.held < share {
                true => -(slot.idle_before(drained).min(nanos) as i64),
                false => Moment::now().nanos_since(drained) as i64,
            },
        })
    }

    /// A worker's part. It returns when no item is unclaimed.
    #[inline]
    pub(super) fn assist(mut self) {
        let (started, outlook) = (Moment::now(), self.job.outlook);
        if self.seat < self.job.plan.shares.into() {
            self.guarded(|shift| {
                shift.drain(shift.seat, |share| ChunkSize::new(outlook, share, started))
            });
        }
        let drained = Moment::now();
        if self.held > 0 {
            self.slot.clock_out(self.seat, drained);
            self.report();
        }
        let is_over = |shift: &Self| shift.slot.base() != shift.job.plan.base;
        if !self.ends_soon(drained.nanos_since(started), is_over) {
            self.steal(is_over, Self::report);
        }
    }

    #[inline]
    fn report(&mut self) {
        match std::mem::take(&mut self.held) {
            0 => (),
            items => self.slot.report(self.seat, items),
        }
    }

    /// Gives the job a little time to end, after this thread has `worked` on its own share.
    #[inline]
    fn ends_soon(&self, worked: u64, is_over: impl Fn(&Self) -> bool) -> bool {
        let patience = patience(self.job.outlook, self.job.plan.least, worked);
        spin(patience, || is_over(self).then_some(())).is_some()
    }

    /// Drains the other shares, unless the job ends first.
    fn steal(&mut self, is_over: impl Fn(&Self) -> bool, after_share: impl Fn(&mut Self)) {
        let shares = usize::from(self.job.plan.shares);
        // That a thief finds anything shows a forecast to be wrong, unless no worker has come.
        let outlook = match self.job.outlook {
            Outlook::Merging => Outlook::Merging,
            even @ Outlook::Even(_) if self.seat == 0 && !self.slot.had_help() => even,
            _ => Outlook::Unknown,
        };
        let victims = (self.seat + 1..shares).chain(0..self.seat.min(shares));
        for (visited, victim) in victims.enumerate() {
            if (visited + 1) % SHARES_PER_CHECK == 0 && is_over(self) {
                return;
            }
            let pace = |share| ChunkSize::new(outlook, share, Moment::now());
            self.guarded(|shift| shift.drain(victim, pace));
            after_share(self);
        }
    }

    /// Claims and runs items of one share until it has none. `pace` gets the share's size.
    #[inline]
    fn drain(&mut self, share: usize, pace: impl FnOnce(usize) -> ChunkSize) {
        let mut claims = self.slot.cursor(share).claims(&self.job.plan, share);
        if claims.left() == 0 {
            return;
        }
        let mut pace = pace(claims.total());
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
        self.config.guard.check();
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
        self.config.guard.check();
        for share in 0..self.job.plan.shares.into() {
            self.held += self.slot.cursor(share).claims(&self.job.plan, share).rest();
        }
        let surplus = self.slot.keep(panic);
        // A payload's destructor may panic too.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(surplus))));
    }
}
