//! Sources say what a loop's items are; a [`Loop`] says how to run them.

mod adapt;
mod buffer;
mod collect;
mod reduce;
mod run;
mod scratch;
mod shortcuts;
mod source;

pub use run::{over, Loop};
pub use scratch::{Scratch, ScratchGuard};
pub use shortcuts::{parallelize_1d, parallelize_1d_tile_1d, parallelize_chunks_mut};
pub use source::adapters::{Mapped, WithThread};
#[cfg(feature = "ndarray")]
pub use source::arrays::{array_tiles, array_tiles_mut, axis_chunks, axis_chunks_mut};
pub use source::convert::IntoSource;
pub use source::grid::{dynamic_tiles, grid, indices, tiles, Tile};
pub use source::matrix::{rows, rows_mut, tiles_mut, TileMut};
pub use source::owned::into_elements;
pub use source::slices::{
    chunks, chunks_exact, chunks_exact_mut, chunks_mut, elements, elements_mut,
};
pub use source::{Indexed, Items, Source};
