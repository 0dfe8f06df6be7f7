//! The loops that are timed, with their data.

pub mod examples;
pub mod fib;
mod fill;
mod nested;
mod pipeline;
mod program;
mod reduce;
mod saxpy;
mod work;

pub use fib::Fib;
pub use fill::Fill;
pub use nested::Nested;
pub use pipeline::Pipeline;
pub use program::{Program, Step, SITES};
pub use reduce::ReduceVectors;
pub use saxpy::Saxpy;
pub use work::{Chains, Empty, Work};

use crate::pools::Pool;

pub trait Job: Send {
    /// The call that is timed.
    fn call(&mut self, pool: &mut Pool);

    /// Makes one more call, on fresh output, and tells whether the result is right.
    fn check(&mut self, pool: &mut Pool) -> bool;

    /// What the time of a call is divided by, for a job that reports the mean of its loops.
    fn divisor(&self) -> usize {
        1
    }
}
