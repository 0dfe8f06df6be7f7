//! Items that block on a full channel, which a thread outside the pool drains.

use std::collections::BTreeSet;

use rayon::prelude::*;

fn main() {
    corpus::run(|| {
        let halves = corpus::numbers(3000)
            .into_par_iter()
            .map(|number| number / 2);
        rayon_par_bridge::par_bridge(2, halves, BTreeSet::from_iter)
    });
}
