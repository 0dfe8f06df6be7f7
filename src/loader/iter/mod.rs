//! The iterators over a loader's batches: one that borrows it for an epoch, and one that owns it.

mod batches;
mod cursor;
mod epoch;

pub use batches::Batches;
pub use cursor::Next;
pub use epoch::Epoch;
