//! A row softmax over zipped chunks: `cargo run --release --example softmax`.

mod kernel;

use std::time::Instant;

const ROWS: usize = 4096;
const COLUMNS: usize = 1000;

fn main() {
    let input: Vec<_> = (0..ROWS * COLUMNS).map(|i| (i % 97) as f32 / 8.0).collect();
    let softmax = kernel::Softmax { columns: COLUMNS };
    let (mut expected, mut output) = (vec![f32::NAN; input.len()], vec![f32::NAN; input.len()]);

    let start = Instant::now();
    softmax.serial(&input, &mut expected);
    let serial = start.elapsed();
    let start = Instant::now();
    softmax.parallel(&input, &mut output);
    let parallel = start.elapsed();

    assert!(output == expected, "the outputs differ");
    for row in output.chunks(COLUMNS) {
        assert!((row.iter().sum::<f32>() - 1.0).abs() < 1e-4);
    }
    println!("{ROWS} × {COLUMNS}: serial {serial:.1?}, parallel {parallel:.1?}, the same result");
}
