//! The safe loops, without forks: so these also run under an emulator.

#[path = "../support/mod.rs"]
mod support;

mod cases;
mod live;

#[cfg(feature = "ndarray")]
mod arrays;
mod collecting;
mod consuming;
mod controls;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod denormals;
mod failing;
mod first_item;
mod fork_local;
mod grids;
mod matrices;
mod reducing;
mod scratch;
mod slices;
mod spellings;
mod tree_reducing;
