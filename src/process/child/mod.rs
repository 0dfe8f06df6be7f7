//! The worker's side: the loop that runs declared functions, and what they report through.

pub(super) mod link;
mod logger;
pub(super) mod panic;
mod sender;
pub(super) mod serve;
mod stdout;
pub(super) mod watchdog;
