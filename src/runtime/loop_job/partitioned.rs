//! The caller's side of a partitioned loop.

use std::ptr;

use super::participant::{find_victim, Participant};
use super::{LoopRequest, LoopResult};
use crate::runtime::caller::Caller;
use crate::runtime::context::Context;
use crate::runtime::frame::FrameKind;
use crate::runtime::job_table::{LoopJob, LoopSlot};
use crate::runtime::panic::run_task;
use crate::runtime::wait::{wait_until, Awaited};
use crate::schedule::tuning::STEAL_DELAY;
use crate::schedule::{Cost, Partition, Victims};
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
        partition: Partition::new(base, items, threads, cost),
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
    };
    let (most, started) = (width.min(member.shared.config.cores), Moment::now());
    rest.participant.drain(0, started, |cost| {
        let wanted = cost.threads_for(items, most) - 1;
        if wanted > 2 * invited.len() || wanted == most - 1 && wanted > invited.len() {
            invited = caller.workers(wanted);
            slot.invite(&invited);
            caller.call_for_help(invited.clone(), width);
        }
    });
    let drained = Moment::now();
    let mut measured = Cost::of(rest.participant.held, drained.nanos_since(started));

    if !rest.is_done() {
        let delay = if slot.was_alone() { 0 } else { STEAL_DELAY };
        wait_until(member, nests.then_some(&frame), &mut rest, delay);
        // The others' items were dearer than this thread's own, if it had to wait long for them.
        let elapsed = Moment::now()
            .nanos_since(started)
            .saturating_sub(STEAL_DELAY);
        let at_work = if rest.by_workers() > 0 { threads } else { 1 };
        measured = measured.max(Cost::of(items, elapsed.saturating_mul(at_work as u64)));
    }
    slot.close(rest.by_workers());
    slot.panic.take().map(|()| Some(measured))
}

/// A loop whose caller has finished its own share.
struct OpenLoop<'a> {
    participant: Participant<'a>,
    victims: Victims,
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
        let Participant { slot, job, .. } = self.participant;
        let Some(victim) = find_victim(slot, job, 0, &mut self.victims, thorough) else {
            return false;
        };
        if let Some(first) = self.participant.steal(victim) {
            self.participant.drain(first, Moment::now(), |_| ());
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
