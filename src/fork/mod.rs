//! Noticing forks, and state that a child leaks and builds anew.
//!
//! `check.rs` is the public module `fork_check`, which the crate root declares.

mod cell;
pub(crate) mod chain;
mod counts;
mod generation;
mod generation_word;
mod guard;
pub(crate) mod hooks;
#[cfg(all(test, loom))]
mod models;
pub(crate) mod watch;

pub use cell::ForkLocal;
pub(crate) use generation::Generation;
pub(crate) use guard::ForkGuard;
