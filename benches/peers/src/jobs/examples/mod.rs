//! The kernels of forkpool's examples, each also in rayon's form and as numbered pieces for OpenMP
//! and the raw-pointer loop. Every form calls the example's one compiled inner loop.
#![allow(unsafe_code)]

mod dot;
mod gemm;
mod softmax;
mod spmv;
mod stencil;

pub use dot::dot;
pub use gemm::gemm;
pub use softmax::softmax;
pub use spmv::spmv;
pub use stencil::stencil;

use super::Job;
use crate::columns::{FORKPOOL, FORKPOOL_RAW, LAST_RELEASE, RAYON_INSIDE, SERIAL};
use crate::pools::{Form, Pool};
use crate::sys::Buffer;
use std::{mem, slice};

/// The pools that can run these jobs.
pub const POOLS: [&str; 8] = [
    SERIAL,
    FORKPOOL,
    LAST_RELEASE,
    FORKPOOL_RAW,
    "omp-static",
    "omp-dynamic",
    "rayon",
    RAYON_INSIDE,
];

/// A kernel that computes one array from another of the same length.
trait Forms: Send + Sync {
    /// Whether a call's output is the next call's input.
    const ITERATES: bool = false;

    fn serial(&self, input: &[f32], output: &mut [f32]);

    fn safe(&self, input: &[f32], output: &mut [f32]);

    fn rayon(&self, input: &[f32], output: &mut [f32]);

    /// The number of pieces, and a task that computes one. They are the safe form's items.
    ///
    /// # Safety
    ///
    /// The arrays have the kernel's length. The task gets each piece's number at most once.
    unsafe fn pieces(&self, input: &[f32], output: Raw<f32>) -> (usize, impl Fn(usize) + Sync);
}

/// An array whose parts several threads write.
#[derive(Clone, Copy)]
struct Raw<T>(*mut T);

// SAFETY: it does nothing but lend disjoint parts.
unsafe impl<T: Send> Sync for Raw<T> {}

impl<T> Raw<T> {
    /// # Safety
    ///
    /// The part is within the array, and nothing else uses it meanwhile.
    #[inline]
    unsafe fn part<'a>(self, start: usize, len: usize) -> &'a mut [T] {
        // SAFETY: the caller vouches for it.
        unsafe { slice::from_raw_parts_mut(self.0.add(start), len) }
    }
}

struct Example<F> {
    forms: F,
    input: Buffer<f32>,
    output: Buffer<f32>,
}

impl<F: Forms> Example<F> {
    /// `len` is the length that the kernel was made for.
    fn new(forms: F, len: usize) -> Self {
        Self {
            forms,
            input: numbers(len, 97),
            output: Buffer::from_fn(len, |_| 0.0),
        }
    }

    fn run(&mut self, pool: &mut Pool) {
        let (forms, input, output) = (&self.forms, &*self.input, &mut *self.output);
        // SAFETY: the arrays have the kernel's length, and a pool hands out each index once.
        let pieces = |output: &mut [f32]| unsafe { forms.pieces(input, Raw(output.as_mut_ptr())) };
        match pool {
            Pool::Serial => forms.serial(input, output),
            Pool::Forkpool(Form::Usual) => forms.safe(input, output),
            Pool::Forkpool(Form::Raw) => {
                let (count, task) = pieces(output);
                forkpool::parallelize_1d(count, task);
            }
            Pool::Native(openmp) => {
                let (count, task) = pieces(output);
                openmp.for_each(count, task);
            }
            Pool::Rayon { .. } => forms.rayon(input, output),
            _ => unreachable!("the row runs only on POOLS"),
        }
    }
}

impl<F: Forms> Job for Example<F> {
    fn call(&mut self, pool: &mut Pool) {
        self.run(pool);
        if F::ITERATES {
            mem::swap(&mut self.input, &mut self.output);
        }
    }

    fn check(&mut self, pool: &mut Pool) -> bool {
        let mut expected = vec![0.0; self.output.len()];
        self.forms.serial(&self.input, &mut expected);
        self.output.fill(f32::NAN);
        self.run(pool);
        *self.output == *expected
    }
}

/// Numbers from 1 to 2, which keep every kernel clear of denormals.
fn numbers(len: usize, period: usize) -> Buffer<f32> {
    Buffer::from_fn(len, |i| 1.0 + (i % period) as f32 / period as f32)
}
