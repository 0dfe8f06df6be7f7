//! What the `rayon-core` package builds on: pools whose threads have indices, and that take jobs which
//! no one waits for. None of this is forkpool's public interface. See `docs/internals/rayon.md`.
//!
//! A module uses only those in the rows above its own, and those before it in its row:
//!
//! | Modules | Job |
//! |---|---|
//! | `settings`, `jobs`, `turns`, `standby`, `outside_wait`, `team` | What a pool's threads share. |
//! | `thread`, `spare`, `sleep`, `source` | What one of them does besides the runtime's work. |
//! | `scope`, `call` | The operations of rayon's interface. |
//! | `life`, `pool` | Starting a pool's threads, in each process. |
#![allow(missing_docs, missing_debug_implementations)]

mod call;
mod jobs;
mod life;
#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, loom))]
mod ordering_models;
mod outside_wait;
#[cfg(not(all(test, loom)))]
mod pool;
mod scope;
mod settings;
mod sleep;
mod source;
mod spare;
mod standby;
mod team;
mod thread;
mod turns;

pub use call::{join, YieldTo};
#[cfg(not(all(test, loom)))]
pub use pool::{environment_number, RayonPool, ThreadStart, MAX_THREADS};
pub use scope::RayonScope;
pub use settings::RayonSettings;
pub use team::RayonTeam;

pub use crate::runtime::Order;
