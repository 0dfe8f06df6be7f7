//! An unindexed producer that splits a tree of bits unevenly.

use hibitset::{BitSet, BitSetAnd, BitSetLike};
use rayon::prelude::*;

fn main() {
    let multiples = |step| BitSet::from_iter((0..300_000u32).step_by(step));
    let (threes, sevens) = (multiples(3), multiples(7));
    corpus::run(|| {
        let mut common: Vec<u32> = BitSetAnd(&threes, &sevens).par_iter().collect();
        common.sort();
        common
    });
}
