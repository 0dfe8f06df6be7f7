//! Collects in order, and sorts with the stable parallel merge sort.

use std::hash::RandomState;

use rayon::prelude::*;

fn main() {
    corpus::run(|| {
        let pairs = corpus::numbers(20_000)
            .into_par_iter()
            .map(|key| (key, key % 100));
        let mut map: indexmap::IndexMap<_, _, RandomState> = pairs.collect();
        map.par_sort_by(|_, left, _, right| left.cmp(right));
        Vec::from_iter(map)
    });
}
