//! Reductions, in orders that scheduling cannot change.
#![allow(unsafe_code)]

mod tree;

use std::iter::{self, Sum};
use std::mem;
use std::ops::Range;

use self::tree::{Tree, ARITY};
use super::buffer::Buffer;
use super::run::{Loop, Options};
use super::source::sealed::Key;
use super::source::{take_run, Indexed};
use crate::pool::{no_pool, Pool};

/// The most blocks in `map_reduce`: eight for each of 128 threads. Users' results depend on it to
/// the bit, so it never changes.
const MAX_BLOCKS: usize = 1024;

/// The most blocks in `tree_reduce` and `sum`, which fill a tree of three levels. It never changes,
/// for the same reason.
const MAX_LEAVES: usize = 512;

/// A loop's items, cut into the blocks that every reduction starts from.
#[derive(Clone, Copy)]
struct Blocks {
    items: usize,
    len: usize,
}

impl Blocks {
    /// Cuts `items` into at most `most` blocks, and turns the grain of `options` from items into blocks.
    #[inline]
    fn cut(items: usize, most: usize, options: &mut Options<'_>) -> Self {
        let len = items.div_ceil(most).max(1);
        options.grain = options.grain.div_ceil(len);
        Self { items, len }
    }

    #[inline]
    fn count(self) -> usize {
        self.items.div_ceil(self.len)
    }

    /// Calls `fold` with the items of one block, of which there is at least one. Blocks of a single
    /// item take a branch of their own, in which the compiler removes the fold's loop.
    #[inline(always)]
    fn fold<T>(self, block: usize, fold: impl Fn(Range<usize>) -> T) -> T {
        if self.len == 1 {
            return fold(block..block + 1);
        }
        let start = block * self.len;
        fold(start..start + self.len.min(self.items - start))
    }
}

/// The groups of a tree's blocks that the pool hands out as its items.
///
/// Units of whole nodes leave no single blocks waiting to be merged. That is worth the coarser
/// balance while every thread can still have several. But the first item may wait for the others,
/// so the first unit is never longer than the grain, and the second is the rest of its nodes.
#[derive(Clone, Copy)]
struct Units {
    blocks: usize,
    /// How many blocks the first unit has.
    first: usize,
    /// Each later unit ends at a multiple of this, or with the last block.
    len: usize,
}

impl Units {
    #[inline]
    fn new(blocks: usize, grain: usize, threads: usize) -> Self {
        let first = grain.min(MAX_LEAVES);
        let len = if blocks / ARITY >= ARITY * threads {
            first.next_multiple_of(ARITY)
        } else {
            first
        };
        Self { blocks, first, len }
    }

    /// How many units there are besides one for each `len` blocks.
    #[inline]
    fn extra(self) -> usize {
        usize::from(self.first < self.len.min(self.blocks))
    }

    #[inline]
    fn count(self) -> usize {
        self.blocks.div_ceil(self.len) + self.extra()
    }

    /// The first block of `unit`, or the number of blocks if it is past the last.
    #[inline]
    fn start(self, unit: usize) -> usize {
        let start = match unit {
            0 | 1 => unit * self.first,
            _ => (unit - self.extra()) * self.len,
        };
        start.min(self.blocks)
    }
}

impl<I: Indexed> Loop<'_, I> {
    /// Maps each item and combines the results, in an order that depends on the number of items
    /// alone. So a float sum is the same to the bit for any thread count, grain or guard.
    ///
    /// The `n` items are cut into blocks of `n.div_ceil(1024)`. Each block is folded from left to
    /// right, and then so are the blocks' results, starting from `identity()`. `reduce` should be
    /// associative, and need not be commutative. All the blocks' results are alive at once, and
    /// the caller alone folds them: for large values, use [`tree_reduce`](Self::tree_reduce).
    ///
    /// ```
    /// use forkpool::{chunks, over};
    ///
    /// let data = vec![0.5_f32; 100_000];
    /// let sum = over(chunks(&data, 4096)).map_reduce(|| 0.0, |part| part.iter().sum(), |a, b| a + b);
    /// assert_eq!(sum, 50_000.0_f32);
    /// ```
    #[inline]
    pub fn map_reduce<T: Send>(
        self,
        identity: impl FnOnce() -> T,
        map: impl Fn(I::Item) -> T + Sync,
        reduce: impl Fn(T, T) -> T + Sync,
    ) -> T {
        let Self { items, mut options } = self;
        let (blocks, reduce) = (
            Blocks::cut(items.count(), MAX_BLOCKS, &mut options),
            &reduce,
        );
        let results = Buffer::vacant(blocks.count());
        let slots = results.slots();
        options.run(blocks.count(), move |run, key| {
            for block in run {
                let result = blocks.fold(block, |range| {
                    // SAFETY: each block is in one run, and no two blocks share an item.
                    let values = unsafe { take_run(&items, range, key) }.map(&map);
                    values.reduce(reduce).expect("a block has an item")
                });
                // SAFETY: each block is in one run, and has a slot of its own.
                unsafe { slots.put(block, result) };
            }
        });
        // SAFETY: no task panicked, so the runs covered every block.
        let results = unsafe { results.into_vec() };
        // The last fold runs like the rest: in the same floating-point mode, and with its own loops
        // inline, since a worker that was started from here would inherit the mode.
        let (_inline, _mode) = (no_pool(), options.enter_float_mode());
        results.into_iter().fold(identity(), reduce)
    }

    /// Like [`map_reduce`](Self::map_reduce), but for values that are large or slow to combine.
    /// Results are combined in parallel as soon as they are ready, so few are alive: five on a
    /// single thread, and on several, up to 21 more for each place where two threads' items meet.
    /// The order is a different one, which also depends on the number of items alone.
    ///
    /// The `n` items are cut into blocks of `n.div_ceil(512)`, and each block is folded from left
    /// to right. The results are cut into groups of eight, the last of which may be smaller, and
    /// each group is folded from left to right. That is repeated until one result is left.
    /// `identity` is called only if there are no items.
    ///
    /// ```
    /// let pair = |left, right| format!("({left} {right})");
    /// let tree = forkpool::over(0..11).tree_reduce(String::new, |i| i.to_string(), pair);
    /// assert_eq!(tree, "((((((((0 1) 2) 3) 4) 5) 6) 7) ((8 9) 10))");
    /// ```
    #[inline]
    pub fn tree_reduce<T: Send>(
        self,
        identity: impl FnOnce() -> T,
        map: impl Fn(I::Item) -> T + Sync,
        reduce: impl Fn(T, T) -> T + Sync,
    ) -> T {
        let reduce = &reduce;
        let fold = move |items: &I, block, key| {
            // SAFETY: `merge_blocks` passes each block once.
            let values = unsafe { take_run(items, block, key) }.map(&map);
            values.reduce(reduce).expect("a block has an item")
        };
        self.merge_blocks(fold, reduce).unwrap_or_else(identity)
    }

    /// Adds up the items, in the order of [`tree_reduce`](Self::tree_reduce). So a float sum is the
    /// same to the bit for any thread count, grain or guard.
    ///
    /// ```
    /// let (x, y) = (vec![2.0_f32; 1000], vec![0.25_f32; 1000]);
    /// let dot: f32 = forkpool::over(&x).zip(&y).map(|(x, y)| x * y).sum();
    /// assert_eq!(dot, 500.0);
    /// ```
    #[inline]
    #[must_use]
    pub fn sum<S: Sum<I::Item> + Sum + Send>(self) -> S {
        // SAFETY: `merge_blocks` passes each block once.
        let fold = |items: &I, block, key| unsafe { take_run(items, block, key) }.sum();
        let total = self.merge_blocks(fold, |left: S, right| [left, right].into_iter().sum());
        total.unwrap_or_else(|| iter::empty::<S>().sum())
    }

    /// Calls `fold` once for each block of items, and merges the results in a [`Tree`].
    #[inline]
    fn merge_blocks<T: Send>(
        self,
        fold: impl Fn(&I, Range<usize>, Key) -> T + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Option<T> {
        let Self { items, mut options } = self;
        let blocks = Blocks::cut(items.count(), MAX_LEAVES, &mut options);
        let grain = mem::replace(&mut options.grain, 1);
        let units = Units::new(
            blocks.count(),
            grain,
            Pool::threads_available_on(options.pool),
        );
        let tree = Tree::new(blocks.count());
        let shared = &tree;
        options.run(units.count(), move |run, key| {
            let run = units.start(run.start)..units.start(run.end);
            let leaf = |block| blocks.fold(block, |range| fold(&items, range, key));
            // SAFETY: the runs are disjoint and in range.
            unsafe { shared.add(run, &leaf, &merge) };
        });
        // SAFETY: no task panicked, so the runs covered every block.
        unsafe { tree.into_root() }
    }
}
