//! Whether all of a pool's loops are nested.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::fork::Generation;
use crate::runtime::context::run_serially;
use crate::sys;

const UNKNOWN: u8 = 0;
const OFF: u8 = 1;
const ON: u8 = 2;

/// Relaxed throughout: it publishes nothing.
pub(super) struct Nesting(AtomicU8);

impl Nesting {
    pub(super) const fn new() -> Self {
        Self(AtomicU8::new(UNKNOWN))
    }

    pub(super) fn set(&self, nested: bool) {
        self.0.store(if nested { ON } else { OFF }, Relaxed);
    }

    /// The first call settles it from the environment, if it was not set.
    #[inline]
    pub(super) fn is_on(&self) -> bool {
        match self.0.load(Relaxed) {
            UNKNOWN => self.settle(),
            known => known == ON,
        }
    }

    #[cold]
    fn settle(&self) -> bool {
        // Reading the variable allocates.
        if !Generation::current().is_raw() {
            let value = run_serially(|| sys::env::get(c"FORKPOOL_NESTED"));
            let is_on = value.is_some_and(|value| sys::env::trimmed(&value) == "1");
            let _ =
                (self.0).compare_exchange(UNKNOWN, if is_on { ON } else { OFF }, Relaxed, Relaxed);
        }
        self.0.load(Relaxed) == ON
    }
}
