//! An allocator that makes the counts independent of where objects happen to land.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use crate::cache::LINE_SIZE;

/// Starts each object on a new cache line, and never reuses one. A run needs some tens of megabytes.
struct FreshLines;

// SAFETY: the system's allocator meets a stricter layout than was asked for, and leaking is sound.
unsafe impl GlobalAlloc for FreshLines {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match layout.align_to(LINE_SIZE) {
            // SAFETY: the size is the caller's, which is not zero.
            Ok(layout) => unsafe { System.alloc(layout) },
            Err(_) => std::ptr::null_mut(),
        }
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: FreshLines = FreshLines;
