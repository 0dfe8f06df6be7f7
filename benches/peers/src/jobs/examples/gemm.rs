//! The `gemm` example.

#[path = "../../../../../examples/gemm/kernel.rs"]
mod kernel;

use super::{numbers, Example, Forms, Job, Raw};
use kernel::{Gemm, TILE_COLUMNS, TILE_ROWS};
use rayon::prelude::*;

pub fn gemm(size: usize) -> impl Job {
    Example::new(Gemm::new(&numbers(size * size, 89), size), size * size)
}

impl Forms for Gemm {
    fn serial(&self, a: &[f32], c: &mut [f32]) {
        self.serial(a, c);
    }

    fn safe(&self, a: &[f32], c: &mut [f32]) {
        self.parallel(a, c);
    }

    /// rayon has no mutable 2-D tiles, so a task is a band of them.
    fn rayon(&self, a: &[f32], c: &mut [f32]) {
        let band = TILE_ROWS * self.size;
        let bands = a.par_chunks(band).zip(c.par_chunks_mut(band));
        bands.for_each(|(a, c)| self.band(a, c));
    }

    unsafe fn pieces(&self, a: &[f32], c: Raw<f32>) -> (usize, impl Fn(usize) + Sync) {
        let n = self.size;
        let across = n.div_ceil(TILE_COLUMNS);
        let task = move |index| {
            let (top, column) = (index / across * TILE_ROWS, index % across * TILE_COLUMNS);
            for row in top..n.min(top + TILE_ROWS) {
                // SAFETY: it is a row of this tile, which is within `c` and overlaps no other.
                let out = unsafe { c.part(row * n + column, TILE_COLUMNS.min(n - column)) };
                self.tile_row(&a[row * n..][..n], column, out);
            }
        };
        (n.div_ceil(TILE_ROWS) * across, task)
    }
}
