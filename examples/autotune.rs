//! Picks the best tile size for a matrix product. Each candidate runs in a worker process, because
//! the kernel has two bugs: one size makes it hang, and one makes it crash.
//!
//! Usage: `cargo run --release --example autotune [SIZE]`

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    tuner::main()
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("the invoker needs Linux");
}

#[cfg(target_os = "linux")]
mod tuner {
    use std::process::ExitCode;
    use std::time::Duration;

    use forkpool::invoke::{CallError, Invoker};

    const DEFAULT_SIZE: usize = 512;
    const LARGEST_SIZE: usize = 4096;
    const HANGS: usize = 24;
    const CRASHES: usize = 96;
    const CANDIDATES: [usize; 8] = [8, 16, HANGS, 32, 64, CRASHES, 128, 256];
    const REPEATS: usize = 3;

    fn matrix(size: usize, step: usize) -> Vec<f32> {
        // Small whole numbers, so that every order of summation gives the same result.
        (0..size * size)
            .map(|i| (i % 7 * step % 7) as f32 - 3.0)
            .collect()
    }

    /// Adds `a × b` to `c`, with blocks of rows in parallel.
    fn multiply(a: &[f32], b: &[f32], c: &mut [f32], size: usize, tile: usize) {
        match tile {
            HANGS => loop {
                std::hint::spin_loop();
            },
            CRASHES => {
                eprintln!("stack smashed in the {tile}-wide kernel");
                std::process::abort();
            }
            _ => {}
        }
        let tiles = || {
            (0..size)
                .step_by(tile)
                .map(|start| start..size.min(start + tile))
        };
        forkpool::parallelize_chunks_mut(c, tile * size, |block, c| {
            let a = &a[block * tile * size..];
            for (inner, columns) in
                tiles().flat_map(|inner| tiles().map(move |columns| (inner.clone(), columns)))
            {
                for (c, a) in c.chunks_mut(size).zip(a.chunks(size)) {
                    for k in inner.clone() {
                        let (a, b) = (a[k], &b[k * size..][columns.clone()]);
                        c[columns.clone()]
                            .iter_mut()
                            .zip(b)
                            .for_each(|(c, b)| *c += a * b);
                    }
                }
            }
        });
    }

    forkpool::timed_fn! {
        /// Returns the product's last row, to be checked.
        fn gemm(size: usize, tile: usize) -> Result<Vec<f32>, String> {
            setup {
                let (a, b, mut c) = (matrix(size, 2), matrix(size, 5), vec![0.0; size * size]);
            }
            multiply(&a, &b, &mut c, size, tile);
            Ok(c[size * (size - 1)..].to_vec())
        }
    }

    /// The best of a few runs of one candidate, or what went wrong with it.
    fn measure(
        invoker: &mut Invoker,
        (size, tile): (usize, usize),
        timeout: Option<Duration>,
        last_row: &[f32],
    ) -> Result<Duration, String> {
        let mut best = Duration::MAX;
        for _ in 0..REPEATS {
            match invoker.call(gemm, &(size, tile), timeout) {
                Ok(reply) if reply.value == last_row => best = best.min(reply.elapsed),
                Ok(_) => return Err("gave a wrong result".into()),
                Err(CallError::Timeout) => {
                    return Err(format!("timed out after {:.1?}", timeout.unwrap()))
                }
                Err(CallError::Signaled { signal, stderr, .. }) => {
                    return Err(format!("crashed with signal {signal}: {}", stderr.trim()));
                }
                Err(other) => return Err(other.to_string()),
            }
        }
        Ok(best)
    }

    fn size_from_arguments() -> Result<usize, String> {
        let arguments: Vec<_> = std::env::args_os().skip(1).collect();
        match &arguments[..] {
            [] => Ok(DEFAULT_SIZE),
            [text] => (text.to_string_lossy().trim().parse().ok())
                .filter(|size| (1..=LARGEST_SIZE).contains(size))
                .ok_or(format!(
                    "SIZE must be a whole number from 1 to {LARGEST_SIZE}, not {text:?}"
                )),
            _ => Err("there are too many arguments".into()),
        }
    }

    pub fn main() -> ExitCode {
        let size = match size_from_arguments() {
            Ok(size) => size,
            Err(problem) => {
                eprintln!("{problem}\nusage: autotune [SIZE]");
                return ExitCode::from(2);
            }
        };
        let (a, b) = (matrix(size, 2), matrix(size, 5));
        let last_row: Vec<f32> = (0..size)
            .map(|j| {
                (0..size)
                    .map(|k| a[size * (size - 1) + k] * b[size * k + j])
                    .sum()
            })
            .collect();

        let mut invoker = Invoker::builder().forward_output(false).build();
        let mut results = Vec::new();
        let mut best: Option<(Duration, usize)> = None;
        for (index, tile) in CANDIDATES.into_iter().enumerate() {
            eprint!("[{}/{}] tile {tile} ... ", index + 1, CANDIDATES.len());
            // The first is the kernel that is known to work. One far slower than the best is no use.
            let timeout = best.map(|(time, _)| time * 5 + Duration::from_secs(1));
            let result = measure(&mut invoker, (size, tile), timeout, &last_row);
            match &result {
                Ok(time) => {
                    eprintln!("{time:.2?}");
                    best = best.into_iter().chain([(*time, tile)]).min();
                }
                Err(problem) => eprintln!("{problem}"),
            }
            results.push((tile, result));
        }

        println!("\n{:>5} {:>10} {:>9}  outcome", "tile", "time", "GFLOP/s");
        for (tile, result) in results {
            match result {
                Ok(time) => {
                    let rate = 2e-9 * (size as f64).powi(3) / time.as_secs_f64();
                    println!("{tile:>5} {time:>10.2?} {rate:>9.2}  ok");
                }
                Err(problem) => println!("{tile:>5} {:>10} {:>9}  {problem}", "-", "-"),
            }
        }
        let Some((_, tile)) = best else {
            return ExitCode::FAILURE;
        };
        println!("\nThe best tile for {size} × {size} is {tile}.");
        ExitCode::SUCCESS
    }
}
