//! A data-parallel thread pool that keeps working after `fork()`.
#![allow(dead_code)]

#[macro_use]
mod sys;

mod fork;
mod sync;

pub use fork::ForkLocal;
