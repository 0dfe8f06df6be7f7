//! Acts as jemalloc does when it loads after us: its lock is held across each fork, and a thread
//! that has allocated needs the lock to end.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

static IS_LOCKED: AtomicBool = AtomicBool::new(false);
static KEY: AtomicU32 = AtomicU32::new(0);

extern "C" fn lock() {
    while IS_LOCKED.swap(true, SeqCst) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

extern "C" fn unlock() {
    IS_LOCKED.store(false, SeqCst);
}

extern "C" fn return_cache(_: *mut c_void) {
    lock();
    unlock();
}

pub fn load() {
    // SAFETY: the key is writable, and the functions are safe.
    unsafe {
        libc::pthread_key_create(KEY.as_ptr(), Some(return_cache));
        libc::pthread_atfork(Some(lock), Some(unlock), Some(unlock));
    }
}

pub fn allocate() {
    // SAFETY: `load` made the key, and the value is never read.
    unsafe { libc::pthread_setspecific(KEY.load(SeqCst), KEY.as_ptr().cast()) };
}
