//! How values become bytes and come back.
//!
//! Both ends are the same build on the same machine, so the format carries no types and no
//! version, and is never stored. Every value takes at least one byte, which bounds the work that
//! a damaged count can cause by the size of the message.

mod buffer;
mod codec;
mod decoder;
mod encoder;
#[cfg(feature = "serde")]
pub(super) mod serde;
mod stack;
#[cfg(test)]
mod tests;
mod values;

pub(super) use buffer::reserve;
#[cfg(feature = "loader")]
pub(crate) use buffer::{try_copy, MessageAttachment};
pub(crate) use codec::struct_codecs;
pub use codec::{Codec, Wire};
pub use decoder::Decoder;
pub use encoder::Encoder;
pub(crate) use stack::{with_stack_for, with_stack_for_call};
