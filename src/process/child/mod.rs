//! The worker's side: what declared functions report through, and the threads that serve them.

pub(super) mod link;
mod logger;
pub(super) mod panic;
pub(super) mod sender;
pub(super) mod stdout;
pub(super) mod watchdog;
