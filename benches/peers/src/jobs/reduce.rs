//! A reduction of large values: each item makes a vector, and they are summed element by element.

use super::Job;
use crate::pools::Pool;
use std::hint::black_box;

const ITEMS: usize = 256;
const LEN: usize = 8192;

pub struct ReduceVectors;

fn zeros() -> Vec<u32> {
    vec![0; LEN]
}

#[inline(never)]
fn make(item: usize) -> Vec<u32> {
    (0..LEN as u32).map(|i| i ^ item as u32).collect()
}

#[inline(never)]
fn add(mut sum: Vec<u32>, other: Vec<u32>) -> Vec<u32> {
    sum.iter_mut()
        .zip(other)
        .for_each(|(sum, other)| *sum += other);
    sum
}

fn run(pool: &mut Pool) -> Vec<u32> {
    match pool {
        Pool::Serial => (0..ITEMS).map(make).fold(zeros(), add),
        Pool::Forkpool(_) => forkpool::over(forkpool::indices(ITEMS)).tree_reduce(zeros, make, add),
        Pool::Rayon { .. } => {
            use rayon::prelude::*;
            (0..ITEMS).into_par_iter().map(make).reduce(zeros, add)
        }
        Pool::Native(tbb) => tbb.reduce_vectors(ITEMS, LEN),
        _ => unreachable!("the row runs only on pools that reduce"),
    }
}

impl Job for ReduceVectors {
    fn call(&mut self, pool: &mut Pool) {
        black_box(run(pool));
    }

    fn check(&mut self, pool: &mut Pool) -> bool {
        run(pool) == run(&mut Pool::Serial)
    }
}
