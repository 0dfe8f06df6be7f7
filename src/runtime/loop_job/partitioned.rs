//! The caller's side of a partitioned loop.

use std::ptr;

use super::participant::{find_victim, Participant, Start};
use super::{LoopRequest, LoopResult};
use crate::runtime::caller::Caller;
use crate::runtime::context::Context;
use crate::runtime::frame::FrameKind;
use crate::runtime::job_table::{LoopJob, LoopSlot};
use crate::runtime::panic::run_task;
use crate::runtime::wait::{wait_until, Awaited};
use crate::schedule::tuning::{PATIENT_LOOKS, STEAL_DELAY};
use crate::schedule::{ChunkSize, Cost, Partition, Victims};
use crate::sync::Moment;

/// Runs a loop on `threads` threads, or more if it turns out dearer than expected. `slot` is the
/// caller's, and `base` its next.
#[inline]
pub(super) fn run(
    caller: &Caller<'_>,
    slot: &LoopSlot,
    base: u64,
    request: &LoopRequest<'_>,
    threads: usize,
    context: &Context,
) -> LoopResult {
    let LoopRequest {
        items, width, cost, ..
    } = *request;
    let nests = request.nests;
    let member = &caller.member;
    let frame = member.new_frame(&FrameKind::INERT, context);
    let job = LoopJob {
        partition: Partition::new(base, items, threads),
        body: request.body.into_raw(),
        frame: if context.env().pool.is_null() && !nests {
            ptr::null()
        } else {
            &frame
        },
        width,
        cost,
        float_mode: frame.float_mode,
        nests,
        merges: request.options.merges,
        sleep_after: request.options.sleep_after,
    };
    let mut invited = caller.workers(threads - 1);
    // SAFETY: the slot is this thread's. Nothing below unwinds, and the wait ends only when each item
    // has finished or been cancelled.
    unsafe { slot.open(&job, &invited) };
    if let Err(panic) = run_task(member.guard, || {
        caller.call_for_help(invited.clone(), width)
    }) {
        slot.panic.set(panic);
    }

    // SAFETY: all that it points to outlives this call.
    let _context = nests.then(|| unsafe { Context::of_task(member, &frame, context.env).enter() });
    let mut rest = OpenLoop {
        participant: Participant::new(slot, &job, 0, member.guard),
        victims: Victims::new(0),
        looks: 0,
    };
    let most = width.min(member.shared.config.cores);
    let claims = rest.participant.own_share();
    let times_runs = threads < most || ChunkSize::is_worth_timing(claims.left(), cost);
    let started = (times_runs || !request.is_steady).then(Moment::now);
    let start = Start {
        // It runs alone, so that nothing else waits behind it.
        first: 0..1,
        chunk: rest
            .participant
            .chunk_size(claims.left(), started.filter(|_| times_runs)),
        claims,
    };
    rest.participant.drain(start, |cost| {
        let wanted = cost.threads_for(items, most) - 1;
        if wanted > 2 * invited.len() || wanted == most - 1 && wanted > invited.len() {
            invited = caller.workers(wanted);
            slot.invite(&invited);
            caller.call_for_help(invited.clone(), width);
        }
    });
    let own = |started| Cost::of(rest.participant.held, Moment::now().nanos_since(started));
    let mut measured = started.map(own);

    if !rest.is_done() {
        let delay = if slot.was_alone() { 0 } else { STEAL_DELAY };
        wait_until(member, nests.then_some(&frame), &mut rest, delay);
    }
    if let Some(started) = started.filter(|_| rest.looks > 0) {
        // The others' items were dearer than this thread's own, if it had to wait long for them.
        let elapsed = Moment::now()
            .nanos_since(started)
            .saturating_sub(STEAL_DELAY);
        let at_work = if rest.by_workers() > 0 { threads } else { 1 };
        measured = measured.max(Some(Cost::of(
            items,
            elapsed.saturating_mul(at_work as u64),
        )));
    }
    slot.close(rest.by_workers());
    job.reclaim_captures();
    slot.panic.take().map(|()| measured)
}

/// A loop whose caller has finished its own share.
struct OpenLoop<'a> {
    participant: Participant<'a>,
    victims: Victims,
    /// How many times it has looked for items to steal.
    looks: u64,
}

impl OpenLoop<'_> {
    /// The items that the caller has not taken.
    #[inline]
    fn by_workers(&self) -> usize {
        self.participant.job.partition.items - self.participant.held
    }
}

impl Awaited for OpenLoop<'_> {
    #[inline]
    fn is_done(&self) -> bool {
        let (slot, items) = (self.participant.slot, self.by_workers());
        items == 0 || slot.completion.total() == slot.total_after(items)
    }

    fn help(&mut self, thorough: bool) -> bool {
        self.looks += 1;
        let Participant { slot, job, .. } = self.participant;
        let Some(victim) = find_victim(slot, job, 0, &mut self.victims, self.looks, thorough)
        else {
            return false;
        };
        self.looks += PATIENT_LOOKS;
        if let Some(start) = self.participant.steal(victim) {
            self.participant.drain(start, |_| ());
        }
        true
    }

    fn set_sleeping(&self, sleeping: bool) {
        let slot = self.participant.slot;
        match sleeping {
            true => slot.completion.wake_at(slot.total_after(self.by_workers())),
            false => slot.completion.cancel_wake(),
        }
    }
}
