//! Threads from `pthread_create`. `std::thread::spawn` takes locks that a forked child may have
//! inherited held.

use std::ffi::c_void;
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::ptr;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

/// Less than this cannot hold a signal frame and the thread's local storage.
const SMALLEST_STACK: usize = 128 << 10;
/// A multiple of every page size.
const STACK_ROUNDING: usize = 64 << 10;

/// The signals that a thread's own instructions raise. Blocked, they would bypass the host's
/// handlers and kill the process.
pub(super) const SYNCHRONOUS_SIGNALS: [libc::c_int; 7] = [
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGSYS,
    libc::SIGTRAP,
];

/// Relaxed: it publishes nothing. A thread may end before its starter has counted it.
static RUNNING: AtomicIsize = AtomicIsize::new(0);

/// How many threads from [`spawn`] are yet to end their body, or fewer. A forked child also counts its parent's.
#[cfg(all(target_os = "linux", feature = "invoke", not(loom)))]
pub(crate) fn running() -> usize {
    RUNNING.load(Relaxed).max(0) as usize
}

/// A running thread. Dropping it detaches. A forked child must forget one that it inherits.
#[derive(Debug)]
pub(crate) struct Thread(libc::pthread_t);

// SAFETY: a `pthread_t`, a pointer on some systems, names its thread to every other thread.
unsafe impl Send for Thread {}
// SAFETY: a shared reference can do nothing with it.
unsafe impl Sync for Thread {}

struct Start {
    /// Null-terminated, within Linux's limit.
    name: [u8; 16],
    body: Option<Box<dyn FnOnce() + Send>>,
}

/// Starts a thread that no signal sent to the process is delivered to. A panic ends it quietly.
pub(crate) fn spawn(
    name: &str,
    stack_size: usize,
    body: Box<dyn FnOnce() + Send>,
) -> io::Result<Thread> {
    super::pin_library();
    let stack_size = stack_size
        .max(SMALLEST_STACK)
        .checked_next_multiple_of(STACK_ROUNDING)
        .ok_or(io::ErrorKind::InvalidInput)?;
    let start = Box::into_raw(Box::new(Start {
        name: shorten(name),
        body: Some(body),
    }));

    let mut attributes = MaybeUninit::uninit();
    let mut thread = MaybeUninit::uninit();
    // SAFETY: `attributes` is used only between its initialisation and its destruction. `enter`
    // takes over `start` if the thread is created.
    let error = with_signals_blocked(|| unsafe {
        let mut error = libc::pthread_attr_init(attributes.as_mut_ptr());
        if error == 0 {
            error = libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack_size);
            if error == 0 {
                let attributes = attributes.as_ptr();
                error = libc::pthread_create(thread.as_mut_ptr(), attributes, enter, start.cast());
            }
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
        error
    });
    if error != 0 {
        // SAFETY: no thread took `start`.
        drop(unsafe { Box::from_raw(start) });
        return Err(io::Error::from_raw_os_error(error));
    }
    RUNNING.fetch_add(1, Relaxed);
    // SAFETY: `pthread_create` succeeded, so it wrote the handle.
    Ok(Thread(unsafe { thread.assume_init() }))
}

impl Thread {
    /// Waits until the process no longer counts the thread. A thread that joins itself detaches.
    pub(crate) fn join(self) {
        // SAFETY: both handles are live.
        if unsafe { libc::pthread_equal(self.0, libc::pthread_self()) } != 0 {
            return;
        }
        let mut id = ptr::null_mut();
        // SAFETY: the handle is live, and is not used again.
        if unsafe { libc::pthread_join(ManuallyDrop::new(self).0, &mut id) } == 0 {
            os::await_removal(id as usize);
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { libc::pthread_detach(self.0) };
    }
}

/// A new thread inherits the mask, so there is no moment at which it could take a signal.
fn with_signals_blocked<R>(action: impl FnOnce() -> R) -> R {
    // Kept, so that a forked child takes no page fault on the code that fills it.
    static BLOCKED: OnceBox<libc::sigset_t> = OnceBox::new();
    // SAFETY: zeros are a valid set, and it is valid for reads and writes.
    let blocked = BLOCKED.get_or_init(|| unsafe {
        let mut blocked = Box::new(std::mem::zeroed());
        libc::sigfillset(&mut *blocked);
        for signal in SYNCHRONOUS_SIGNALS {
            libc::sigdelset(&mut *blocked, signal);
        }
        blocked
    });
    let mut previous = MaybeUninit::zeroed();
    // SAFETY: one set is valid for reads, and the other for writes.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, blocked, previous.as_mut_ptr()) };
    let result = action();
    // SAFETY: `previous` was filled in above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), ptr::null_mut()) };
    result
}

fn shorten(name: &str) -> [u8; 16] {
    let mut bytes = [0; 16];
    let length = (0..16).rfind(|&end| name.is_char_boundary(end));
    let length = length.unwrap_or(0);
    bytes[..length].copy_from_slice(&name.as_bytes()[..length]);
    bytes
}

extern "C" fn enter(start: *mut c_void) -> *mut c_void {
    // The box is freed last: a thread's first call to the allocator maps an arena, which would
    // delay its first work.
    // SAFETY: `spawn` gave this box to this thread alone.
    let mut start = unsafe { Box::from_raw(start.cast::<Start>()) };
    os::set_name(&start.name);
    if let Some(body) = start.body.take() {
        std::mem::forget(catch_unwind(AssertUnwindSafe(body)));
        RUNNING.fetch_sub(1, Relaxed);
    }
    os::id() as *mut c_void
}

#[cfg(all(target_os = "linux", not(miri)))]
mod os {
    use std::time::{Duration, Instant};

    /// Ends the wait if a debugger keeps the dead thread, or its id has been reused.
    const LONGEST_REMOVAL: Duration = Duration::from_millis(200);

    pub(super) fn set_name(name: &[u8; 16]) {
        // SAFETY: the call reads at most 16 bytes.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    }

    pub(super) fn id() -> usize {
        // SAFETY: `gettid` takes no arguments.
        unsafe { libc::syscall(libc::SYS_gettid) as usize }
    }

    /// `pthread_join` returns a little before the kernel takes the thread out of `/proc`, where a
    /// host such as Python counts threads before it forks.
    pub(super) fn await_removal(id: usize) {
        let started = Instant::now();
        // SAFETY: signal 0 only asks whether the thread exists.
        while unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), id, 0) } == 0
            && started.elapsed() < LONGEST_REMOVAL
        {
            std::thread::yield_now();
        }
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod os {
    pub(super) fn set_name(_name: &[u8; 16]) {
        #[cfg(target_vendor = "apple")]
        // SAFETY: the name is null-terminated.
        unsafe {
            libc::pthread_setname_np(_name.as_ptr().cast());
        }
    }

    pub(super) fn id() -> usize {
        0
    }

    pub(super) fn await_removal(_id: usize) {}
}
