//! Any shared library with pthreadpool's interface.
#![allow(unsafe_code)]

use crate::sys::Library;
use std::ffi::c_void;

type Handle = *mut c_void;
type Context = *const c_void;
type Task = extern "C" fn(Context, usize);
type TileTask = extern "C" fn(Context, usize, usize);

/// A pool that lives to the end of the process.
#[derive(Clone, Copy)]
pub struct Pthreadpool {
    handle: Handle,
    items: unsafe extern "C" fn(Handle, Task, Context, usize, u32),
    tiles: unsafe extern "C" fn(Handle, TileTask, Context, usize, usize, u32),
}

// SAFETY: the interface lets any thread call a pool, and serialises the calls.
unsafe impl Send for Pthreadpool {}

impl Pthreadpool {
    pub fn start(path: &str, threads: usize) -> Result<Self, String> {
        // SAFETY: this is the type that pthreadpool.h declares.
        let handle = unsafe {
            let create: unsafe extern "C" fn(usize) -> Handle =
                Library::open(path)?.function(c"pthreadpool_create")?;
            create(threads)
        };
        if handle.is_null() {
            return Err("pthreadpool_create returned null".into());
        }
        let functions = Self::without_threads(path)?;
        Ok(Self {
            handle,
            ..functions
        })
    }

    /// The null handle, with which the library runs a plain loop on the caller.
    pub fn without_threads(path: &str) -> Result<Self, String> {
        let library = Library::open(path)?;
        // SAFETY: these are the types that pthreadpool.h declares.
        unsafe {
            Ok(Self {
                items: library.function(c"pthreadpool_parallelize_1d")?,
                tiles: library.function(c"pthreadpool_parallelize_1d_tile_1d")?,
                handle: std::ptr::null_mut(),
            })
        }
    }

    pub fn parallelize_1d<F: Fn(usize) + Sync>(self, range: usize, task: F) {
        extern "C" fn call<F: Fn(usize)>(task: Context, index: usize) {
            // SAFETY: the context is the `F` below, which outlives the loop.
            unsafe { (*task.cast::<F>())(index) }
        }
        // SAFETY: the handle is live, and the context is what `call` expects.
        unsafe { (self.items)(self.handle, call::<F>, (&raw const task).cast(), range, 0) }
    }

    pub fn parallelize_1d_tile_1d<F>(self, range: usize, tile: usize, task: F)
    where
        F: Fn(usize, usize) + Sync,
    {
        extern "C" fn call<F: Fn(usize, usize)>(task: Context, start: usize, len: usize) {
            // SAFETY: the context is the `F` below, which outlives the loop.
            unsafe { (*task.cast::<F>())(start, len) }
        }
        let context = (&raw const task).cast();
        // SAFETY: the handle is live, and the context is what `call` expects.
        unsafe { (self.tiles)(self.handle, call::<F>, context, range, tile, 0) }
    }
}
