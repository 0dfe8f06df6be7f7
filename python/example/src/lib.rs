//! An example Python extension. `docs/python-extensions.md` explains its parts.

use pyo3::prelude::*;

mod loader;
mod loops;
mod worker;

forkpool::python_extension!();

#[pymodule]
mod kernels {
    #[pymodule_export]
    use crate::loader::picture_loader;
    #[pymodule_export]
    use crate::loops::{count_primes, longest_collatz, threads_at_work};
    #[pymodule_export]
    use crate::worker::{count_primes_within, serve};
}
