//! The pool's behaviour in one process. Nothing here forks, so it all runs under a sanitizer or an
//! emulator too.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

#[path = "../support/mod.rs"]
mod support;

mod callers;
mod coverage;
mod default_count;
mod executor;
mod guard;
mod host;
mod panics;
mod resize;
mod settings;

#[global_allocator]
static ALLOCATOR: support::Counting = support::Counting;
