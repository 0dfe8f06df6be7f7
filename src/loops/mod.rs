//! Sources say what a loop's items are; a [`Loop`] says how to run them.

mod adapters;
#[cfg(feature = "ndarray")]
mod arrays;
mod collect;
mod fronts;
mod grid;
mod matrix;
mod odometer;
mod rack;
mod reduce;
mod run;
mod scratch;
mod slices;
mod source;

pub use adapters::WithThread;
#[cfg(feature = "ndarray")]
pub use arrays::{array_tiles, array_tiles_mut, axis_chunks, axis_chunks_mut};
pub use fronts::{parallelize_1d, parallelize_1d_tile_1d, parallelize_chunks_mut};
pub use grid::{dynamic_tiles, grid, indices, tiles, Tile};
pub use matrix::{rows, rows_mut, tiles_mut, TileMut};
pub use run::{over, Loop};
pub use scratch::{Scratch, ScratchGuard};
pub use slices::{chunks, chunks_mut, elements, elements_mut};
pub use source::{Indexed, Items, Source};
