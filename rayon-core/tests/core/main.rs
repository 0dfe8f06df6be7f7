//! What this core promises beyond rayon's own tests, which `scripts/rayon-core` runs.

#[path = "../../../tests/support/mod.rs"]
mod support;

mod callers;
mod forks;
mod locks;
mod loops;
mod orders;
mod settings;
mod spares;
mod starting;
mod two_pools;

use std::collections::BTreeSet;
use std::sync::{Barrier, Mutex};

use rayon::{ThreadPool, ThreadPoolBuilder};

fn builder(threads: usize) -> ThreadPoolBuilder {
    ThreadPoolBuilder::new().num_threads(threads)
}

fn pool(threads: usize) -> ThreadPool {
    builder(threads).build().unwrap()
}

fn global(threads: usize) {
    builder(threads).build_global().unwrap();
}

/// Returns only if `width` threads of the current pool, each with its own index, work at once.
fn all_threads_meet(width: usize) {
    fn split(leaves: usize, leaf: &(impl Fn() + Sync)) {
        match leaves {
            1 => leaf(),
            _ => {
                _ = rayon::join(
                    || split(leaves / 2, leaf),
                    || split(leaves.div_ceil(2), leaf),
                )
            }
        }
    }
    assert_eq!(rayon::current_num_threads(), width);
    let (barrier, indices) = (Barrier::new(width), Mutex::new(BTreeSet::new()));
    rayon::scope(|_| {
        split(width, &|| {
            let index = rayon::current_thread_index().unwrap();
            indices.lock().unwrap().insert(index);
            barrier.wait();
        });
    });
    assert!(indices.into_inner().unwrap().into_iter().eq(0..width));
}
