//! The softmax of each row of a matrix.

use forkpool::{chunks, chunks_mut, over};

pub struct Softmax {
    pub columns: usize,
}

impl Softmax {
    pub fn parallel(&self, input: &[f32], output: &mut [f32]) {
        let rows = chunks(input, self.columns).zip(chunks_mut(output, self.columns));
        over(rows).for_each(|(input, output)| row(input, output));
    }

    pub fn serial(&self, input: &[f32], output: &mut [f32]) {
        let rows = input
            .chunks(self.columns)
            .zip(output.chunks_mut(self.columns));
        rows.for_each(|(input, output)| row(input, output));
    }
}

#[inline(never)]
pub fn row(input: &[f32], output: &mut [f32]) {
    // Subtracting the largest keeps `exp` from overflowing.
    let largest = input.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let mut sum = 0.0;
    for (y, x) in output.iter_mut().zip(input) {
        *y = (x - largest).exp();
        sum += *y;
    }
    output.iter_mut().for_each(|y| *y /= sum);
}
