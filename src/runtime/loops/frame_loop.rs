//! A loop as a frame: one cursor on its owner's stack, from which visitors claim too.

use std::ops::Range;

use super::request::LoopRequest;
use crate::fork::ForkGuard;
use crate::runtime::context::{run_serially, Context, Member};
use crate::runtime::frame::{Header, Work};
use crate::runtime::join::offer;
use crate::runtime::loop_body::Thread;
use crate::runtime::panic::{run_task, FirstPanic, Panic};
use crate::schedule::{ChunkSize, Cost};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{AtomicUsize, Moment};

// The counters are Relaxed: a claim or an index only has to be unique. The deque publishes the loop,
// and the latch its results.
struct FrameLoop<'a> {
    request: &'a LoopRequest<'a>,
    /// The first unclaimed item.
    next: AtomicUsize,
    /// How many thread indices have been asked for.
    threads: AtomicUsize,
    panic: FirstPanic,
}

/// Runs a loop on `member`'s thread and any visitors'. The items inherit `context`. Returns what an
/// item cost, and the items that are left.
///
/// `call_for_help` is told whether the frame has to be announced, and asks for `threads` in all. If the items
/// turn out to be worth more, the loop asks for those; or it returns early, if it `may_stop` and no visitor has come.
#[inline]
pub(super) fn run(
    member: &Member<'_>,
    request: &LoopRequest<'_>,
    context: Context<'_>,
    call_for_help: impl FnOnce(&Header<'_>, bool),
    (mut threads, may_stop): (usize, bool),
) -> Result<(Cost, Range<usize>), Panic> {
    let work = FrameLoop {
        request,
        // Item 0 is the owner's.
        next: AtomicUsize::new(1),
        threads: AtomicUsize::new(1),
        panic: FirstPanic::default(),
    };
    let frame = member.new_frame(context, request.options.float_mode(), work);
    let (work, mut cost, mut started) = (&frame.work, Cost::LEAST, None);
    offer(member, &frame, |is_first| {
        work.catch(member.guard(), || {
            call_for_help(&frame.header, is_first);
            let _mode = request.options.enter_float_mode();
            let now = *started.insert(Moment::now());
            cost = work.drain(member.guard(), 0, 0..1, now, |cost, left| {
                let wanted = cost.threads_for(left, request.width.min(member.team.config.cores));
                if wanted > threads {
                    if may_stop && work.close_to_visitors() {
                        return true;
                    }
                    member.team.announce(Some(&frame.header), wanted - threads);
                    threads = wanted;
                }
                false
            });
        });
    })?;
    work.panic.take()?;
    if let Some(started) = started.filter(|_| frame.header.was_visited()) {
        // The visitors' items may have been the dear ones.
        cost = cost.max(Cost::of(request.items, Moment::now().nanos_since(started)));
    }
    Ok((cost, work.next.load(Relaxed)..request.items))
}

impl Work for FrameLoop<'_> {
    fn has_work(&self, _: &Header<'_>) -> bool {
        self.next.load(Relaxed) < self.request.items
            && self.threads.load(Relaxed) < self.request.width
    }

    fn run(&self, header: &Header<'_>) {
        let (index, guard) = (self.threads.fetch_add(1, Relaxed), header.owner.guard);
        let Some(first) = (index < self.request.width)
            .then(|| self.claim(|_| 1))
            .flatten()
        else {
            return;
        };
        let drain = || _ = self.drain(guard, index, first, Moment::now(), |_, _| false);
        if self.request.nests {
            self.catch(guard, drain);
        } else {
            run_serially(|| self.catch(guard, drain));
        }
    }
}

impl FrameLoop<'_> {
    /// Takes all the thread indices, unless a visitor has one.
    fn close_to_visitors(&self) -> bool {
        (self
            .threads
            .compare_exchange(1, self.request.width, Relaxed, Relaxed))
        .is_ok()
    }

    /// Runs `first`, and then claims and runs more until there are none or it `should_stop`. Returns
    /// what an item cost.
    #[inline]
    fn drain(
        &self,
        guard: ForkGuard,
        index: usize,
        first: Range<usize>,
        started: Moment,
        mut should_stop: impl FnMut(Cost, usize) -> bool,
    ) -> Cost {
        let LoopRequest { body, items, .. } = *self.request;
        let (cost, merges) = (self.request.cost, self.request.options.merges);
        let mut chunk = ChunkSize::new(items, cost, merges, started);
        let (mut next, mut ran) = (Some(first), 0);
        while let Some(run) = next {
            let (length, left) = (run.len(), items - run.end);
            body.run(run, Thread::new(index, self.request.width));
            guard.check();
            ran += length;
            if let Some(cost) = chunk
                .record(length, left)
                .filter(|&cost| should_stop(cost, left))
            {
                return cost;
            }
            let parts = self.threads.load(Relaxed).min(self.request.width) + 1;
            next = self.claim(|unclaimed| chunk.next(unclaimed, parts));
        }
        Cost::of(ran, Moment::now().nanos_since(started))
    }

    /// Claims the first items, as many as `length` says when it is shown the unclaimed ones.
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
    fn catch(&self, guard: ForkGuard, work: impl FnOnce()) {
        if let Err(panic) = run_task(guard, work) {
            self.next.store(self.request.items, Relaxed);
            self.panic.set(panic);
        }
    }
}
