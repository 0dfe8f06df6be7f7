//! The dot product of two vectors.

use forkpool::{chunks, over};

pub const CHUNK: usize = 4096;

/// The same to the bit on any number of threads.
pub fn parallel(x: &[f32], y: &[f32]) -> f64 {
    let pairs = chunks(x, CHUNK).zip(chunks(y, CHUNK));
    over(pairs).map_reduce(|| 0.0, |(x, y)| partial(x, y), |a, b| a + b)
}

pub fn serial(x: &[f32], y: &[f32]) -> f64 {
    let pairs = x.chunks(CHUNK).zip(y.chunks(CHUNK));
    pairs.map(|(x, y)| partial(x, y)).sum()
}

/// Keeps many sums side by side, so that the compiler can vectorise it.
#[inline(never)]
pub fn partial(x: &[f32], y: &[f32]) -> f64 {
    const LANES: usize = 16;
    let (x, y) = (x.chunks_exact(LANES), y.chunks_exact(LANES));
    let rest = x.remainder().iter().zip(y.remainder()).map(|(x, y)| x * y);
    let mut sums = [0.0; LANES];
    for (x, y) in x.zip(y) {
        for lane in 0..LANES {
            sums[lane] += x[lane] * y[lane];
        }
    }
    f64::from(sums.iter().sum::<f32>() + rest.sum::<f32>())
}
