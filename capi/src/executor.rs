//! Threads that the host lends.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use forkpool::Pool;

use crate::boundary::no_unwind;

type NumThreads = unsafe extern "C-unwind" fn(*mut c_void) -> c_int;
type Schedule =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, unsafe extern "C" fn(*mut c_void));
type Errand = Box<dyn FnOnce() + Send>;

/// `struct pthreadpool_executor`.
#[repr(C)]
pub(crate) struct Callbacks {
    num_threads: Option<NumThreads>,
    schedule: Option<Schedule>,
}

/// A copy of the host's callbacks, with their context.
#[derive(Clone, Copy)]
pub(crate) struct Executor {
    num_threads: NumThreads,
    schedule: Schedule,
    context: *mut c_void,
}

// SAFETY: whoever made it vouched that any thread may call it.
unsafe impl Send for Executor {}
// SAFETY: likewise.
unsafe impl Sync for Executor {}

impl Executor {
    /// `None` if `callbacks`, or one of them, is null.
    ///
    /// # Safety
    ///
    /// Any thread may call the callbacks with `context`, for as long as a handle has them.
    /// `schedule` runs each task at most once.
    pub(crate) unsafe fn new(callbacks: Option<&Callbacks>, context: *mut c_void) -> Option<Self> {
        Some(Self {
            num_threads: callbacks?.num_threads?,
            schedule: callbacks?.schedule?,
            context,
        })
    }

    /// The threads that it offers at the moment, and the caller.
    pub(crate) fn width(self) -> usize {
        // SAFETY: `new` was promised this.
        let lent = unsafe { (self.num_threads)(self.context) };
        usize::try_from(lent).unwrap_or(0) + 1
    }

    /// A pool that borrows up to `threads - 1` threads. Only its loops' callers call the executor,
    /// and an errand owns all that it touches, so one may run after the pool is gone.
    pub(crate) fn pool(self, threads: usize) -> Option<Pool> {
        let builder = Pool::builder().threads(threads);
        let builder = builder.executor(move |errand| self.schedule(errand));
        builder.build().ok()
    }

    fn schedule(self, errand: Errand) {
        unsafe extern "C" fn run(errand: *mut c_void) {
            // SAFETY: it is the box below, and the host runs a task at most once.
            no_unwind(unsafe { Box::from_raw(errand.cast::<Errand>()) });
        }

        let errand = Box::into_raw(Box::new(errand));
        // SAFETY: `new` was promised this.
        no_unwind(|| unsafe { (self.schedule)(self.context, errand.cast(), run) });
    }
}

impl PartialEq for Executor {
    fn eq(&self, other: &Self) -> bool {
        let addresses = |of: &Self| (of.num_threads as usize, of.schedule as usize, of.context);
        addresses(self) == addresses(other)
    }
}
