//! The `stencil` example. A call is one step.

#[path = "../../../../../examples/stencil/kernel.rs"]
mod kernel;

use super::{Example, Forms, Job, Raw};
use kernel::Stencil;
use rayon::prelude::*;

pub fn stencil(size: usize) -> impl Job {
    Example::new(Stencil { size }, size * size)
}

impl Forms for Stencil {
    const ITERATES: bool = true;

    fn serial(&self, grid: &[f32], next: &mut [f32]) {
        self.serial(grid, next);
    }

    fn safe(&self, grid: &[f32], next: &mut [f32]) {
        self.parallel(grid, next);
    }

    fn rayon(&self, grid: &[f32], next: &mut [f32]) {
        let bands = next.par_chunks_mut(self.band_len()).enumerate();
        bands.for_each(|(index, out)| self.band(grid, index, out));
    }

    unsafe fn pieces(&self, grid: &[f32], next: Raw<f32>) -> (usize, impl Fn(usize) + Sync) {
        let len = self.band_len();
        let task = move |index| {
            // SAFETY: the band is within `next`, and is this piece's alone.
            let out = unsafe { next.part(index * len, len.min(grid.len() - index * len)) };
            self.band(grid, index, out);
        };
        (grid.len().div_ceil(len), task)
    }
}
