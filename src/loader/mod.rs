//! Loads batches of training data in worker processes.
//!
//! ```
//! use forkpool::loader::{Array, ArrayMut, Dataset, DatasetError, Loader};
//!
//! forkpool::dataset_fn! {
//!     /// Each worker runs this, to build its own dataset.
//!     fn ramps(len: usize) -> Result<Dataset<(Array<f32>, Vec<usize>)>, DatasetError> {
//!         Ok(Dataset::in_batches(len, |keys| {
//!             // This is shared memory, which the consumer reads where it lies.
//!             let mut rows = ArrayMut::for_overwrite(keys.len() * 4096);
//!             for (row, key) in rows.chunks_mut(4096).zip(keys) {
//!                 row.fill(key.index() as f32);
//!             }
//!             Ok((rows.freeze(), keys.iter().map(|key| key.index()).collect()))
//!         }))
//!     }
//! }
//!
//! let mut loader = Loader::builder(ramps, &100)
//!     .batch_size(8)
//!     .shuffle(true)
//!     .workers(2)
//!     .build()?;
//! for epoch in 0..3 {
//!     for batch in loader.epoch(epoch) {
//!         let (rows, indices) = batch?;
//!         assert_eq!(rows[0], indices[0] as f32);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The workers are those of [`invoke`](crate::invoke): this program run again, and taken over
//! before `main`. They see nothing that `main` has set up.

mod builder;
mod dataset;
pub(crate) mod declare;
mod dispatch;
mod error;
mod failure;
mod fetcher;
mod handle;
mod info;
mod iter;
mod key;
mod memory;
mod order;
mod position;
mod protocol;
mod resume;
mod seeds;
pub(crate) mod serve;
mod settings;
mod shard;
mod skip;
pub(crate) mod space;
mod stack;
mod stream;

pub use builder::LoaderBuilder;
pub use dataset::Dataset;
pub use declare::DatasetFn;
pub use error::LoadError;
pub use failure::DatasetError;
pub use handle::Loader;
pub use info::{worker_info, WorkerInfo};
pub use iter::{Batches, Epoch, Next};
pub use key::Key;
pub use memory::{Array, ArrayMut, SharedMemory};
pub use position::{ParsePositionError, Position};
pub use seeds::worker_state;
pub use shard::ShardRemainder;
pub use skip::SkippedSample;
pub use space::shared_memory_space;
