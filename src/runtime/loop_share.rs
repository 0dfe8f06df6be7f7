//! One thread's part in a partitioned loop: its own share, and what it steals.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use super::context::{Context, Member};
use super::frame::FrameRef;
use super::loop_body::{LoopBody, Thread};
use super::loop_slot::{LoopJob, LoopSlot};
use super::panic::run_task;
use crate::schedule::tuning::{LAST_PART, PATIENT_LOOKS};
use crate::schedule::{ChunkSize, Claims, Cost, Victims};
use crate::sync::{Moment, Parker};

/// One thread's view of a job in which it has an index.
pub(super) struct LoopShare<'a> {
    pub slot: &'a LoopSlot,
    pub job: &'a LoopJob,
    index: usize,
    member: &'a Member<'a>,
    /// Items that this thread has claimed and not reported. While there are any, the job is open.
    pub held: usize,
}

/// A share in which a thread has claimed its first run.
pub(super) struct Start<'a> {
    first: Range<usize>,
    claims: Claims<'a>,
    chunk: ChunkSize,
}

/// A share of `job`, other than the `thief`'s own, that has items. In its first `looks` a thief spares
/// a share that is nearly done.
#[inline]
pub(super) fn find_victim(
    slot: &LoopSlot,
    job: &LoopJob,
    thief: usize,
    victims: &mut Victims,
    looks: u64,
    thorough: bool,
) -> Option<usize> {
    let likely = (slot.invited().len() + 1).clamp(2, job.width);
    let is_patient = !thorough && looks <= PATIENT_LOOKS;
    let spared = if is_patient {
        job.partition.share_size().0 / LAST_PART
    } else {
        0
    };
    let mut victims = victims.pick(thief, likely, job.width, thorough);
    victims.find(|&victim| slot.claims(job, victim).left() > spared)
}

impl<'a> LoopShare<'a> {
    /// `job` was opened in `slot`, and `member`'s thread has `index` in it.
    #[inline]
    pub(super) fn new(
        slot: &'a LoopSlot,
        job: &'a LoopJob,
        index: usize,
        member: &'a Member<'a>,
    ) -> Self {
        Self {
            slot,
            job,
            index,
            member,
            held: 0,
        }
    }

    #[inline]
    fn own_share(&self) -> Claims<'a> {
        self.slot.claims(self.job, self.index)
    }

    /// Every share starts with one item alone. Should that block, it keeps no other from a thread.
    #[inline]
    fn start(&self, item: usize, claims: Claims<'a>, now: Moment) -> Start<'a> {
        let LoopJob { cost, merges, .. } = *self.job;
        Start {
            first: item..item + 1,
            chunk: ChunkSize::new(claims.left() + 1, cost, merges, now),
            claims,
        }
    }

    /// The start of the caller's share, whose item 0 no cursor offers.
    #[inline]
    pub(super) fn start_as_caller(&self, now: Moment) -> Start<'a> {
        self.start(0, self.own_share(), now)
    }

    /// Takes half of what `victim` has left, or all if it has not begun. It keeps the first of
    /// those items. The rest become this thread's share, which must be empty, so that they
    /// can be stolen in turn.
    #[inline]
    pub(super) fn steal(&self, victim: usize) -> Option<Start<'a>> {
        let mut claims = self.slot.claims(self.job, victim);
        let parts = if claims.is_untouched() && victim != 0 {
            1
        } else {
            2
        };
        let stolen = claims.claim(|unclaimed| unclaimed.len().div_ceil(parts))?;
        (self.slot).refill(self.job, self.index, stolen.start + 1..stolen.end);
        // The watcher may have checked while the items were in no share.
        self.member.team.sleep.ensure_watcher();
        Some(self.start(stolen.start, self.own_share(), Moment::now()))
    }

    /// Runs a worker's own share, or else what it can steal from `victim`, and reports to the `caller`.
    #[inline]
    pub(super) fn run_as_worker(mut self, victim: Option<usize>, caller: &Arc<Parker>) {
        let (job, member, mut claims) = (self.job, self.member, self.own_share());
        let own = claims.claim(|_| 1);
        let own = own.map(|first| self.start(first.start, claims, Moment::now()));
        let mut start = own.or_else(|| self.steal(victim?));
        if start.is_none() {
            return;
        }
        let mut work = || {
            let _mode = job.float_mode.enter();
            if let Some(start) = start.take() {
                self.drain(start, |_| ());
            }
        };
        // SAFETY: this thread holds an item until the report, so the job's frame is alive until then.
        match unsafe { FrameRef::from_raw(job.frame) }.map(FrameRef::header) {
            Some(frame) => Context::run_in_frame(member, frame, !job.nests, &mut work),
            None => work(),
        }
        if self.slot.completion.report(self.index, self.held) {
            caller.unpark();
        }
    }

    /// Runs a share from its start to its end. `on_cost` is shown each measurement. It does not unwind.
    #[inline]
    pub(super) fn drain(&mut self, start: Start<'_>, mut on_cost: impl FnMut(Cost)) {
        let (slot, guard) = (self.slot, self.member.guard());
        let (mut next, mut claims, mut chunk) = (Some(start.first), start.claims, start.chunk);
        let outcome = run_task(guard, || {
            while let Some(run) = next.take() {
                let length = run.len();
                self.held += length;
                if slot.panic.is_set() {
                    return;
                }
                // SAFETY: this thread holds `run`, and the caller keeps the body until it is reported.
                let body = unsafe { LoopBody::from_raw(self.job.body) };
                body.run(run, Thread::new(self.index, self.job.width));
                guard.check();
                if let Some(cost) = chunk.record(length, claims.left()) {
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
}
