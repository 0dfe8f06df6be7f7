//! What the jobs in `bin/` share. Each job uses one published crate, and knows nothing of the core.
//!
//! A job's program prints a hash of its answer. With the argument `fork`, it first requires the same
//! answer from a child, from that child's child, and from itself afterwards.

mod forks;
mod inputs;
#[cfg(feature = "tokenizers")]
pub mod text;

use std::hash::{DefaultHasher, Hash, Hasher};

use rayon::prelude::*;

pub use inputs::{numbers, picture};

/// The whole of a job's `main`.
pub fn run<T: Hash>(job: impl Fn() -> T) {
    run_with(job, |repeat| repeat());
}

/// As [`run`], for a long job on the global pool. In a child, every thread must take part in it.
pub fn run_at_full_width<T: Hash>(job: impl Fn() -> T) {
    run_with(job, forks::repeat_until_every_thread_works);
}

fn run_with<T: Hash>(job: impl Fn() -> T, check_child: fn(&dyn Fn())) {
    let answer = || {
        let mut hasher = DefaultHasher::new();
        job().hash(&mut hasher);
        hasher.finish()
    };
    let expected = answer();
    let repeat = || assert_eq!(answer(), expected, "the answer changed");
    if std::env::args().any(|argument| argument == "fork") {
        forks::in_child(|| {
            check_child(&repeat);
            forks::in_child(|| check_child(&repeat));
        });
        repeat();
    }
    println!("{expected:016x}");
}

/// Calls `blocking`, which waits for jobs that it spawns, in one item of a loop whose other items
/// are short. With one thread no core could run those jobs, so it is called outside the pool.
pub fn in_one_item<T: Send>(item: usize, blocking: impl Fn() -> T + Sync) -> T {
    if rayon::current_num_threads() == 1 {
        return blocking();
    }
    let visit = |index| {
        std::thread::sleep(std::time::Duration::from_micros(200));
        (index == item).then(&blocking)
    };
    let mut answers: Vec<T> = (0..64).into_par_iter().filter_map(visit).collect();
    answers.pop().expect("the loop has 64 items")
}
