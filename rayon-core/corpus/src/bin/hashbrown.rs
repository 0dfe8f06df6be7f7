//! Unindexed producers over a raw table, one of which drains it.

use std::collections::BTreeSet;
use std::hash::RandomState;

use rayon::prelude::*;

fn main() {
    corpus::run(|| {
        let pairs = corpus::numbers(20_000)
            .into_par_iter()
            .map(|key| (key, key % 100));
        let mut map: hashbrown::HashMap<_, _, RandomState> = pairs.collect();
        map.par_values_mut().for_each(|value| *value *= 3);
        map.par_drain().collect::<BTreeSet<_>>()
    });
}
