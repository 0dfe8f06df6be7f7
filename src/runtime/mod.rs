//! A team of workers, and the two kinds of work that they do: loops and tasks.
//!
//! Start with `docs/internals/scheduler.md`. It has a glossary, follows one call through these modules,
//! and says why no wake-up is lost.
//!
//! A module uses only those in the rows above its own, and those before it in its row:
//!
//! | Modules | Job |
//! |---|---|
//! | `cap`, `source`, `config`, `spin`, `panic`, `latch`, `loop_body` | Small parts. |
//! | `frame`, `deque`, `queue`, `place` | Tasks, and where a thread keeps them for others to find. |
//! | `loop_slot`, `slots`, `sleep`, `team` | What a team's threads share. |
//! | `context`, `steal`, `wait`, `watch` | What one thread is doing, and how it finds work or waits. |
//! | `join`, `scope` | Fork-join. |
//! | `loop_share`, `loop_search`, `worker` | A worker's life. |
//! | `start`, `executor`, `lease` | How threads come into a team. |
//! | `loops` | A loop, as its caller runs it. |

mod cap;
mod config;
pub(crate) mod context;
mod deque;
mod executor;
mod frame;
mod join;
mod latch;
mod lease;
mod loop_body;
mod loop_search;
mod loop_share;
mod loop_slot;
mod loops;
mod panic;
mod place;
mod queue;
mod scope;
mod sleep;
mod slots;
mod source;
mod spin;
mod start;
mod steal;
mod team;
#[cfg(all(test, loom))]
pub(crate) mod tests;
mod wait;
mod watch;
mod worker;

pub(crate) use cap::ThreadKey;
pub(crate) use config::{Config, Executor, SpinTime, ThreadConfig, ThreadSource};
pub(crate) use frame::Env;
pub(crate) use join::{join, join_serially};
pub(crate) use lease::Lease;
pub(crate) use loop_body::LoopBody;
pub use loop_body::Thread;
pub(crate) use loops::{run_as_caller, run_in_task, LoopOptions, LoopRequest, LoopResult};
pub(crate) use panic::run_task;
pub use queue::Order;
pub(crate) use queue::Task;
pub use scope::TaskScope;
pub(crate) use slots::FIXED_SLOTS;
pub(crate) use source::{Occasion, WorkSource};
pub(crate) use spin::Spinner;
pub(crate) use start::join_threads;
pub(crate) use steal::{Reach, Thief};
pub(crate) use team::Team;
pub(crate) use worker::run_worker;
