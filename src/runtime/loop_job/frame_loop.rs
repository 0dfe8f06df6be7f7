//! A loop as a frame: one cursor on its owner's stack, from which visitors claim too.

use std::ops::Range;
use std::ptr;

use super::{chunk_size, LoopRequest};
use crate::fork::ForkGuard;
use crate::runtime::context::{run_serially, Context, Member};
use crate::runtime::frame::{Frame, FrameKind};
use crate::runtime::loop_body::Thread;
use crate::runtime::panic::{run_task, FirstPanic, Panic};
use crate::runtime::wait::wait_for_visitors;
use crate::schedule::tuning::YIELD_INTERVAL;
use crate::schedule::Cost;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{AtomicUsize, Moment};

// The counters are Relaxed: a claim or an index only has to be unique. The deque publishes the loop,
// and the latch its results.
#[repr(C)]
pub(super) struct FrameLoop<'a> {
    frame: Frame,
    request: &'a LoopRequest<'a>,
    guard: ForkGuard,
    /// The first unclaimed item.
    next: AtomicUsize,
    /// How many thread indices have been asked for.
    threads: AtomicUsize,
    panic: FirstPanic,
}

const KIND: FrameKind = FrameKind {
    // SAFETY: the pointer is to a live `FrameLoop`.
    has_work: |frame| unsafe { &*frame.cast::<FrameLoop<'_>>() }.has_work(),
    // SAFETY: likewise.
    run: |frame| unsafe { &*frame.cast::<FrameLoop<'_>>() }.run_as_visitor(),
};

impl<'a> FrameLoop<'a> {
    /// The `first` items are the owner's.
    #[inline]
    pub(super) fn new(
        member: &Member<'_>,
        request: &'a LoopRequest<'a>,
        context: &Context,
        first: usize,
    ) -> Self {
        Self {
            frame: member.new_frame_in(request.options.float_mode(), &KIND, context),
            request,
            guard: member.guard,
            next: AtomicUsize::new(first),
            threads: AtomicUsize::new(1),
            panic: FirstPanic::default(),
        }
    }

    #[inline]
    pub(super) fn was_visited(&self) -> bool {
        self.frame.was_visited()
    }

    /// Runs the loop. Returns the cost that it measured, if it `is_timed`, and the items that are left.
    ///
    /// `call_for_help` is told whether the deque had no work before. Items are left only if no visitor
    /// has come, and `should_stop` says so after a run, when it is shown any new measurement and their number.
    #[inline]
    pub(super) fn run_as_owner(
        &self,
        member: &Member<'_>,
        is_timed: bool,
        call_for_help: impl Fn(&Frame, bool),
        should_stop: impl Fn(Option<Cost>, usize) -> bool,
    ) -> Result<(Option<Cost>, Range<usize>), Panic> {
        let (deque, items) = (&member.place.deque, self.request.items);
        let frame = ptr::from_ref(self).cast::<Frame>();
        let nested = Context::of_task(member, frame, self.frame.env);
        // SAFETY: all that it points to outlives this call.
        let _context = self.request.nests.then(|| unsafe { nested.enter() });
        let (mut first, mut ran, mut started) = (Some(0..self.next.load(Relaxed)), 0, None);
        let mut stopped_at = None;
        loop {
            // SAFETY: the deque is this thread's. Nothing unwinds before the pop, and the frames that
            // items push are gone by then.
            let (position, is_first) = unsafe { deque.push(frame) };
            self.catch(|| {
                call_for_help(&self.frame, is_first);
                let _mode = self.request.options.enter_float_mode();
                started = started.or_else(|| is_timed.then(Moment::now));
                ran += self.drain(0, first.take(), started, |cost, left| {
                    stopped_at = (!self.was_visited() && should_stop(cost, left)).then_some(cost);
                    stopped_at.is_some()
                });
            });
            // SAFETY: as above.
            unsafe { deque.pop(position) };
            // A visitor that came at the last moment keeps its index, so the loop goes on as it is.
            if stopped_at.is_none() || !self.was_visited() {
                break;
            }
            stopped_at = None;
        }
        let elapsed = started.map(|started| Moment::now().nanos_since(started));
        if self.was_visited() {
            wait_for_visitors(member, &self.frame);
        }
        self.panic.take()?;
        let measured = stopped_at
            .flatten()
            .or(elapsed.map(|nanos| Cost::of(ran, nanos)));
        // That a thief had time to come shows that the loop is no longer short.
        let at_least = || Cost::of(items, YIELD_INTERVAL);
        let measured = measured.or_else(|| self.was_visited().then(at_least));
        Ok((measured, self.next.load(Relaxed)..items))
    }

    fn has_work(&self) -> bool {
        self.next.load(Relaxed) < self.request.items
            && self.threads.load(Relaxed) < self.request.width
    }

    fn run_as_visitor(&self) {
        let index = self.threads.fetch_add(1, Relaxed);
        let work = || self.catch(|| _ = self.drain(index, None, Some(Moment::now()), |_, _| false));
        match index < self.request.width {
            true if self.request.nests => work(),
            true => run_serially(work),
            false => (),
        }
    }

    /// Runs `first`, or any one item, and then claims and runs more until there are none or it
    /// `should_stop`. Returns how many it ran.
    #[inline]
    fn drain(
        &self,
        index: usize,
        first: Option<Range<usize>>,
        now: Option<Moment>,
        mut should_stop: impl FnMut(Option<Cost>, usize) -> bool,
    ) -> usize {
        let LoopRequest {
            body,
            items,
            width,
            cost,
            options,
            ..
        } = *self.request;
        // Runs are cut as if the loop were two shares, the fewest that a partitioned one has.
        let mut chunk = chunk_size(items / 2, cost, options.merges, now);
        let (mut next, mut ran) = (first.or_else(|| self.claim(|_| 1)), 0);
        while let Some(run) = next {
            let (length, left) = (run.len(), items - run.end);
            body.run(run, Thread::new(index, width));
            self.guard.check();
            ran += length;
            if left == 0 || should_stop(chunk.record(length), left) {
                break;
            }
            let parts = self.threads.load(Relaxed) + 1;
            next = self.claim(|unclaimed| chunk.next(unclaimed, parts));
        }
        ran
    }

    #[inline]
    fn claim(&self, length: impl Fn(&Range<usize>) -> usize) -> Option<Range<usize>> {
        let (items, mut end) = (self.request.items, 0);
        let advance = |start| {
            (start < items).then(|| {
                end = start + length(&(start..items));
                end
            })
        };
        let start = self.next.fetch_update(Relaxed, Relaxed, advance).ok()?;
        Some(start..end)
    }

    /// A panic stops new claims, by claiming everything.
    #[inline]
    fn catch(&self, work: impl FnOnce()) {
        if let Err(panic) = run_task(self.guard, work) {
            self.next.store(self.request.items, Relaxed);
            self.panic.set(panic);
        }
    }
}
