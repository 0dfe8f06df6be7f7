//! The `softmax` example.

#[path = "../../../../../examples/softmax/kernel.rs"]
mod kernel;

use super::{Example, Forms, Job, Raw};
use kernel::Softmax;
use rayon::prelude::*;

/// A square matrix with `size` rows.
pub fn softmax(size: usize) -> impl Job {
    Example::new(Softmax { columns: size }, size * size)
}

impl Forms for Softmax {
    fn serial(&self, input: &[f32], output: &mut [f32]) {
        self.serial(input, output);
    }

    fn safe(&self, input: &[f32], output: &mut [f32]) {
        self.parallel(input, output);
    }

    fn rayon(&self, input: &[f32], output: &mut [f32]) {
        let n = self.columns;
        let rows = input.par_chunks(n).zip(output.par_chunks_mut(n));
        rows.for_each(|(input, output)| kernel::row(input, output));
    }

    unsafe fn pieces(&self, input: &[f32], output: Raw<f32>) -> (usize, impl Fn(usize) + Sync) {
        let n = self.columns;
        // SAFETY: the row is within both arrays, and is this piece's alone.
        let task = move |row| unsafe {
            let start = row * n;
            kernel::row(input.get_unchecked(start..start + n), output.part(start, n));
        };
        (input.len() / n, task)
    }
}
