//! The C interface as a Rust client of the rlib declares it, and a handle that wraps it.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::Mutex;

use pthreadpool::Pthreadpool;

use super::wait_until;

pub const YIELD_WORKERS: u32 = 2;
pub const DONT_SPIN_WORKERS: u32 = 4;

pub type ExecutorTask = unsafe extern "C" fn(*mut c_void);

#[repr(C)]
pub struct Callbacks {
    pub num_threads: Option<extern "C" fn(*mut c_void) -> c_int>,
    pub schedule: Option<extern "C" fn(*mut c_void, *mut c_void, ExecutorTask)>,
}

#[allow(improper_ctypes)] // The handle is opaque.
extern "C" {
    fn pthreadpool_create(threads: usize) -> *mut Pthreadpool;
    fn pthreadpool_create_v2(
        executor: Option<&Callbacks>,
        context: *mut c_void,
        threads: usize,
    ) -> *mut Pthreadpool;
    fn pthreadpool_destroy(pool: *mut Pthreadpool);
    fn pthreadpool_get_threads_count(pool: *mut Pthreadpool) -> usize;
    fn pthreadpool_set_threads_count(pool: *mut Pthreadpool, threads: usize) -> usize;
    fn pthreadpool_update_executor(
        pool: *mut Pthreadpool,
        executor: Option<&Callbacks>,
        context: *mut c_void,
    ) -> bool;
    fn pthreadpool_release_executor_threads(pool: *mut Pthreadpool);
    fn pthreadpool_parallelize_1d_with_thread(
        pool: *mut Pthreadpool,
        task: extern "C" fn(*const c_void, usize, usize),
        context: *const c_void,
        range: usize,
        flags: u32,
    );
    pub fn forkpool_global() -> *mut Pthreadpool;
    pub fn forkpool_no_pool_enter();
    pub fn forkpool_no_pool_leave();
    pub fn forkpool_thread_count() -> usize;
    pub fn forkpool_set_thread_count(threads: usize) -> c_int;
    pub fn forkpool_shutdown();
    pub fn forkpool_set_lock_elision(enabled: c_int);
}

/// A null or live handle, which a drop destroys.
pub struct Handle(pub *mut Pthreadpool);

// SAFETY: any thread may use a handle.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(ptr::null_mut());

    pub fn new(threads: usize) -> Self {
        // SAFETY: it takes no pointers.
        Self(unsafe { pthreadpool_create(threads) })
    }

    pub fn global() -> Self {
        Self(pthreadpool::global())
    }

    /// # Safety
    ///
    /// The callbacks may be called with `context` until the handle lets go of them.
    pub unsafe fn lent(executor: Option<&Callbacks>, context: *mut c_void, threads: usize) -> Self {
        // SAFETY: the conditions are the same.
        Self(unsafe { pthreadpool_create_v2(executor, context, threads) })
    }

    /// # Safety
    ///
    /// As for `lent`.
    pub unsafe fn update(&self, executor: Option<&Callbacks>, context: *mut c_void) -> bool {
        // SAFETY: the conditions are the same.
        unsafe { pthreadpool_update_executor(self.0, executor, context) }
    }

    pub fn release(&self) {
        // SAFETY: the handle is null or live.
        unsafe { pthreadpool_release_executor_threads(self.0) }
    }

    pub fn count(&self) -> usize {
        // SAFETY: the handle is null or live.
        unsafe { pthreadpool_get_threads_count(self.0) }
    }

    pub fn set_count(&self, threads: usize) -> usize {
        // SAFETY: the handle is null or live.
        unsafe { pthreadpool_set_threads_count(self.0, threads) }
    }

    /// Calls `task` with a thread index and an item.
    pub fn run(&self, range: usize, task: impl Fn(usize, usize) + Sync) {
        self.run_with_flags(range, 0, task);
    }

    pub fn run_with_flags<F: Fn(usize, usize) + Sync>(&self, range: usize, flags: u32, task: F) {
        extern "C" fn call<F: Fn(usize, usize)>(task: *const c_void, thread: usize, item: usize) {
            // SAFETY: the context is the `F` below.
            unsafe { (*task.cast::<F>())(thread, item) }
        }
        let context = ptr::from_ref(&task).cast();
        // SAFETY: the handle is null or live, and the context is what `call` expects.
        unsafe { pthreadpool_parallelize_1d_with_thread(self.0, call::<F>, context, range, flags) }
    }

    /// Asserts that a loop runs on `threads` threads at once, with the indices below that.
    #[track_caller]
    pub fn assert_width(&self, threads: usize) {
        let seen = Mutex::new(BTreeSet::new());
        let done = AtomicUsize::new(0);
        let items = 4 * threads + 8;
        self.run(items, |thread, _| {
            seen.lock().unwrap().insert(thread);
            wait_until("all threads came", || seen.lock().unwrap().len() >= threads);
            // Time for one thread too many to come.
            std::thread::sleep(std::time::Duration::from_micros(300));
            done.fetch_add(1, SeqCst);
        });
        assert_eq!(seen.into_inner().unwrap(), (0..threads).collect());
        assert_eq!(done.into_inner(), items);
    }

    /// Asserts that a loop runs on this thread alone, in order. It allocates nothing.
    #[track_caller]
    pub fn assert_inline(&self) {
        let (caller, next) = (thread_id(), AtomicUsize::new(0));
        self.run(8, |thread, item| {
            let expected = (caller, 0, next.fetch_add(1, SeqCst));
            assert_eq!((thread_id(), thread, item), expected);
            std::thread::sleep(std::time::Duration::from_micros(100));
        });
        assert_eq!(next.into_inner(), 8);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is null or live, and is not used again.
        unsafe { pthreadpool_destroy(self.0) }
    }
}

pub fn thread_id() -> libc::pid_t {
    // SAFETY: it takes no pointers.
    unsafe { libc::gettid() }
}

/// The number of threads in this process.
pub fn live_threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}
