//! What the test files share: a process per test, real forks, and seeded random numbers.
#![allow(dead_code, unused_imports, unused_macros, unsafe_code)]

mod allocations;
mod forking;
mod isolation;
mod limits;
mod random;
mod rounding;
mod threads;

pub use allocations::Counting;
pub use forking::{fork, fork_capturing, in_child, Child, Ending};
pub(crate) use isolation::isolated;
pub use isolation::{gvisor_lacks, note_skipped, run_isolated, wait_until};
pub use limits::{address_space_in_use, set_limit};
pub use random::Random;
#[cfg(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))]
pub use rounding::Rounding;
pub use threads::*;
