//! `join`, `scope`, `install` and nested loops. Only the module `forks` forks.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

#[path = "../support/mod.rs"]
mod support;

mod shapes;

mod capacity;
mod controls;
mod executors;
mod forks;
mod install;
mod nesting;
mod panics;
mod progress;
mod quiet;
mod results;
mod waiting;

#[global_allocator]
static ALLOCATOR: support::Counting = support::Counting;
