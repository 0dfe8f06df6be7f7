//! The `spmv` example.

#[path = "../../../../../examples/spmv/kernel.rs"]
mod kernel;

use super::{Example, Forms, Job, Raw};
use kernel::{Sparse, BLOCK_ROWS};
use rayon::prelude::*;

pub fn spmv(rows: usize) -> impl Job {
    Example::new(Sparse::power_law(rows), rows)
}

impl Forms for Sparse {
    fn serial(&self, x: &[f32], y: &mut [f32]) {
        self.serial(x, y);
    }

    fn safe(&self, x: &[f32], y: &mut [f32]) {
        self.parallel(x, y);
    }

    fn rayon(&self, x: &[f32], y: &mut [f32]) {
        let blocks = y.par_chunks_mut(BLOCK_ROWS).enumerate();
        blocks.for_each(|(index, y)| self.block(x, index, y));
    }

    unsafe fn pieces(&self, x: &[f32], y: Raw<f32>) -> (usize, impl Fn(usize) + Sync) {
        let task = move |index| {
            let start = index * BLOCK_ROWS;
            // SAFETY: the block is within `y`, and is this piece's alone.
            let y = unsafe { y.part(start, BLOCK_ROWS.min(x.len() - start)) };
            self.block(x, index, y);
        };
        (x.len().div_ceil(BLOCK_ROWS), task)
    }
}
