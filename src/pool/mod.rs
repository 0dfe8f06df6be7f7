//! `Pool`, its builder, the global pool and the guard.

mod builder;
mod call;
mod context;
mod count;
mod creator;
mod global;
mod handle;
pub(crate) mod idle;
#[cfg(all(test, loom))]
mod models;
mod nesting;
mod registry;
mod retirement;
mod settings;

pub use builder::PoolBuilder;
pub(crate) use call::{run_first_task, run_loop};
pub use context::{
    as_task, is_guarded, is_inside, no_pool, set_thread_limit, thread_limit, with_max_threads,
    NoPoolGuard,
};
pub use count::env_thread_count;
pub(crate) use count::follow_omp_num_threads;
pub use global::{
    available_threads, global, set_child_thread_count, set_thread_count, shutdown, thread_count,
};
pub use handle::Pool;
#[cfg(not(all(test, loom)))]
pub(crate) use {
    count::{chosen as chosen_count, default as default_count},
    creator::Creator,
    global::capped_as_child,
    settings::{spin_from_environment, stack_size_here},
};
