//! A dot product as a reproducible reduction: `cargo run --release --example dot`.

mod kernel;

use std::time::Instant;

const LEN: usize = 10_000_019;

fn main() {
    let vector = |period| (0..LEN).map(move |i| 1.0 / (1 + i % period) as f32);
    let (x, y): (Vec<_>, Vec<_>) = (vector(97).collect(), vector(89).collect());

    let start = Instant::now();
    let expected = kernel::serial(&x, &y);
    let serial = start.elapsed();
    let start = Instant::now();
    let dot = kernel::parallel(&x, &y);
    let parallel = start.elapsed();

    // The serial loop adds in another order; the pool's order is the same on one thread.
    assert!(
        (dot / expected - 1.0).abs() < 1e-12,
        "{dot} is not {expected}"
    );
    let _inline = forkpool::no_pool();
    assert_eq!(kernel::parallel(&x, &y).to_bits(), dot.to_bits());
    println!("{LEN} elements: serial {serial:.1?}, parallel {parallel:.1?}, the same result");
}
