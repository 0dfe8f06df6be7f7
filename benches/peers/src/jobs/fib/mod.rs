//! Recursive fork-join with almost no work, which shows the cost of a `join`.

pub mod forms;

use super::Job;
use crate::pools::Pool;
use std::hint::black_box;

/// The `n`th Fibonacci number.
pub struct Fib(pub u32);

impl Fib {
    fn run(&self, pool: &mut Pool) -> u64 {
        let n = black_box(self.0);
        match pool {
            Pool::Serial => serial(n),
            Pool::Forkpool(_) => forkpool(n),
            Pool::Rayon { .. } => forms::rayon(n),
            Pool::Chili(pool) => forms::on_chili(pool, n),
            #[cfg(feature = "forte")]
            Pool::Forte(pool) => pool.with_worker(|worker| forms::forte(worker, n)),
            _ => unreachable!("the row runs only on pools with a join"),
        }
    }
}

impl Job for Fib {
    fn call(&mut self, pool: &mut Pool) {
        black_box(self.run(pool));
    }

    fn check(&mut self, pool: &mut Pool) -> bool {
        self.run(pool) == forms::expected(self.0)
    }
}

fn serial(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    serial(n - 1) + serial(n - 2)
}

fn forkpool(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = forkpool::join(|| forkpool(n - 1), || forkpool(n - 2));
    a + b
}
