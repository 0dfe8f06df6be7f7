//! The caller's side of a partitioned loop.
#![allow(unsafe_code)]

use std::ptr;

use super::request::{LoopRequest, LoopResult};
use crate::runtime::context::Context;
use crate::runtime::lease::Caller;
use crate::runtime::loop_share::{find_victim, LoopShare};
use crate::runtime::loop_slot::{LoopJob, LoopSlot};
use crate::runtime::panic::run_task;
use crate::runtime::wait::{Awaited, Waiter};
use crate::schedule::tuning::{GROUP_SIZE, MEASURABLE, PATIENT_LOOKS, STEAL_DELAY};
use crate::schedule::{Cost, Partition, Victims};
use crate::sync::Moment;

/// Runs a loop on `threads` threads, or more if it turns out dearer than expected. `slot` is the
/// caller's, and `base` its next. The items inherit `context`.
#[inline]
pub(super) fn run(
    caller: &Caller<'_>,
    (slot, base): (&LoopSlot, u64),
    request: &LoopRequest<'_>,
    threads: usize,
    context: Context<'_>,
) -> LoopResult {
    let (items, width, nests) = (request.items, request.width, request.nests);
    let member = caller.member;
    let frame = member.new_frame(context, request.options.float_mode(), ());
    let job = LoopJob {
        partition: Partition::new(base, items, threads),
        body: request.body.into_raw(),
        frame: if nests || context.env.pool.is_some() {
            // SAFETY: no visit starts from it, since it has no work and is in no deque.
            unsafe { frame.share() }.into_raw()
        } else {
            ptr::null_mut()
        },
        width,
        cost: request.cost,
        float_mode: frame.header.float_mode,
        nests,
        merges: request.options.merges,
        sleep_after: request.options.sleep_after,
    };
    let mut invited = caller.workers(threads - 1);
    // SAFETY: the slot is this thread's. Nothing below unwinds, and the wait ends only when each item
    // has finished or been cancelled.
    unsafe { slot.open(&job, &invited) };
    if let Err(panic) = run_task(member.guard(), || {
        caller.call_for_help(invited.clone(), width)
    }) {
        slot.panic.set(panic);
    }

    let most = width.min(member.team.config.cores);
    let mut mode = request.options.enter_float_mode();
    let mut share = LoopShare::new(slot, &job, 0, member);
    let started = Moment::now();
    share.drain(share.start_as_caller(started), |cost| {
        let wanted = cost.threads_for(items, most) - 1;
        if wanted > 2 * invited.len() || wanted == most - 1 && wanted > invited.len() {
            invited = caller.workers(wanted);
            slot.invite(&invited);
            drop(mode.take());
            caller.call_for_help(invited.clone(), width);
            mode = request.options.enter_float_mode();
        }
    });
    let mut rest = OpenLoop {
        share,
        victims: Victims::new(0),
        looks: 0,
        idle_since: Moment::now(),
        searched: 0,
    };
    let own_time = rest.idle_since.nanos_since(started);
    let mut measured = Cost::of(rest.share.held, own_time);

    if !rest.is_done() {
        // Waiting for workers pays only if they come, and if their shares are worth the wait.
        let is_patient = !slot.was_alone() && own_time >= MEASURABLE;
        let delay = if is_patient { STEAL_DELAY } else { 0 };
        Waiter::new(member, nests.then_some(&frame.header), &mut rest, delay).run();
    }
    if rest.looks > 0 {
        // The others' items were dearer than this thread's own, if it had to wait long for them.
        // Some of the wait is its own patience, and some is for the reports of each group.
        let overhead = STEAL_DELAY * (PATIENT_LOOKS + threads.div_ceil(GROUP_SIZE) as u64);
        let elapsed = Moment::now().nanos_since(started);
        let elapsed = elapsed.saturating_sub(rest.searched + overhead);
        // Workers that came late did not work for all that time. Counting them as if they had would
        // raise the cost with the number of threads, and so keep a short loop wide for ever.
        let in_that_time = rest.share.held.max(items / threads);
        measured = measured.max(Cost::of(in_that_time, elapsed));
    }
    slot.close(rest.by_workers());
    job.reclaim_captures();
    slot.panic.take().map(|()| measured)
}

/// A loop whose caller has finished its own share.
struct OpenLoop<'a> {
    share: LoopShare<'a>,
    victims: Victims,
    /// How many times it has looked for items to steal.
    looks: u64,
    /// When it last ran out of items.
    idle_since: Moment,
    /// The nanoseconds that it took to find those that it stole. They grow with the number of shares,
    /// and are no part of an item's cost.
    searched: u64,
}

impl OpenLoop<'_> {
    /// The items that the caller has not taken.
    #[inline]
    fn by_workers(&self) -> usize {
        self.share.job.partition.items - self.share.held
    }
}

impl Awaited for OpenLoop<'_> {
    #[inline]
    fn is_done(&self) -> bool {
        let (slot, items) = (self.share.slot, self.by_workers());
        items == 0 || slot.completion.total() == slot.total_after(items)
    }

    fn help(&mut self, thorough: bool) -> bool {
        self.looks += 1;
        let LoopShare { slot, job, .. } = self.share;
        let Some(victim) = find_victim(slot, job, 0, &mut self.victims, self.looks, thorough)
        else {
            return false;
        };
        self.looks += PATIENT_LOOKS;
        if let Some(start) = self.share.steal(victim) {
            let idle = Moment::now().nanos_since(self.idle_since);
            self.searched = self.searched.saturating_add(idle);
            self.share.drain(start, |_| ());
            self.idle_since = Moment::now();
        }
        true
    }

    fn set_sleeping(&self, sleeping: bool) {
        let slot = self.share.slot;
        if sleeping {
            slot.completion.wake_at(slot.total_after(self.by_workers()));
        } else {
            slot.completion.cancel_wake();
        }
    }
}
