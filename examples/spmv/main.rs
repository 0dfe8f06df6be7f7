//! A sparse matrix–vector product with power-law rows: `cargo run --release --example spmv`.

mod kernel;

use std::time::Instant;

const SIZE: usize = 250_001;

fn main() {
    let matrix = kernel::Sparse::power_law(SIZE);
    let x: Vec<_> = (0..SIZE).map(|i| (i % 97) as f32).collect();
    let (mut expected, mut y) = (vec![f32::NAN; SIZE], vec![f32::NAN; SIZE]);

    let start = Instant::now();
    matrix.serial(&x, &mut expected);
    let serial = start.elapsed();
    let start = Instant::now();
    matrix.parallel(&x, &mut y);
    let parallel = start.elapsed();

    assert!(y == expected, "the products differ");
    println!("{SIZE} rows: serial {serial:.1?}, parallel {parallel:.1?}, the same result");
}
