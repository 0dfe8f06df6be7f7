//! One thread's part in a partitioned loop: its own share, and what it steals.

use std::ops::Range;

use super::chunk_size;
use crate::fork::ForkGuard;
use crate::runtime::job_table::{LoopJob, LoopSlot};
use crate::runtime::loop_body::{LoopBody, Thread};
use crate::runtime::panic::run_task;
use crate::schedule::tuning::{LAST_PART, PATIENT_LOOKS};
use crate::schedule::{ChunkSize, Claims, Cost, Victims};
use crate::sync::Moment;

pub(super) struct Participant<'a> {
    pub slot: &'a LoopSlot,
    pub job: &'a LoopJob,
    index: usize,
    guard: ForkGuard,
    /// Items that this thread has claimed and not reported. While there are any, the job is open.
    pub held: usize,
}

/// A share in which a thread has claimed its first run.
pub(super) struct Start<'a> {
    pub first: Range<usize>,
    pub claims: Claims<'a>,
    pub chunk: ChunkSize,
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
        self.slot
            .refill(self.job, self.index, stolen.start + 1..stolen.end);
        // That there was something to steal casts doubt on the expected cost, so this is always timed.
        Some(Start {
            first: stolen.start..stolen.start + 1,
            claims: self.own_share(),
            chunk: self.chunk_size(stolen.len(), Some(Moment::now())),
        })
    }

    /// The run length for a share of `items`, which is timed from `now` if that is given.
    #[inline]
    pub(super) fn chunk_size(&self, items: usize, now: Option<Moment>) -> ChunkSize {
        chunk_size(items, self.job.cost, self.job.merges, now)
    }

    /// Claims the first run of a worker's own share. That is one item if it is to be timed, or if there
    /// are few: should it block, it then keeps no other from a thread.
    #[inline]
    pub(super) fn begin(&self) -> Option<Start<'a>> {
        let mut claims = self.own_share();
        let is_timed = ChunkSize::is_worth_timing(claims.left(), self.job.cost);
        let is_single = is_timed || self.job.merges || claims.left() < 2 * self.job.width;
        let chunk = self.chunk_size(claims.left(), is_timed.then(Moment::now));
        let first = claims.claim(|unclaimed| {
            if is_single {
                1
            } else {
                chunk.next(unclaimed, 2)
            }
        })?;
        Some(Start {
            first,
            claims,
            chunk,
        })
    }

    /// Runs a share from its start to its end. `on_cost` is shown
    /// each measurement. It does not unwind.
    #[inline]
    pub(super) fn drain(
        &mut self,
        Start {
            first,
            mut claims,
            mut chunk,
        }: Start<'_>,
        mut on_cost: impl FnMut(Cost),
    ) {
        let slot = self.slot;
        let mut next = Some(first);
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
