//! A user's first program, which `scripts/package-check` builds outside the checkout.

use std::error::Error;
use std::time::Duration;

use forkpool::invoke::{CallError, Invoker};
use forkpool::loader::{Dataset, DatasetError, Loader};

fn squares(count: usize) -> Vec<usize> {
    let mut squares = vec![0; count];
    forkpool::parallelize_chunks_mut(&mut squares, 1, |i, square| square[0] = i * i);
    squares
}

forkpool::timed_fn! {
    fn squares_in_worker(count: usize) -> Result<(Vec<usize>, u32), String> {
        Ok((squares(count), std::process::id()))
    }

    fn hang() -> Result<(), String> {
        loop {
            std::thread::park();
        }
    }
}

forkpool::dataset_fn! {
    fn indices(len: usize) -> Result<Dataset<(Vec<usize>, u32)>, DatasetError> {
        Ok(Dataset::in_batches(len, |keys| {
            Ok((keys.iter().map(|key| key.index()).collect(), std::process::id()))
        }))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let expected: Vec<usize> = (0..1000).map(|i| i * i).collect();
    assert_eq!(squares(1000), expected);
    println!("the pool works");

    let mut invoker = Invoker::new();
    let reply = invoker.call(squares_in_worker, &1000, Duration::from_secs(60))?;
    assert_eq!(reply.value.0, expected);
    assert_ne!(reply.value.1, std::process::id());
    let outcome = invoker.call(hang, &(), Duration::from_millis(10));
    assert!(matches!(outcome, Err(CallError::Timeout)), "{outcome:?}");
    println!("the invoker works");

    let builder = Loader::builder(indices, &100).batch_size(8).shuffle(true);
    let mut seen = Vec::new();
    for batch in builder.workers(2).build()?.epoch(0) {
        let (indices, pid) = batch?;
        assert_ne!(pid, std::process::id());
        seen.extend(indices);
    }
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..100));
    println!("the loader works");
    Ok(())
}
