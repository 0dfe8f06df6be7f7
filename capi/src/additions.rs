//! The functions of `forkpool.h`, which documents them.
#![allow(unsafe_code)] // Only to export them.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ptr;

use forkpool::{Error, NoPoolGuard};

use crate::boundary::no_unwind;
use crate::handle::{self, Pthreadpool};

pub(crate) const OK: c_int = 0;
const TOO_MANY_THREADS: c_int = 1;
const INSIDE_TASK: c_int = 2;
pub(crate) const OTHER_ERROR: c_int = -1;

thread_local! {
    // Neither has a destructor, whose registration would allocate.
    /// How many times C has entered the guard on this thread, and not left.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// The Rust guard, which is held while `DEPTH` is above zero.
    static GUARD: Cell<Option<ManuallyDrop<NoPoolGuard>>> = const { Cell::new(None) };
}

/// A `pthreadpool_t` for [the global pool](forkpool::global), to pass to C kernels.
///
/// It is null while this thread holds a [`no_pool`](forkpool::no_pool) guard, which such kernels
/// take to mean "run serially". Otherwise it is valid for ever, across resizes and forks, and need
/// not be destroyed.
///
/// Kernels size their scratch memory from a handle's thread count, so a handle keeps the count that
/// the pool had when it was fetched, and uses no more threads than that. After the pool has grown,
/// fetch a new one.
///
/// ```
/// assert!(!pthreadpool::global().is_null());
/// let _guard = forkpool::no_pool();
/// assert!(pthreadpool::global().is_null());
/// ```
pub fn global() -> *mut Pthreadpool {
    match forkpool::__capi::is_guarded() {
        true => ptr::null_mut(),
        false => ptr::from_ref(Pthreadpool::global()).cast_mut(),
    }
}

#[no_mangle]
extern "C" fn forkpool_global() -> *mut Pthreadpool {
    no_unwind(global)
}

#[no_mangle]
extern "C" fn forkpool_no_pool_enter() {
    no_unwind(|| {
        if DEPTH.replace(DEPTH.get().saturating_add(1)) == 0 {
            GUARD.set(Some(ManuallyDrop::new(forkpool::no_pool())));
        }
    });
}

#[no_mangle]
extern "C" fn forkpool_no_pool_leave() {
    no_unwind(|| {
        if DEPTH.replace(DEPTH.get().saturating_sub(1)) == 1 {
            drop(GUARD.take().map(ManuallyDrop::into_inner));
        }
    });
}

#[no_mangle]
extern "C" fn forkpool_thread_count() -> usize {
    no_unwind(|| forkpool::global().thread_count())
}

#[no_mangle]
extern "C" fn forkpool_set_thread_count(threads: usize) -> c_int {
    no_unwind(|| match forkpool::global().set_thread_count(threads) {
        Ok(()) => OK,
        Err(Error::TooManyThreads { .. }) => TOO_MANY_THREADS,
        Err(Error::InsideTask) => INSIDE_TASK,
        Err(_) => OTHER_ERROR,
    })
}

#[no_mangle]
extern "C" fn forkpool_shutdown() {
    no_unwind(|| forkpool::global().shutdown());
}

#[no_mangle]
extern "C" fn forkpool_set_lock_elision(enabled: c_int) {
    handle::set_lock_elision(enabled != 0);
}

#[no_mangle]
extern "C" fn forkpool_thread_limit() -> usize {
    forkpool::__capi::thread_limit()
}

#[no_mangle]
extern "C" fn forkpool_set_thread_limit(threads: usize) {
    forkpool::__capi::set_thread_limit(threads);
}

#[no_mangle]
extern "C" fn forkpool_stop_idle_threads_before_fork() {
    no_unwind(forkpool::__capi::stop_idle_threads_before_fork);
}
