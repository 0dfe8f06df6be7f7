//! The primitives that the pool is built from: std's, or loom's while its models run.

/// Declares a function that is `const`, except under loom, whose constructors are not.
macro_rules! const_unless_loom {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        #[cfg(not(all(test, loom)))]
        $(#[$attribute])* $visibility const fn $($rest)*
        #[cfg(all(test, loom))]
        $(#[$attribute])* $visibility fn $($rest)*
    };
}
pub(crate) use const_unless_loom;

pub(crate) use std::sync::atomic::{self, AtomicPtr};
