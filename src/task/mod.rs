//! Fork-join: [`join`] and [`scope`].

mod join;
mod scope;

pub use join::join;
pub use scope::{scope, Scope};
