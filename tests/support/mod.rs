//! What the test files share: a process per test, real forks, and seeded random numbers.
#![allow(dead_code, unused_imports, unused_macros, unsafe_code)]

mod forking;
mod isolation;
mod random;

pub use forking::{fork, in_child, Child, Ending};
pub(crate) use isolation::isolated;
pub use isolation::{run_isolated, wait_until};
pub use random::Random;
