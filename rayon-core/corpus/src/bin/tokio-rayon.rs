//! Futures that await `spawn` and `spawn_fifo`.

use rayon::prelude::*;

fn main() {
    corpus::run(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let largest = |count| move || corpus::numbers(count).into_par_iter().max();
        let start = |count| {
            [
                tokio_rayon::spawn(largest(count)),
                tokio_rayon::spawn_fifo(largest(2 * count)),
            ]
        };
        runtime.block_on(async {
            let mut answers = Vec::new();
            for job in Vec::from_iter((0..100).flat_map(start)) {
                answers.push(job.await);
            }
            answers
        })
    });
}
