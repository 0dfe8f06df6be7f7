//! The byte stream between a parent and a worker, and the formats that both sides know.

pub(super) mod frame;
pub(super) mod handshake;
pub(super) mod log_record;
pub(super) mod marker;
pub(super) mod send_queue;
pub(super) mod spin;
pub(super) mod thread_share;
pub(super) mod writer;
