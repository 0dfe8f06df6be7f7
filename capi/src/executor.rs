//! The host's executor, whose threads a handle uses in place of its own.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use forkpool::Pool;

use crate::boundary::no_unwind;

type NumThreads = unsafe extern "C-unwind" fn(*mut c_void) -> c_int;
type Schedule =
    unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, unsafe extern "C" fn(*mut c_void));
type ExecutorTask = Box<dyn FnOnce() + Send>;

/// `struct pthreadpool_executor`.
#[repr(C)]
pub(crate) struct Callbacks {
    num_threads: Option<NumThreads>,
    schedule: Option<Schedule>,
}

/// A copy of the host's callbacks, with their context.
#[derive(Clone, Copy)]
pub(crate) struct HostExecutor {
    num_threads: NumThreads,
    schedule: Schedule,
    context: *mut c_void,
}

// SAFETY: whoever made it vouched that any thread may call it.
unsafe impl Send for HostExecutor {}
// SAFETY: likewise.
unsafe impl Sync for HostExecutor {}

impl HostExecutor {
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

    /// How many threads a loop can have: those that the executor offers now, plus the caller.
    pub(crate) fn width(self) -> usize {
        // SAFETY: `new` was promised this.
        let offered = unsafe { (self.num_threads)(self.context) };
        usize::try_from(offered).unwrap_or(0) + 1
    }

    /// A pool that borrows up to `threads - 1` threads. Only a thread that is in one of its loops
    /// calls the executor. A scheduled task owns all that it touches, so it may outlive the pool.
    pub(crate) fn pool(self, threads: usize) -> Option<Pool> {
        let builder = Pool::builder().threads(threads);
        let builder = builder.executor(move |task| self.schedule(task));
        builder.build().ok()
    }

    fn schedule(self, task: ExecutorTask) {
        unsafe extern "C" fn run(task: *mut c_void) {
            // SAFETY: it is the box below, and the host runs a task at most once.
            no_unwind(unsafe { Box::from_raw(task.cast::<ExecutorTask>()) });
        }

        let task = Box::into_raw(Box::new(task));
        // SAFETY: `new` was promised this.
        no_unwind(|| unsafe { (self.schedule)(self.context, task.cast(), run) });
    }
}

impl PartialEq for HostExecutor {
    fn eq(&self, other: &Self) -> bool {
        let addresses = |of: &Self| (of.num_threads as usize, of.schedule as usize, of.context);
        addresses(self) == addresses(other)
    }
}
