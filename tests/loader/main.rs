//! The loader, as its users meet it. One binary holds all the modules, to keep builds short.
#![cfg(all(feature = "loader", target_os = "linux", not(loom)))]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

#[path = "../support/mod.rs"]
mod support;

mod datasets;
#[allow(dead_code)]
#[path = "../invoker/processes.rs"]
mod processes;
#[path = "../invoker/seccomp.rs"]
mod seccomp;

mod arguments;
mod batches;
mod epochs;
mod failures;
mod fallback;
mod fatal_samples;
mod leaks;
mod lifetime;
mod owning;
mod prefetch;
mod resources;
mod resuming;
mod seeds;
mod settings;
mod shards;
mod shared_memory;
mod skipping;
mod streams;
mod timeouts;
mod writing;

#[global_allocator]
static ALLOCATOR: support::Counting = support::Counting;
