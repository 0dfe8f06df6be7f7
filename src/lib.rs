//! A data-parallel thread pool that keeps working after `fork()`.

#[macro_use]
mod sys;

mod error;
mod fork;
mod loops;
mod pool;
mod schedule;
mod sync;
mod team;

pub use error::{Error, MAX_THREADS};
pub use fork::ForkLocal;
pub use loops::*;
pub use pool::{
    available_threads, env_thread_count, global, no_pool, set_child_thread_count, set_thread_count,
    shutdown, thread_count, with_max_threads, NoPoolGuard, Pool, PoolBuilder,
};
pub use team::Thread;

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
