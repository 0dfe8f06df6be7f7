//! The parent's side: starting workers, sending to them, and waiting for their events.

mod deadline;
pub(super) mod launcher;
pub(super) mod options;
pub(super) mod shortage;
mod stderr;
pub(super) mod wait;
pub(super) mod worker;
