//! A matrix product in nested loops: `cargo run --release --example packed_gemm`.
#![forbid(unsafe_code)]

mod kernel;

use std::time::Instant;

fn main() {
    let shapes = [
        ("tall", [8001, 300, 100]),
        ("square", [601; 3]),
        ("wide", [13, 300, 20_001]),
    ];
    for (name, shape @ [m, k, n]) in shapes {
        let matrix = |len, period| (0..len).map(|i| (i % period) as f32).collect::<Vec<_>>();
        let (a, b) = (matrix(m * k, 13), matrix(k * n, 17));

        let timed_product = || {
            let (mut c, start) = (vec![f32::NAN; m * n], Instant::now());
            kernel::multiply(shape, &a, &b, &mut c);
            (c, start.elapsed())
        };
        let (expected, serial) = forkpool::with_max_threads(1, timed_product);
        let (c, parallel) = timed_product();

        assert!(c == expected, "the products differ");
        // Sums of small whole numbers are exact, in any order.
        for (i, j) in (0..m.max(n)).map(|step| (step % m, step % n)) {
            let plain: f32 = (0..k).map(|p| a[i * k + p] * b[p * n + j]).sum();
            assert_eq!(c[i * n + j], plain);
        }
        println!("{name}, {m} × {k} × {n}: serial {serial:.1?}, parallel {parallel:.1?}, the same result");
    }
}
