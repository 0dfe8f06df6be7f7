//! Arrays in shared memory.
//!
//! A large array lies alone at the start of a *segment*: a memory file that is sealed in size. A
//! worker's `arena` makes segments and reuses them. `export` passes them to the parent, where
//! `import` maps each one once, and says when the consumer has let go of it.
//!
//! No safe code can write to a segment while another process reads it:
//!
//! - The only writable view is an [`ArrayMut`], which is unique and cannot travel. Freezing it
//!   consumes it.
//! - The arena gets a segment back only when every [`Array`] over it is gone. The exporter holds a
//!   reference for each export, until the parent releases it.
//! - The consumer may write to a segment only if the worker sent it with no other array over it.
//! - A fork copies views without counting them. So a segment that either side held across one is
//!   never used again, and an `ArrayMut` that was held across one is never exported (`forks`).
//! - The parent maps only what is sealed in size, and checks each array's length against that size.
//!   A worker names no offsets.

mod arena;
mod argument;
mod array;
mod export;
mod heap;
mod import;
mod protocol;
#[cfg(test)]
mod tests;

pub(super) use argument::{receive_argument, DatasetArgument};
pub use array::{Array, ArrayMut};
pub(super) use export::SegmentExporter;
pub(super) use heap::making_batch;
pub(super) use import::{attach_copies, unmapped_segments, MemoryBudget, SegmentImporter};
pub use protocol::SharedMemory;
