//! Items that take and hold the locks of a map's shards.

use std::collections::BTreeMap;

use rayon::prelude::*;

fn main() {
    corpus::run(|| {
        let counts = dashmap::DashMap::<u64, u64>::new();
        let numbers = corpus::numbers(20_000).into_par_iter();
        numbers.for_each(|number| *counts.entry(number % 501).or_default() += 1);
        counts.par_iter_mut().for_each(|mut count| *count *= 2);
        counts.into_par_iter().collect::<BTreeMap<_, _>>()
    });
}
