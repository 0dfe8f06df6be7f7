//! A recursive kernel on `join`: `cargo run --release --example merge_sort`.
#![forbid(unsafe_code)]

mod kernel;

use std::time::Instant;

const LEN: u32 = 2_000_003;

fn main() {
    let scramble = |i: u32| i.wrapping_mul(i).wrapping_mul(0x9e37_79b9) >> 12;
    let input: Vec<u32> = (0..LEN).map(scramble).collect();
    let mut expected = input.clone();
    expected.sort_unstable();

    let timed_sort = || {
        let (mut data, start) = (input.clone(), Instant::now());
        kernel::sort(&mut data);
        let elapsed = start.elapsed();
        assert!(data == expected, "the result is not sorted");
        elapsed
    };
    let serial = forkpool::with_max_threads(1, timed_sort);
    let parallel = timed_sort();
    println!("{LEN} elements: serial {serial:.1?}, parallel {parallel:.1?}, the same result");
}
