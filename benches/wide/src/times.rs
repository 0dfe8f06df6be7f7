//! What each step takes on the simulated machine, in nanoseconds. These are round figures for a large
//! server. They decide the order of events, and are no measurement.

/// An access to a line that the thread's own cache has.
pub const HIT: u64 = 1;
/// Fetching a line from another core.
pub const MISS: u64 = 100;
/// How long one reader, or one writer, keeps the next thread from fetching the same line. This is what
/// makes a line that many threads write slow.
pub const READ_OCCUPANCY: u64 = 5;
pub const WRITE_OCCUPANCY: u64 = 50;
/// A spinning thread's pause, with the rest of its turn round the loop.
pub const PAUSE: u64 = 80;
/// A yield, when no other thread wants the core.
pub const YIELD: u64 = 500;
/// What a wake-up costs the thread that sends it.
pub const WAKE_CALL: u64 = 3_000;
/// From a wake-up, a timeout or a thread's creation until that thread runs.
pub const WAKE_LATENCY: u64 = 50_000;
/// What starting a thread costs its parent.
pub const SPAWN_CALL: u64 = 15_000;
/// A simulation that lasts longer than this is taken to hang.
pub const LIMIT: u64 = 1_000_000_000;
