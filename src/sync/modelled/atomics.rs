//! loom's atomics, whose loads a model can keep from seeing stale values.
//!
//! loom tries each value that a load could see, and a whole call loads dozens of hints. Without that,
//! a model can afford more threads or preemptions. It still finds races on plain memory, since a load
//! keeps its ordering; but not a missing fence.

use std::cell::Cell;
use std::ops::Deref;

use loom::sync::atomic::{self, Ordering};

std::thread_local!(static SEES_STALE: Cell<bool> = const { Cell::new(true) });

/// It holds for the rest of this execution.
pub(crate) fn allow_stale_loads(allow: bool) {
    SEES_STALE.set(allow);
}

/// `$unused` is a value that is never stored. An exchange that expects it only reads the latest.
macro_rules! wrap {
    ($name:ident $(<$pointee:ident>)?, $value:ty, $unused:expr) => {
        pub(crate) struct $name$(<$pointee>)?(atomic::$name$(<$pointee>)?);

        impl$(<$pointee>)? $name$(<$pointee>)? {
            pub(crate) fn new(value: $value) -> Self {
                Self(atomic::$name::new(value))
            }

            pub(crate) fn load(&self, order: Ordering) -> $value {
                match SEES_STALE.get() {
                    true => self.0.load(order),
                    false => (self.0.compare_exchange($unused, $unused, order, order))
                        .unwrap_or_else(|latest| latest),
                }
            }
        }

        impl$(<$pointee>)? Default for $name$(<$pointee>)? {
            fn default() -> Self {
                Self(atomic::$name::default())
            }
        }

        impl$(<$pointee>)? Deref for $name$(<$pointee>)? {
            type Target = atomic::$name$(<$pointee>)?;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    };
}

wrap!(AtomicU32, u32, u32::MAX - 1);
wrap!(AtomicU64, u64, u64::MAX - 1);
wrap!(AtomicUsize, usize, usize::MAX - 1);
wrap!(
    AtomicPtr<T>,
    *mut T,
    std::ptr::null_mut::<T>().wrapping_byte_sub(1)
);

/// A number, because a `bool` has no unused value.
#[derive(Default)]
pub(crate) struct AtomicBool(AtomicU32);

impl AtomicBool {
    pub(crate) fn new(value: bool) -> Self {
        Self(AtomicU32::new(value.into()))
    }

    pub(crate) fn load(&self, order: Ordering) -> bool {
        self.0.load(order) != 0
    }

    pub(crate) fn store(&self, value: bool, order: Ordering) {
        self.0.store(value.into(), order);
    }

    pub(crate) fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value.into(), order) != 0
    }

    pub(crate) fn compare_exchange(
        &self,
        old: bool,
        new: bool,
        success: Ordering,
        failure: Ordering,
    ) -> Result<bool, bool> {
        let result = (self.0).compare_exchange(old.into(), new.into(), success, failure);
        result.map(|_| old).map_err(|_| !old)
    }
}
