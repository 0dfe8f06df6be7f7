//! Carries any serde type.
//!
//! Each value starts with a tag, and fields and variants go by name, so untagged enums,
//! flattened structs and skipped fields all work. The format is our own because the usual ones that
//! describe themselves read `Some(None)` and `Some(())` back as `None`.
//!
//! The rules by which a value is read are frozen: `Serde` documents them, and they get no new cases.

mod depth;
mod error;
mod key;
mod read;
mod tag;
mod wrapper;
mod write;

pub use wrapper::Serde;
