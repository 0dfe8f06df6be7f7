//! A replacement for `rayon-core` 1.13 whose pools keep working, at full width, after `fork()`.
//!
//! **This is not the rayon project's crate.** It offers the same interface on forkpool's runtime,
//! and takes the original's place in a build through a patch:
//!
//! ```toml
//! [patch.crates-io]
//! rayon-core = { path = "forkpool/rayon-core" }
//! ```
//!
//! [`ThreadPool::FORK_SAFE`] checks that the patch is in effect. forkpool's `docs/rayon.md` is the
//! manual, and lists where the two cores differ.
//!
//! The free functions use *the current pool*: the one that the calling thread works in, or else
//! the global pool, which is built on first use.
//!
//! ```
//! let (left, right) = rayon_core::join(|| 1 + 1, || "two");
//! assert_eq!((left, right), (2, "two"));
//! ```

#[cfg(target_family = "wasm")]
compile_error!(
    "forkpool's rayon-core does not support WebAssembly: build for it without the patch"
);

mod broadcast;
mod builder;
mod configuration;
mod current;
mod environment;
mod error;
mod global;
mod join;
mod pool;
mod scope;
mod thread;

pub use broadcast::BroadcastContext;
pub use builder::ThreadPoolBuilder;
#[allow(deprecated)]
pub use configuration::{initialize, Configuration};
pub use current::*;
pub use error::ThreadPoolBuildError;
pub use join::{join, join_context, FnContext};
pub use pool::ThreadPool;
pub use scope::{Scope, ScopeFifo};
pub use thread::ThreadBuilder;
