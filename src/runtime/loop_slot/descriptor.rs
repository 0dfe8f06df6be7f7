//! The description of a slot's latest loop, on the one cache line that idle workers poll.

use std::ops::Range;

use crate::schedule::{Cost, Partition};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicPtr, AtomicU32, AtomicU64};
use crate::sys::cache::{prefetch, prefetch_for_write};
use crate::sys::float::Mode;

/// In place of a base: there is no job yet, or the descriptor is being rewritten.
pub(in crate::runtime) const NO_JOB: u64 = 0;

/// A thread's copy of a descriptor. The job may have ended long ago: `body` and `frame` are known to
/// be alive only while the thread holds claimed items that it has not reported as finished.
#[derive(Clone, Copy)]
pub(in crate::runtime) struct LoopJob {
    pub partition: Partition,
    pub body: [*mut (); 2],
    /// A raw `FrameRef` to what the items inherit, or null if that is only the default.
    pub frame: *mut (),
    /// The most threads that may take part.
    pub width: usize,
    pub cost: Option<Cost>,
    pub float_mode: Mode,
    pub nests: bool,
    pub merges: bool,
    pub sleep_after: bool,
}

impl LoopJob {
    fn captures(&self) -> [*const u8; 2] {
        [0, 64].map(|offset| self.body[1].cast::<u8>().cast_const().wrapping_add(offset))
    }

    /// Starts fetching what the body captures, which the caller has just written.
    #[inline]
    pub(in crate::runtime) fn prefetch_captures(&self) {
        self.captures().into_iter().for_each(prefetch);
    }

    /// Starts taking that memory back from the workers, since the caller's next loop will write there.
    #[inline]
    pub(in crate::runtime) fn reclaim_captures(&self) {
        self.captures().into_iter().for_each(prefetch_for_write);
    }
}

/// `base` makes it a sequence lock, so that no reader mixes the fields of two jobs.
#[derive(Default)]
pub(super) struct Descriptor {
    base: AtomicU64,
    body: [AtomicPtr<()>; 2],
    frame: AtomicPtr<()>,
    /// The number of items, below the number of shares and three flags.
    items: AtomicU64,
    width: AtomicU32,
    cost: AtomicU32,
    float_mode: AtomicU32,
    /// The first invited worker, and the one after the last. It may widen while the job is open.
    invited: AtomicU32,
}

/// A thread count fits in this many bits.
const COUNT_BITS: u32 = 16;

#[inline]
fn pack(items: usize, count: usize) -> u64 {
    items as u64 | (count as u64) << Partition::ITEM_BITS
}

#[inline]
fn unpack(word: u64) -> (usize, usize) {
    let count = (word >> Partition::ITEM_BITS) % (1 << COUNT_BITS);
    (
        (word % (1 << Partition::ITEM_BITS)) as usize,
        count as usize,
    )
}

impl Descriptor {
    /// Publishes `job`. One thread at a time writes.
    #[inline]
    pub(super) fn write(&self, job: &LoopJob, invited: &Range<usize>) {
        let partition = &job.partition;
        let flags =
            u64::from(job.nests) | u64::from(job.merges) << 1 | u64::from(job.sleep_after) << 2;
        let flags = flags << (Partition::ITEM_BITS + COUNT_BITS);
        self.base.store(NO_JOB, Relaxed);
        // Release: pairs with the fence in `read`. A thread that reads a new field sees the base change.
        fence(Release);
        self.body[0].store(job.body[0], Relaxed);
        self.body[1].store(job.body[1], Relaxed);
        self.frame.store(job.frame, Relaxed);
        self.items
            .store(pack(partition.items, partition.shares) | flags, Relaxed);
        self.width.store(job.width as u32, Relaxed);
        self.cost.store(job.cost.map_or(0, Cost::bits), Relaxed);
        self.float_mode.store(job.float_mode.bits(), Relaxed);
        self.invite(invited);
        // Release: pairs with `base`. It publishes all that the loop's body borrows.
        self.base.store(partition.base, Release);
    }

    #[inline]
    pub(super) fn base(&self) -> u64 {
        // Acquire: pairs with the last store in `write`.
        self.base.load(Acquire)
    }

    /// The job, unless it no longer has the `base` that this thread has read.
    #[inline]
    pub(super) fn read(&self, base: u64) -> Option<LoopJob> {
        let word = self.items.load(Relaxed);
        let flag = |bit| word >> (Partition::ITEM_BITS + COUNT_BITS + bit) & 1 != 0;
        let (items, shares) = unpack(word);
        let job = LoopJob {
            partition: Partition {
                base,
                items,
                shares,
            },
            body: [self.body[0].load(Relaxed), self.body[1].load(Relaxed)],
            frame: self.frame.load(Relaxed),
            width: self.width.load(Relaxed) as usize,
            cost: Cost::from_bits(self.cost.load(Relaxed)),
            float_mode: Mode::from_bits(self.float_mode.load(Relaxed)),
            nests: flag(0),
            merges: flag(1),
            sleep_after: flag(2),
        };
        // Acquire: pairs with the fence in `write`.
        fence(Acquire);
        (base != NO_JOB && self.base.load(Relaxed) == base).then_some(job)
    }

    // The next two are Relaxed: an invitation only says who should come first.

    #[inline]
    pub(super) fn invite(&self, workers: &Range<usize>) {
        let word = (workers.start as u32) << COUNT_BITS | workers.end as u32;
        self.invited.store(word, Relaxed);
    }

    #[inline]
    pub(super) fn invited(&self) -> Range<usize> {
        let word = self.invited.load(Relaxed) as usize;
        word >> COUNT_BITS..word % (1 << COUNT_BITS)
    }
}
