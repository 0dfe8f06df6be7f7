//! Running a loop, in one of two forms.
//!
//! A loop that is worth several threads is *partitioned*: its caller describes it in a slot, invites
//! workers, and each starts on a share of its own. Any other loop is a *frame* on its caller's deque,
//! with one cursor. That costs almost nothing unless the loop lasts and a thief comes, so it serves
//! for loops that are expected to be short, and for loops inside tasks.
//!
//! The expected cost only says how to start. Either form times its first items, and calls for as many
//! threads as they show the rest to be worth.

mod frame_loop;
mod partitioned;
mod request;

use std::ops::Range;

pub(crate) use request::{LoopOptions, LoopRequest, LoopResult};

use super::context::{Context, Member};
use super::frame::Header;
use super::lease::Caller;
use super::loop_body::LoopBody;

/// Runs a loop that was started in the `outer` context. The thread's own is serial.
#[inline]
pub(crate) fn run_as_caller(
    caller: &Caller<'_>,
    request: &LoopRequest<'_>,
    outer: Context<'_>,
) -> LoopResult {
    if request.nests {
        caller.with_tasks(outer, |context| choose_form(caller, request, context))
    } else {
        choose_form(caller, request, outer)
    }
}

/// Runs a caller's loop partitioned if it is expected to be worth that, and otherwise as a frame. A frame
/// that turns out dear before a visitor has come is finished partitioned.
#[inline]
fn choose_form(caller: &Caller<'_>, request: &LoopRequest<'_>, context: Context<'_>) -> LoopResult {
    // Any worker may join a partitioned loop, so one that shares a cap with other calls is a frame.
    let is_capped = context.env.cap.is_some();
    let LoopRequest { items, width, .. } = *request;
    let most = width.min(caller.member.team.config.cores);
    // Workers hear of a wish to sleep only from a descriptor.
    let least = most.min(1 + usize::from(request.options.sleep_after));
    let threads = (request.cost).map_or(most, |cost| cost.threads_for(items, most).max(least));
    let slot = caller.slot.loops.as_deref().filter(|_| !is_capped);
    let slot = slot.and_then(|slot| Some((slot, slot.next_base(items)?)));
    if let Some(slot) = slot.filter(|_| threads > 1) {
        return partitioned::run(caller, slot, request, threads, context);
    }

    // One worker is woken even for a short loop, since the first item may wait for the others.
    let call_for_help = |frame: &Header<'_>, _| {
        if is_capped {
            caller.member.team.announce(Some(frame), threads - 1);
            caller.call_for_help(0..0, width);
        } else {
            caller.call_for_help(caller.workers(threads.max(2) - 1), width);
        }
    };
    let plan = (threads, slot.is_some());
    let (cost, rest) = frame_loop::run(caller.member, request, context, call_for_help, plan)?;
    let Some(slot) = slot.filter(|_| !rest.is_empty()) else {
        return Ok(cost);
    };
    let (body, skipped) = (request.body, rest.start);
    let body =
        move |run: Range<usize>, thread| body.run(skipped + run.start..skipped + run.end, thread);
    let request = LoopRequest {
        body: LoopBody::new(&body),
        items: rest.len(),
        cost: Some(cost),
        ..*request
    };
    let threads = cost.threads_for(rest.len(), most.min(rest.len()));
    partitioned::run(caller, slot, &request, threads, context)
}

/// Runs a loop that a task of `member`'s team has started in `context`. The thread's own is serial.
#[inline]
pub(crate) fn run_in_task(
    member: &Member<'_>,
    request: &LoopRequest<'_>,
    context: Context<'_>,
) -> LoopResult {
    // A short loop wakes no worker. Any other wakes one, which wakes more if it finds enough to do.
    let threads = (request.cost).map_or(2, |cost| cost.threads_for(request.items, 2));
    let call_for_help = |frame: &Header<'_>, is_first: bool| {
        if is_first {
            member.team.announce(Some(frame), threads - 1);
        }
    };
    let run = || frame_loop::run(member, request, context, call_for_help, (threads, false));
    let result = if request.nests {
        context.run(run)
    } else {
        run()
    };
    result.map(|(cost, _)| cost)
}
