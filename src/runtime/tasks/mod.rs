//! Fork-join: two closures, or any number in a scope.

mod join;
mod scope;

pub(crate) use join::{join, join_serially};
pub use scope::Order;
pub(crate) use scope::TaskScope;
