//! One thread's part in a partitioned loop: its own share, and what it steals.

use std::ops::Range;

use super::chunk_size;
use crate::fork::ForkGuard;
use crate::runtime::job_table::{LoopJob, LoopSlot};
use crate::runtime::loop_body::{LoopBody, Thread};
use crate::runtime::panic::run_task;
use crate::schedule::{Claims, Cost, Victims};
use crate::sync::Moment;

pub(super) struct Participant<'a> {
    pub slot: &'a LoopSlot,
    pub job: &'a LoopJob,
    index: usize,
    guard: ForkGuard,
    /// Items that this thread has claimed and not reported. While there are any, the job is open.
    pub held: usize,
}

/// A share of `job`, other than the `thief`'s own, that has items.
#[inline]
pub(super) fn find_victim(
    slot: &LoopSlot,
    job: &LoopJob,
    thief: usize,
    victims: &mut Victims,
    thorough: bool,
) -> Option<usize> {
    let likely = (slot.invited().len() + 1).clamp(2, job.width);
    let mut victims = victims.pick(thief, likely, job.width, thorough);
    victims.find(|&victim| slot.claims(job, victim).left() > 0)
}

impl<'a> Participant<'a> {
    /// `job` was opened in `slot`, and this thread has `index` in it.
    #[inline]
    pub(super) fn new(
        slot: &'a LoopSlot,
        job: &'a LoopJob,
        index: usize,
        guard: ForkGuard,
    ) -> Self {
        Self {
            slot,
            job,
            index,
            guard,
            held: 0,
        }
    }

    #[inline]
    pub(super) fn own_share(&self) -> Claims<'a> {
        self.slot.claims(self.job, self.index)
    }

    /// Takes half of what `victim` has left, or all if it has not begun. Returns the first of those
    /// items, which is claimed. The rest become this thread's share, which must be empty, so that they
    /// can be stolen in turn.
    #[inline]
    pub(super) fn steal(&self, victim: usize) -> Option<usize> {
        let mut claims = self.slot.claims(self.job, victim);
        let parts = if claims.is_untouched() && victim != 0 {
            1
        } else {
            2
        };
        let stolen = claims.claim(|unclaimed| unclaimed.len().div_ceil(parts))?;
        self.slot
            .refill(self.job, self.index, stolen.start + 1..stolen.end);
        Some(stolen.start)
    }

    /// Runs the item `first`, which this thread has claimed and which starts `now`, and then its share.
    /// `on_cost` is shown each measurement. It does not unwind.
    #[inline]
    pub(super) fn drain(&mut self, first: usize, now: Moment, mut on_cost: impl FnMut(Cost)) {
        let (slot, job) = (self.slot, self.job);
        let mut claims = self.own_share();
        let mut chunk = chunk_size(claims.left(), job.cost, job.merges, Some(now));
        let mut next = Some(first..first + 1);
        let outcome = run_task(self.guard, || {
            while let Some(run) = next.take() {
                let length = run.len();
                self.held += length;
                if slot.panic.is_set() {
                    return;
                }
                self.run(run);
                if let Some(cost) = (claims.left() > 1).then(|| chunk.record(length)).flatten() {
                    on_cost(cost);
                }
                next = claims.claim(|unclaimed| chunk.next(unclaimed, 2));
            }
        });
        if let Err(panic) = outcome {
            slot.panic.set(panic);
        }
        // After a panic the rest counts as finished.
        self.held += claims.claim(Range::len).map_or(0, |rest| rest.len());
    }

    #[inline]
    fn run(&self, run: Range<usize>) {
        // SAFETY: this thread holds `run`, and the caller keeps the body alive until it is reported.
        let body = unsafe { LoopBody::from_raw(self.job.body) };
        body.run(run, Thread::new(self.index, self.job.width));
        self.guard.check();
    }
}
