//! A fixed tree whose leaves several threads compute, in any order and with no waiting.
//!
//! A node covers the leaves `start..start + size`, or those of them that exist, where `size` is a
//! power of [`ARITY`] that divides `start`. Its value is that of its children, folded from left to
//! right. A thread computes each node that lies within its run by plain recursion. Above those,
//! each merge joins the fold of a node's first children to the next child: whichever of the two is
//! ready first is left in a slot, and the thread that brings the other merges them and goes on.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::loops::buffer::Buffer;

/// How many children a node has. A thread holds one value for each level, so a wider tree keeps
/// fewer alive, but makes more wait where a run begins inside a node. Users' results depend on it
/// to the bit, so it never changes.
pub(super) const ARITY: usize = 8;

pub(super) struct Tree<T> {
    /// The values that wait to be merged, each in the slot of its first leaf. They cover disjoint
    /// leaves, so no two need the same slot.
    waiting: Buffer<T>,
    /// For each merge, whether one side is ready. The index is the first leaf of the right side.
    half_ready: Box<[AtomicBool]>,
}

impl<T> Tree<T> {
    #[inline]
    pub(super) fn new(leaves: usize) -> Self {
        Self {
            waiting: Buffer::vacant(leaves),
            half_ready: (0..leaves).map(|_| false.into()).collect(),
        }
    }

    /// Computes the leaves of `run` in order, and does every merge that they make possible.
    ///
    /// # Safety
    ///
    /// `run` lies within the leaves, and overlaps no other run that is added to this tree.
    #[inline]
    pub(super) unsafe fn add(
        &self,
        Range { mut start, end }: Range<usize>,
        leaf: &impl Fn(usize) -> T,
        merge: &impl Fn(T, T) -> T,
    ) {
        let leaves = self.waiting.len();
        while start < end {
            // Finds the largest node that begins at `start` and lies within the run.
            let fits = |size| start % size == 0 && leaves.min(start + size) <= end;
            let mut size = 1;
            while size < leaves && fits(size * ARITY) {
                size *= ARITY;
            }
            let value = subtree(start..end.min(start + size), size, leaf, merge);
            // SAFETY: the node's leaves are in this run alone.
            unsafe { self.finish(start, size, value, merge) };
            start += size;
        }
    }

    /// Merges a node with its siblings, and so on upwards, for as long as they are ready.
    ///
    /// # Safety
    ///
    /// `start` and `size` describe a node, none of whose leaves is in another call.
    unsafe fn finish(
        &self,
        mut start: usize,
        mut size: usize,
        value: T,
        merge: &impl Fn(T, T) -> T,
    ) {
        let (leaves, slots) = (self.waiting.len(), self.waiting.slots());
        // SAFETY: only a value that covers this leaf uses its slot.
        unsafe { slots.put(start, value) };
        while size < leaves {
            let parent = start & !(size * ARITY - 1);
            // A first child is the left side of the first merge. Any other is a right side.
            let mut right = start.max(parent + size);
            while right < leaves.min(parent + size * ARITY) {
                // The side that comes second needs only the load, which is cheaper.
                // Release: publishes this side. Acquire, twice: pairs with the other side's swap.
                let half_ready = &self.half_ready[right];
                if !half_ready.load(Acquire) && !half_ready.swap(true, AcqRel) {
                    return;
                }
                // SAFETY: both sides are in their slots, and the thread that was first has left.
                unsafe { slots.put(parent, merge(slots.take(parent), slots.take(right))) };
                right += size;
            }
            (start, size) = (parent, size * ARITY);
        }
    }

    /// The value of the whole tree, unless it has no leaves.
    ///
    /// # Safety
    ///
    /// Every leaf was in a call of `add` that returned.
    #[inline]
    pub(super) unsafe fn into_root(self) -> Option<T> {
        // SAFETY: the thread that finished the root left it in the first slot.
        (self.waiting.len() > 0).then(|| unsafe { self.waiting.slots().take(0) })
    }
}

/// The value of the node of this `size` that covers `leaves`.
fn subtree<T>(
    leaves: Range<usize>,
    size: usize,
    leaf: &impl Fn(usize) -> T,
    merge: &impl Fn(T, T) -> T,
) -> T {
    let (end, step) = (leaves.end, size / ARITY);
    let child = |start| subtree(start..end.min(start + step), step, leaf, merge);
    let value = match step {
        0 | 1 => leaves.map(leaf).reduce(merge),
        _ => leaves.step_by(step).map(child).reduce(merge),
    };
    value.expect("a node has a leaf")
}
