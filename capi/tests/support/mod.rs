//! What the test files share.
#![allow(dead_code, unused_imports, unused_macros, unsafe_code)]

pub mod c;
pub mod entry_points;
pub mod machine;

#[path = "../../../tests/support/forking.rs"]
mod forking;
#[path = "../../../tests/support/isolation.rs"]
mod isolation;
#[path = "../../../tests/support/random.rs"]
mod random;
#[path = "../../../tests/support/threads.rs"]
pub mod threads;

pub use forking::{fork, in_child, Child, Ending};
pub(crate) use isolation::isolated;
pub use isolation::{note_skipped, run_isolated, wait_until};
pub use random::Random;
