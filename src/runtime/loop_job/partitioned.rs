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
use crate::schedule::tuning::{GROUP_SIZE, PATIENT_LOOKS, STEAL_DELAY};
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
    let frame = member.new_frame_in(request.options.float_mode(), &FrameKind::INERT, context);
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
    let mut mode = request.options.enter_float_mode();
    let mut rest = OpenLoop {
        participant: Participant::new(slot, &job, 0, member.guard),
        victims: Victims::new(0),
        looks: 0,
        idle_since: None,
        searched: 0,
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
            drop(mode.take());
            caller.call_for_help(invited.clone(), width);
            mode = request.options.enter_float_mode();
        }
    });
    rest.idle_since = started.map(|_| Moment::now());
    let own = |(from, to): (_, Moment)| Cost::of(rest.participant.held, to.nanos_since(from));
    let mut measured = started.zip(rest.idle_since).map(own);

    if !rest.is_done() {
        let delay = if slot.was_alone() { 0 } else { STEAL_DELAY };
        wait_until(member, nests.then_some(&frame), &mut rest, delay);
    }
    if let Some(started) = started.filter(|_| rest.looks > 0) {
        // The others' items were dearer than this thread's own, if it had to wait long for them.
        // Some of the wait is its own patience, and some is for the reports of each group.
        let overhead = STEAL_DELAY * (PATIENT_LOOKS + threads.div_ceil(GROUP_SIZE) as u64);
        let elapsed = Moment::now()
            .nanos_since(started)
            .saturating_sub(rest.searched + overhead);
        // Workers that came late did not work for all that time. Counting them as if they had would
        // raise the cost with the number of threads, and so keep a short loop wide for ever.
        let in_that_time = rest.participant.held.max(items / threads);
        measured = measured.max(Some(Cost::of(in_that_time, elapsed)));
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
    /// When it last ran out of items, if the call is timed.
    idle_since: Option<Moment>,
    /// The nanoseconds that it took to find those that it stole. They grow with the number of shares,
    /// and are no part of an item's cost.
    searched: u64,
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
            let idle = (self.idle_since).map_or(0, |since| Moment::now().nanos_since(since));
            self.searched = self.searched.saturating_add(idle);
            self.participant.drain(start, |_| ());
            self.idle_since = self.idle_since.map(|_| Moment::now());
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
