//! Running a loop, in one of two forms.
//!
//! A loop that is worth several threads is *partitioned*: its caller describes it in a slot, invites
//! workers, and each starts on a share of its own. Any other loop is a *frame* on its caller's deque,
//! with one cursor. That costs almost nothing unless the loop lasts and a thief comes, so it serves
//! for loops that are expected to be short, and for loops inside tasks.

mod frame_loop;
mod participant;
mod partitioned;
mod search;

use std::ops::Range;

pub(super) use search::{LoopSearch, LoopWork};

use super::caller::Caller;
use super::context::{Context, Member};
use super::loop_body::{LoopBody, Thread};
use super::panic::Panic;
use crate::schedule::{ChunkSize, Cost};
use crate::sync::Moment;
use crate::sys::float::{Mode, ModeGuard};
use frame_loop::FrameLoop;

/// What one loop asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoopOptions {
    pub max_threads: usize,
    /// Whether the calls inside its items may use idle threads.
    pub nests: bool,
    /// Whether the body treats a run as one piece of work.
    pub merges: bool,
    /// Whether workers go to sleep after it, without spinning.
    pub sleep_after: bool,
    /// Whether its tasks treat denormal numbers as zero. Whoever sets it has accepted that mode.
    pub flushes_denormals: bool,
    /// The address of the task, if it is a C function. Many such loops share one body, so this is what
    /// tells them apart. They never nest.
    pub foreign_task: Option<usize>,
}

impl LoopOptions {
    pub(crate) const DEFAULT: Self = Self {
        max_threads: usize::MAX,
        nests: false,
        merges: false,
        sleep_after: false,
        flushes_denormals: false,
        foreign_task: None,
    };

    /// The floating-point mode of the loop's tasks, if this thread is its caller.
    #[inline]
    fn float_mode(&self) -> Mode {
        match self.flushes_denormals {
            true => Mode::current().flushing_denormals(),
            false => Mode::current(),
        }
    }

    /// Puts the caller in that mode. It must not start threads meanwhile, since they would inherit it.
    #[inline]
    pub(crate) fn enter_float_mode(&self) -> Option<ModeGuard> {
        // SAFETY: the mode has been accepted.
        (self.flushes_denormals).then(|| unsafe { self.float_mode().enter() })
    }
}

/// A loop to run on a team.
#[derive(Clone, Copy)]
pub(crate) struct LoopRequest<'a> {
    pub body: LoopBody<'a>,
    pub items: usize,
    /// The most threads that may take part: at least 2, and at most `items` and the team's size.
    pub width: usize,
    /// What an item is expected to cost.
    pub cost: Option<Cost>,
    /// Whether that can be trusted, so that a short loop need not be timed.
    pub is_steady: bool,
    /// Whether it nests, by its own option or its pool's.
    pub nests: bool,
    pub options: &'a LoopOptions,
}

/// What an item turned out to cost, if that was measured; or the first panic.
pub(crate) type LoopResult = Result<Option<Cost>, Panic>;

#[inline]
fn chunk_size(items: usize, cost: Option<Cost>, merges: bool, now: Option<Moment>) -> ChunkSize {
    // A body that treats a run as one piece of work wants the longest runs that are fair.
    ChunkSize::new(items, cost, now.filter(|_| !merges))
}

/// Runs a loop for a thread from outside the team. Its calls are inline meanwhile.
#[inline]
pub(super) fn run_as_caller(
    caller: &Caller<'_>,
    request: &LoopRequest<'_>,
    outer: &Context,
) -> LoopResult {
    if request.nests {
        return caller.with_tasks(outer, |context| choose_form(caller, request, context));
    }
    // The width holds the loop to its cap, so any worker may come.
    let env = caller.env(outer.env(), None);
    choose_form(
        caller,
        request,
        &Context {
            env: &env,
            ..*outer
        },
    )
}

#[inline]
fn choose_form(caller: &Caller<'_>, request: &LoopRequest<'_>, context: &Context) -> LoopResult {
    let LoopRequest { items, width, .. } = *request;
    let most = width.min(caller.member.shared.config.cores);
    // Workers hear of a wish to sleep only from a descriptor.
    let least = most.min(1 + usize::from(request.options.sleep_after));
    let threads = request
        .cost
        .map_or(most, |cost| cost.threads_for(items, most).max(least));
    // Any worker may join a partitioned loop, which would let the tasks of a nested one past a cap.
    let is_capped = context.env().members().is_some();
    let slot = caller.slot.loops.as_deref().filter(|_| !is_capped);
    let slot = slot.and_then(|slot| Some((slot, slot.next_base(items)?)));
    if let Some((slot, base)) = slot.filter(|_| threads > 1) {
        return partitioned::run(caller, slot, base, request, threads, context);
    }

    // One worker is woken even for a short loop, since the first item may wait for the others.
    let call_for_help = |_: &_, _| caller.call_for_help(caller.workers(threads.max(2) - 1), width);
    let is_worth_sharing = |measured: Option<Cost>, left: usize| {
        slot.is_some() && measured.is_some_and(|cost| cost.threads_for(left, most.min(left)) > 1)
    };
    // Untimed, a wrong guess leaves half of the loop to the caller, which is fair only on two threads.
    let is_timed = most > 2 || threads > 1 || !request.is_steady;
    let frame = FrameLoop::new(&caller.member, request, context, 1);
    let (measured, rest) =
        frame.run_as_owner(&caller.member, is_timed, call_for_help, is_worth_sharing)?;
    match (slot, measured) {
        (Some((slot, base)), Some(cost)) if !rest.is_empty() => {
            let body = |run: Range<usize>, thread| {
                request
                    .body
                    .run(rest.start + run.start..rest.start + run.end, thread);
            };
            let request = LoopRequest {
                body: LoopBody::new(&body),
                items: rest.len(),
                cost: Some(cost),
                is_steady: false,
                ..*request
            };
            let threads = cost.threads_for(rest.len(), most.min(rest.len()));
            partitioned::run(caller, slot, base, &request, threads, context)
        }
        _ => Ok(measured),
    }
}

/// Runs a loop that a task of `member`'s team has started in `context`.
#[inline]
pub(crate) fn run_in_task(
    member: &Member<'_>,
    request: &LoopRequest<'_>,
    context: &Context,
) -> LoopResult {
    let is_short = request
        .cost
        .is_some_and(|cost| cost.threads_for(request.items, 2) == 1);
    let call_for_help = |frame: &_, is_first: bool| {
        if is_first && !is_short {
            member.shared.notify(frame);
        }
    };
    let is_timed = !(is_short && request.is_steady);
    // Inner loops are often tiny and many. If no worker is looking for work, such a loop runs like a
    // join: its second half is on offer only while the first runs.
    let in_halves = !is_timed && !request.nests && request.items >= 2 * request.width;
    let is_unwanted = |_, _| in_halves && !member.shared.has_searchers();
    let first = if in_halves { request.items / 2 } else { 1 };
    let frame = FrameLoop::new(member, request, context, first);
    let (measured, rest) = frame.run_as_owner(member, is_timed, call_for_help, is_unwanted)?;
    if !rest.is_empty() {
        let _mode = request.options.enter_float_mode();
        request.body.run(rest, Thread::new(0, request.width));
        member.guard.check();
    }
    Ok(measured)
}
