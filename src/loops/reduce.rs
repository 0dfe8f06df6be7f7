//! Reduction in an order that scheduling cannot change.
#![allow(unsafe_code)]

use super::collect::fill;
use super::run::Loop;
use super::source::Indexed;
use crate::pool::no_pool;

/// The most blocks in a reduction: eight for each of 128 threads. Users' results depend on it to
/// the bit, so it never changes.
const BLOCKS: usize = 1024;

impl<I: Indexed> Loop<'_, I> {
    /// Maps each item and combines the results, in an order that depends on the number of items
    /// alone. So a float sum is the same to the bit for any thread count, grain or guard.
    ///
    /// The `n` items are cut into blocks of `n.div_ceil(1024)`. Each block is folded from left to
    /// right, and then so are the blocks' results, starting from `identity()`. `reduce` should be
    /// associative, and need not be commutative. This allocates room for the blocks' results,
    /// and the caller alone folds them: gather large values in a [`Scratch`](crate::Scratch), or
    /// use few items.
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
        let (count, reduce) = (items.count(), &reduce);
        let block_len = count.div_ceil(BLOCKS).max(1);
        options.grain = options.grain.div_ceil(block_len);

        let blocks = fill(
            options,
            count.div_ceil(block_len),
            move |blocks, key, output| {
                let mut position = items.seek(blocks.start * block_len, key);
                // SAFETY: it is called once for each item of these blocks, which no other run has.
                let mut next = || map(unsafe { items.take(&mut position) });
                for block in blocks {
                    let len = block_len.min(count - block * block_len);
                    let first = next();
                    let result = (1..len).fold(first, |result, _| reduce(result, next()));
                    // SAFETY: it is called once for each block.
                    unsafe { output.push(result) };
                }
            },
        );
        // The last fold runs like the rest: in the same floating-point mode, and with its own loops
        // inline, since a worker that was started from here would inherit the mode.
        let (_inline, _mode) = (no_pool(), options.float_mode.enter());
        blocks.into_iter().fold(identity(), reduce)
    }
}
