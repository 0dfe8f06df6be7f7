//! Multiplies two matrices in four ways, and checks that the results agree: serially, on the pool,
//! in a forked child, and under the no-pool guard.
//!
//! Usage: `cargo run --release --example matmul [SIZE]`
#![allow(unsafe_code)] // For `matrixmultiply`'s pointers, and for `fork`.

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

const DEFAULT_SIZE: usize = 1536;
const LARGEST_SIZE: usize = 16_384;
/// Each block packs all of `b` again, so there are only enough blocks to even out the load.
const BLOCKS_PER_THREAD: usize = 3;

struct Problem {
    size: usize,
    block_rows: usize,
    a: Vec<f32>,
    b: Vec<f32>,
}

impl Problem {
    fn new(size: usize) -> Self {
        let matrix = |step| (0..size * size).map(move |i| (i % 61 * step % 61) as f32 / 61.0 - 0.5);
        Self {
            size,
            block_rows: size.div_ceil(BLOCKS_PER_THREAD * forkpool::thread_count()),
            a: matrix(7).collect(),
            b: matrix(23).collect(),
        }
    }

    /// Computes the rows of `a × b` that start at `first_row`.
    fn multiply_rows(&self, first_row: usize, c: &mut [f32]) {
        let (n, stride) = (self.size, self.size as isize);
        let a = &self.a[first_row * n..][..c.len()];
        let (a, b, rows, c) = (a.as_ptr(), self.b.as_ptr(), c.len() / n, c.as_mut_ptr());
        // SAFETY: `a` and `c` hold `rows` rows of `n`, `b` holds `n` rows, and `c` is borrowed mutably.
        unsafe {
            matrixmultiply::sgemm(
                rows, n, n, 1.0, a, stride, 1, b, stride, 1, 0.0, c, stride, 1,
            )
        };
    }

    /// Computes `a × b` in row blocks, and returns how many threads took part.
    fn multiply_in_blocks(&self, c: &mut [f32]) -> usize {
        thread_local!(static LAST_CALL: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let (call, threads) = (CALLS.fetch_add(1, Relaxed) + 1, AtomicUsize::new(0));

        forkpool::parallelize_chunks_mut(c, self.block_rows * self.size, |block, rows| {
            self.multiply_rows(block * self.block_rows, rows);
            if LAST_CALL.replace(call) != call {
                threads.fetch_add(1, Relaxed);
            }
        });
        threads.into_inner()
    }

    /// Times `multiply`, prints a line of the table, and returns the product.
    fn report(&self, name: &str, multiply: impl FnOnce(&mut [f32]) -> usize) -> Vec<f32> {
        let mut c = vec![f32::NAN; self.size * self.size];
        let started = Instant::now();
        let threads = multiply(&mut c);
        let seconds = started.elapsed().as_secs_f64();
        let gflops = 2e-9 * (self.size as f64).powi(3) / seconds;
        println!(
            "{name:<16}{:>9.1} ms{gflops:>9.1}{threads:>9}",
            1e3 * seconds
        );
        c
    }
}

/// Runs `check` in a forked child, and returns its answer.
#[cfg(unix)]
fn in_child(check: impl FnOnce() -> bool) -> bool {
    let mut status = 0;
    // SAFETY: the only other threads are the pool's, which hold no lock that the child takes.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(if check() { 0 } else { 1 }),
            -1 => panic!("cannot fork: {}", std::io::Error::last_os_error()),
            child => libc::waitpid(child, &mut status, 0) == child && status == 0,
        }
    }
}

#[cfg(not(unix))]
fn in_child(_check: impl FnOnce() -> bool) -> bool {
    println!("forked child    skipped: this system has no fork");
    true
}

fn main() -> ExitCode {
    let size = std::env::args()
        .nth(1)
        .map_or(Ok(DEFAULT_SIZE), |size| size.trim().parse());
    let Ok(size @ 1..=LARGEST_SIZE) = size else {
        eprintln!("usage: matmul [SIZE], where SIZE is from 1 to {LARGEST_SIZE}");
        return ExitCode::from(2);
    };
    if let Err(error) = forkpool::env_thread_count() {
        eprintln!("warning: {error}");
    }
    let problem = Problem::new(size);
    println!(
        "{size} × {size} f32, on a pool of {}\n",
        forkpool::thread_count()
    );
    println!("{:<16}{:>12}{:>9}{:>9}", "", "time", "GFLOP/s", "threads");

    let expected = problem.report("serial", |c| {
        problem.multiply_rows(0, c);
        1
    });
    let agrees = |name| problem.report(name, |c| problem.multiply_in_blocks(c)) == expected;
    let on_pool = agrees("pool");
    let forked = in_child(|| agrees("forked child"));
    let guarded = {
        let _guard = forkpool::no_pool();
        agrees("no-pool guard")
    };

    if on_pool && forked && guarded {
        println!("\nThe results agree to the bit.");
        ExitCode::SUCCESS
    } else {
        eprintln!(
            "\nThe results differ. Agreeing: pool {on_pool}, child {forked}, guard {guarded}."
        );
        ExitCode::FAILURE
    }
}
