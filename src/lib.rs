//! A data-parallel thread pool that keeps working after `fork()`.
#![allow(dead_code)]

#[macro_use]
mod sys;

mod fork;
mod sync;

pub use fork::ForkLocal;

#[cfg(all(feature = "invoke", not(loom)))]
linux_only! {
    pub mod invoke;
    mod process;

    /// What the declaring macros expand to. Not part of the public interface.
    #[doc(hidden)]
    pub mod __process {
        pub use crate::process::{serve_before_main, Declaration, Link, Message};
    }
}
