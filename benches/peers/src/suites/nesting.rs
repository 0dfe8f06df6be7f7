//! Loops inside loops, a reduction of large values, and recursive `join`.

use super::Row;
use crate::columns::{CHILI, FORKPOOL, FORKPOOL_INLINE, FORTE, LAST_RELEASE, RAYON_INSIDE, SERIAL};
use crate::jobs::{Fib, Nested, ReduceVectors};

const NESTING: &[&str] = &[
    SERIAL,
    FORKPOOL,
    LAST_RELEASE,
    FORKPOOL_INLINE,
    "tbb",
    "rayon",
    RAYON_INSIDE,
];
const REDUCING: &[&str] = &[SERIAL, FORKPOOL, LAST_RELEASE, "tbb", "rayon", RAYON_INSIDE];
const JOINING: &[&str] = &[
    SERIAL,
    FORKPOOL,
    LAST_RELEASE,
    "rayon",
    RAYON_INSIDE,
    CHILI,
    FORTE,
];

pub fn rows() -> Vec<Row> {
    let skewed = || (0..16).map(|item| if item == 0 { 400 } else { 4 });
    vec![
        Row::new("nested-1", || Nested::new([64], 3000)).only_on(NESTING),
        Row::new("nested-skew", move || Nested::new(skewed(), 1000)).only_on(NESTING),
        Row::new("nested-wide", || Nested::new([16; 256], 20)).only_on(NESTING),
        Row::new("reduce-vectors", || ReduceVectors).only_on(REDUCING),
        Row::new("fib-15", || Fib(15)).only_on(JOINING),
        Row::new("fib-27", || Fib(27)).only_on(JOINING),
    ]
}
