//! A loop whose items each run a loop of their own.
#![allow(unsafe_code)]

use super::{Chains, Job, Work};
use crate::pools::{Form, Kernel, Pool};

pub struct Nested {
    inner: Vec<Work<0>>,
    /// The loops of `inner`, in the form that a timed call runs.
    kernels: Vec<Chains<0>>,
}

impl Nested {
    /// An outer item for each of `lengths`, which holds that many items of `multiplies` each.
    pub fn new(lengths: impl IntoIterator<Item = usize>, multiplies: u32) -> Self {
        let work = |items| Work::new(vec![multiplies; items]);
        let inner: Vec<_> = lengths.into_iter().map(work).collect();
        let kernels = inner.iter().map(|work| work.kernel(None)).collect();
        Self { inner, kernels }
    }
}

impl Job for Nested {
    fn call(&mut self, pool: &mut Pool) {
        // SAFETY: the kernels point into `self.inner`, and write nothing.
        unsafe { run(pool, &self.kernels) }
    }

    fn check(&mut self, pool: &mut Pool) -> bool {
        let mut results = Vec::from_iter(self.kernels.iter().map(|kernel| vec![0; kernel.items()]));
        let pairs = self.inner.iter().zip(&mut results);
        let kernels = Vec::from_iter(pairs.map(|(work, results)| work.kernel(Some(results))));
        // SAFETY: the kernels point into `self.inner` and `results`, which nothing else uses.
        unsafe { run(pool, &kernels) };
        let mut pairs = self.inner.iter().zip(&results);
        pairs.all(|(work, results)| work.check_with(|out| out.copy_from_slice(results)))
    }
}

/// # Safety
///
/// The kernels' pointers are good, and nothing else uses what they write.
unsafe fn run(pool: &mut Pool, kernels: &[Chains<0>]) {
    // SAFETY: the caller vouches for the pointers, and a pool hands out each index once.
    let item = |kernel: Chains<0>| move |index| unsafe { kernel.item(index) };
    match pool {
        Pool::Serial => {
            for &kernel in kernels {
                (0..kernel.items()).for_each(item(kernel));
            }
        }
        Pool::Forkpool(form) => {
            let outer = forkpool::over(forkpool::indices(kernels.len()));
            let inner = |i: usize| forkpool::parallelize_1d(kernels[i].items(), item(kernels[i]));
            match form {
                Form::Inline => outer.for_each(inner),
                _ => outer.nested().for_each(inner),
            }
        }
        Pool::Rayon { .. } => {
            use rayon::prelude::*;
            kernels.par_iter().for_each(|&kernel| {
                (0..kernel.items()).into_par_iter().for_each(item(kernel));
            });
        }
        // SAFETY: the same contract as this function's.
        Pool::Native(tbb) => unsafe { tbb.run_nested(kernels) },
        _ => unreachable!("the row runs only on pools that nest"),
    }
}
