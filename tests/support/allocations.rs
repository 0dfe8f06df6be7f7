//! An allocator that counts, for a test binary to install as its global one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static CALLS: AtomicUsize = AtomicUsize::new(0);
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

pub struct Counting;

impl Counting {
    /// How many allocations the process has made.
    pub fn calls() -> usize {
        CALLS.load(Relaxed)
    }

    /// How many bytes are allocated now.
    pub fn live_bytes() -> usize {
        LIVE_BYTES.load(Relaxed)
    }
}

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.fetch_add(1, Relaxed);
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the conditions are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the conditions are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}
