//! Noticing forks, and state that a child leaks and builds anew.

mod cell;
mod generation;

pub use cell::ForkLocal;
pub(crate) use generation::Generation;
