//! Throughput of the global pool beside the serial loop: `cargo bench --bench throughput`.
//!
//! The comparison with other pools is the package in `benches/peers`.

use criterion::{BenchmarkId, Criterion, Throughput};
use std::hint::black_box;
use std::time::Duration;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .configure_from_args();
    indices(&mut criterion, "empty", &[2, 1000, 1 << 20], |_| 0);
    indices(&mut criterion, "even", &[8, 64, 4096], |_| 300);
    indices(&mut criterion, "triangle", &[100, 1000], |index| index);
    saxpy(&mut criterion);
    criterion.final_summary();
}

/// A chain of dependent multiplies.
fn work(seed: usize, steps: usize) {
    let step = |value: usize, _| value.wrapping_mul(value | 1);
    black_box((0..steps).fold(seed, step));
}

/// Items a second, where an item takes `steps(index)` multiplies.
fn indices(
    criterion: &mut Criterion,
    name: &str,
    ranges: &[usize],
    steps: impl Fn(usize) -> usize + Sync,
) {
    let mut group = criterion.benchmark_group(name);
    let task = |index| work(index, steps(index));
    for &range in ranges {
        group.throughput(Throughput::Elements(range as u64));
        group.bench_function(BenchmarkId::new("serial", range), |bencher| {
            bencher.iter(|| (0..black_box(range)).for_each(task));
        });
        group.bench_function(BenchmarkId::new("forkpool", range), |bencher| {
            bencher.iter(|| forkpool::parallelize_1d(black_box(range), task));
        });
    }
    group.finish();
}

/// Bytes a second of `y += a * x`, with the arrays in each level of the memory.
fn saxpy(criterion: &mut Criterion) {
    const CHUNK: usize = 2048;
    let mut group = criterion.benchmark_group("saxpy");
    for len in [1 << 12, 1 << 16, 1 << 20, 1 << 24] {
        let (x, mut y) = (vec![1.0_f32; len], vec![0.0_f32; len]);
        let a = black_box(0.5);
        let task = |chunk: usize, y: &mut [f32]| {
            for (y, x) in y.iter_mut().zip(&x[chunk * CHUNK..]) {
                *y += a * x;
            }
        };
        // Each element is two loads and a store.
        group.throughput(Throughput::Bytes(3 * size_of_val(&*x) as u64));
        group.bench_function(BenchmarkId::new("serial", len), |bencher| {
            bencher.iter(|| task(0, black_box(&mut y)));
        });
        group.bench_function(BenchmarkId::new("forkpool", len), |bencher| {
            bencher.iter(|| forkpool::parallelize_chunks_mut(black_box(&mut y), CHUNK, task));
        });
    }
    group.finish();
}
