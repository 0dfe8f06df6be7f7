//! Wraps producers and consumers, so that every item updates a shared progress bar.

use indicatif::{ParallelProgressIterator, ProgressBar};
use rayon::prelude::*;

fn main() {
    corpus::run(|| {
        let bar = ProgressBar::hidden();
        let numbers = corpus::numbers(20_000)
            .into_par_iter()
            .progress_with(bar.clone());
        let even: Vec<_> = numbers.filter(|number| number % 2 == 0).collect();
        (even, bar.position())
    });
}
