//! What a pool is told when it is built.

use std::any::Any;

pub(super) type Handler<T> = Option<Box<dyn Fn(T) + Send + Sync>>;

/// A forked child keeps these.
#[derive(Default)]
pub struct RayonSettings {
    /// 0 for the default.
    pub threads: usize,
    /// 0 for the default of forkpool's own pools.
    pub default_threads: usize,
    pub stack_size: Option<usize>,
    pub is_global: bool,
    /// Whether an outside caller may work in place of one of the threads.
    pub caller_works: bool,
    /// Whether a thread that waits takes any queued work, as rayon's do.
    pub waiters_take_jobs: bool,
    /// Whether the building thread keeps index 0.
    pub use_current_thread: bool,
    /// Whether spawns that ask for the newest job first get the oldest.
    pub always_fifo: bool,
    pub has_spawn_handler: bool,
    pub start_handler: Handler<usize>,
    pub exit_handler: Handler<usize>,
    pub panic_handler: Handler<Box<dyn Any + Send>>,
}

impl RayonSettings {
    /// Whether the program may have prepared the pool's threads, so that no other could do their work.
    pub fn has_prepared_threads(&self) -> bool {
        self.has_spawn_handler
            || self.start_handler.is_some()
            || self.exit_handler.is_some()
            || self.use_current_thread
    }
}
