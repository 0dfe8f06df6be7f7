//! The kernels of the examples, at three sizes. The small one takes about 20 µs on one thread.

use super::Row;
use crate::jobs::examples::{dot, gemm, softmax, spmv, stencil, POOLS};
use crate::jobs::Job;

pub fn rows() -> Vec<Row> {
    let kernels = [
        sizes("gemm", gemm, [64, 192, 512]),
        sizes("softmax", softmax, [64, 320, 1536]),
        sizes("stencil", stencil, [256, 1024, 4096]),
        sizes("spmv", spmv, [1500, 30_000, 300_000]),
        sizes("dot", dot, [3 << 16, 1 << 21, 1 << 24]),
    ];
    kernels.into_iter().flatten().collect()
}

fn sizes<J: Job + 'static>(kernel: &str, job: fn(usize) -> J, sizes: [usize; 3]) -> Vec<Row> {
    let row =
        |(name, size)| Row::new(&format!("{kernel}-{name}"), move || job(size)).only_on(&POOLS);
    let names = ["small", "middle", "large"];
    names.into_iter().zip(sizes).map(row).collect()
}
