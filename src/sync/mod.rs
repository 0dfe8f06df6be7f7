//! The primitives that the pool is built from: std's; loom's while its models run; or, under
//! `--cfg instrumented`, those of a simulated machine that counts their use.
//!
//! None of them keeps state outside itself, so a new one is safe in a forked child.

#[cfg(not(instrumented))]
mod futex;
mod padded;
mod parker;
#[cfg_attr(all(test, loom), path = "modelled/mod.rs")]
#[cfg_attr(instrumented, path = "instrumented.rs")]
mod primitives;

pub(crate) use padded::Padded;
pub(crate) use parker::Parker;
pub(crate) use primitives::*;
#[cfg(instrumented)]
pub use primitives::{install, Access, Machine};

/// Locks `mutex`, poisoned or not: this crate's locks guard nothing that a panic can leave torn.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|error| error.into_inner())
}
