//! The functions of `pthreadpool.h` that make, change and destroy a handle.
//!
//! # Safety
//!
//! Each takes a handle that is null or live, and an executor that is null or fit for
//! [`HostExecutor::new`].
#![allow(unsafe_code)]

use std::ffi::c_void;

use forkpool::__capi::is_raw_child;

use crate::boundary::no_unwind;
use crate::executor::{Callbacks, HostExecutor};
use crate::handle::Pthreadpool;

#[no_mangle]
extern "C" fn pthreadpool_create(threads: usize) -> Option<Box<Pthreadpool>> {
    no_unwind(|| Pthreadpool::create(threads, None))
}

#[no_mangle]
unsafe extern "C" fn pthreadpool_create_v2(
    callbacks: Option<&Callbacks>,
    context: *mut c_void,
    threads: usize,
) -> Option<Box<Pthreadpool>> {
    // SAFETY: the caller vouches for the executor.
    let executor = unsafe { HostExecutor::new(callbacks, context) };
    no_unwind(|| Pthreadpool::create(threads, executor))
}

#[no_mangle]
unsafe extern "C" fn pthreadpool_destroy(handle: *mut Pthreadpool) {
    no_unwind(|| {
        // SAFETY: the handle is null or live.
        let created = unsafe { handle.as_ref() }.is_some_and(|handle| !handle.is_global());
        // After a raw fork, freeing may wait for ever for the allocator's lock.
        if created && !is_raw_child() {
            // SAFETY: it is a box from `create`, and the caller has finished with it.
            drop(unsafe { Box::from_raw(handle) });
        }
    });
}

#[no_mangle]
extern "C" fn pthreadpool_get_threads_count(handle: Option<&Pthreadpool>) -> usize {
    no_unwind(|| handle.map_or(1, Pthreadpool::count))
}

#[no_mangle]
extern "C" fn pthreadpool_set_threads_count(handle: Option<&Pthreadpool>, threads: usize) -> usize {
    no_unwind(|| handle.map_or(1, |handle| handle.set_count(threads)))
}

#[no_mangle]
unsafe extern "C" fn pthreadpool_update_executor(
    handle: Option<&Pthreadpool>,
    callbacks: Option<&Callbacks>,
    context: *mut c_void,
) -> bool {
    // SAFETY: the caller vouches for the executor.
    let executor = unsafe { HostExecutor::new(callbacks, context) };
    no_unwind(|| handle.is_some_and(|handle| handle.set_executor(executor)))
}

#[no_mangle]
extern "C" fn pthreadpool_release_executor_threads(handle: Option<&Pthreadpool>) {
    no_unwind(|| handle.map(Pthreadpool::release_executor_threads));
}
