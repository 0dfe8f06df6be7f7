//! A matrix product in mutable 2-D tiles: `cargo run --release --example gemm`.

mod kernel;

use std::time::Instant;

/// Not a multiple of the tile's sides, so the last tiles are short.
const SIZE: usize = 700;

fn main() {
    let matrix = |period| (0..SIZE * SIZE).map(move |i| (i % period) as f32);
    let (a, b): (Vec<_>, Vec<_>) = (matrix(13).collect(), matrix(17).collect());
    let gemm = kernel::Gemm::new(&b, SIZE);
    let (mut expected, mut c) = (vec![f32::NAN; a.len()], vec![f32::NAN; a.len()]);

    let start = Instant::now();
    gemm.serial(&a, &mut expected);
    let serial = start.elapsed();
    let start = Instant::now();
    gemm.parallel(&a, &mut c);
    let parallel = start.elapsed();

    assert!(c == expected, "the products differ");
    // Sums of small whole numbers are exact, in any order.
    for i in 0..SIZE {
        let plain: f32 = (0..SIZE).map(|k| a[i * SIZE + k] * b[k * SIZE + i]).sum();
        assert_eq!(c[i * SIZE + i], plain);
    }
    println!("{SIZE} × {SIZE}: serial {serial:.1?}, parallel {parallel:.1?}, the same result");
}
