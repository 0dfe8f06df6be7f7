//! `y += a * x`, in tiles.
#![allow(unsafe_code)]

use super::Job;
use crate::pools::{Kernel, Pool};
use crate::sys::Buffer;
use std::{ffi::CStr, hint::black_box, slice};

const A: f32 = 0.5;

pub struct Saxpy {
    x: Buffer<f32>,
    y: Buffer<f32>,
    tile: usize,
}

impl Saxpy {
    pub fn new(len: usize, tile: usize) -> Self {
        let x = Buffer::from_fn(len, |i| (i as u16) as f32 + 1.0);
        Self {
            x,
            y: Buffer::from_fn(len, |_| 0.0),
            tile,
        }
    }
}

impl Job for Saxpy {
    fn call(&mut self, pool: &mut Pool) {
        let (len, tile) = (self.x.len(), self.tile);
        let kernel = Tiles::new(A, &self.x, &mut self.y, tile);
        // SAFETY: both arrays are borrowed for the call, and a pool's tiles are disjoint.
        let task = move |start, len| unsafe { kernel.run(start, len) };
        match pool {
            Pool::Forkpool(_) => forkpool::parallelize_1d_tile_1d(len, tile, task),
            Pool::Pthreadpool(pool) => pool.parallelize_1d_tile_1d(len, tile, task),
            // SAFETY: both arrays have `len` elements, and are borrowed for the call.
            _ => unsafe { pool.run(kernel) },
        }
    }

    fn check(&mut self, pool: &mut Pool) -> bool {
        self.y.fill(1.0);
        self.call(pool);
        // Without an early exit, this vectorises.
        let pairs = self.x.iter().zip(self.y.iter());
        pairs.fold(true, |right, (x, &y)| right & (y == 1.0 + A * x))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tiles {
    items: usize,
    len: usize,
    tile: usize,
    x: *const f32,
    y: *mut f32,
    a: f32,
    saxpy: unsafe extern "C" fn(f32, *const f32, *mut f32, usize),
}

// SAFETY: an item writes only its own tile.
unsafe impl Send for Tiles {}
// SAFETY: as for `Send`.
unsafe impl Sync for Tiles {}

impl Tiles {
    pub fn new(a: f32, x: &[f32], y: &mut [f32], tile: usize) -> Self {
        assert_eq!(x.len(), y.len());
        Self {
            items: x.len().div_ceil(tile),
            len: x.len(),
            tile,
            x: x.as_ptr(),
            y: y.as_mut_ptr(),
            a: black_box(a),
            saxpy: black_box(saxpy),
        }
    }

    /// # Safety
    ///
    /// The elements are in range, and this thread alone has them.
    #[inline(always)]
    unsafe fn run(self, start: usize, len: usize) {
        // SAFETY: the caller vouches for the elements.
        unsafe { (self.saxpy)(self.a, self.x.add(start), self.y.add(start), len) }
    }
}

/// The inner loop that every pool calls. It is compiled once, because rustc's and gcc's versions
/// differ by a tenth, and that would count against a pool.
///
/// # Safety
///
/// Both arrays have `len` elements, and this thread alone has `y`.
unsafe extern "C" fn saxpy(a: f32, x: *const f32, y: *mut f32, len: usize) {
    // As arguments, the slices are known not to overlap.
    fn on_slices(a: f32, x: &[f32], y: &mut [f32]) {
        for (y, x) in y.iter_mut().zip(x) {
            *y += a * x;
        }
    }
    // SAFETY: the caller vouches for the elements.
    unsafe {
        on_slices(
            a,
            slice::from_raw_parts(x, len),
            slice::from_raw_parts_mut(y, len),
        )
    }
}

// SAFETY: `Saxpy` in native/kernels.h has the same fields.
unsafe impl Kernel for Tiles {
    const NATIVE: &'static CStr = c"peers_saxpy";

    fn items(self) -> usize {
        self.items
    }

    #[inline(always)]
    unsafe fn item(self, index: usize) {
        let start = index * self.tile;
        // SAFETY: the tile is in range, and this thread alone has it.
        unsafe { self.run(start, self.tile.min(self.len - start)) }
    }
}
