//! The `dot` example.

#[path = "../../../../../examples/dot/kernel.rs"]
mod kernel;

use super::{numbers, Job, Raw};
use crate::pools::{Form, Pool};
use crate::sys::Buffer;
use kernel::CHUNK;
use rayon::prelude::*;
use std::hint::black_box;

pub fn dot(len: usize) -> impl Job {
    Dot {
        x: numbers(len, 97),
        y: numbers(len, 89),
        partials: Buffer::from_fn(len.div_ceil(CHUNK), |_| 0.0),
    }
}

struct Dot {
    x: Buffer<f32>,
    y: Buffer<f32>,
    /// For the raw-pointer loop.
    partials: Buffer<f64>,
}

impl Dot {
    fn run(&mut self, pool: &mut Pool) -> f64 {
        let (x, y, count) = (&*self.x, &*self.y, self.partials.len());
        let partial = move |index| {
            let range = index * CHUNK..x.len().min((index + 1) * CHUNK);
            kernel::partial(&x[range.clone()], &y[range])
        };
        match pool {
            Pool::Serial => kernel::serial(x, y),
            Pool::Forkpool(Form::Usual) => kernel::parallel(x, y),
            Pool::Forkpool(Form::Raw) => {
                let partials = Raw(self.partials.as_mut_ptr());
                forkpool::parallelize_1d(count, move |index| {
                    // SAFETY: the element exists, and is this task's alone.
                    unsafe { partials.part(index, 1)[0] = partial(index) };
                });
                self.partials.iter().sum()
            }
            Pool::Native(openmp) => openmp.sum(count, partial),
            Pool::Rayon { .. } => {
                let pairs = x.par_chunks(CHUNK).zip(y.par_chunks(CHUNK));
                pairs.map(|(x, y)| kernel::partial(x, y)).sum()
            }
            _ => unreachable!("the row runs only on POOLS"),
        }
    }
}

impl Job for Dot {
    fn call(&mut self, pool: &mut Pool) {
        black_box(self.run(pool));
    }

    fn check(&mut self, pool: &mut Pool) -> bool {
        self.partials.fill(f64::NAN);
        (self.run(pool) / kernel::serial(&self.x, &self.y) - 1.0).abs() < 1e-12
    }
}
