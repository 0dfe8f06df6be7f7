//! A prefix sum in two passes, with a consumer and a producer of its own.

use rayon::prelude::*;
use rayon_scan::ScanParallelIterator;

fn main() {
    corpus::run(|| {
        let numbers = corpus::numbers(50_000).into_par_iter();
        numbers
            .scan(|sum, number| sum.wrapping_add(*number), 0)
            .collect::<Vec<u64>>()
    });
}
