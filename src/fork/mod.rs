//! Noticing forks, and state that a child leaks and builds anew.
//!
//! `check.rs` is the public module `fork_check`, which the crate root declares.

mod cell;
#[cfg(all(target_os = "linux", feature = "invoke", not(loom)))]
pub(crate) mod chain;
mod generation;
#[cfg(all(target_os = "linux", feature = "invoke", not(loom)))]
pub(crate) mod hooks;

pub use cell::ForkLocal;
pub(crate) use generation::Generation;
