//! Values that count themselves, to show that each is dropped once.

use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

/// Counts itself in a cell for as long as it lives.
pub struct Live<'a>(pub &'a AtomicIsize);

impl<'a> Live<'a> {
    pub fn new(count: &'a AtomicIsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Live<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

pub fn counts(len: usize) -> Vec<AtomicIsize> {
    (0..len).map(|_| 0.into()).collect()
}

pub fn all_are(counts: &[AtomicIsize], expected: isize) -> bool {
    counts.iter().all(|count| count.load(SeqCst) == expected)
}
