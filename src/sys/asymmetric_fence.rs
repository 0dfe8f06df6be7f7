//! A pair of fences, for two threads of which one fences often and the other seldom.
//!
//! A [`light`] fence and a [`heavy`] one order memory as two `SeqCst` fences do. The light one is no
//! instruction at all. The heavy one has the kernel fence every running thread of the process.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{compiler_fence, AtomicBool};

/// Relaxed: it is written only at load.
static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// Registers the process with the kernel. That takes milliseconds once there is a second thread, so a
/// shared library, which may be loaded late, does without.
pub(crate) fn at_load() {
    IS_AVAILABLE.store(os::register_program(), Relaxed);
}

/// Whether [`heavy`] can be expected to work.
pub(crate) fn is_available() -> bool {
    IS_AVAILABLE.load(Relaxed)
}

#[inline]
pub(crate) fn light() {
    compiler_fence(SeqCst);
}

/// False if the system refuses, as a sandbox that was set up since the load may. Nothing is ordered then.
#[must_use]
pub(crate) fn heavy() -> bool {
    os::fence_all_threads()
}

#[cfg(all(target_os = "linux", not(miri)))]
mod os {
    const PRIVATE_EXPEDITED: libc::c_int = 1 << 3;
    const REGISTER_PRIVATE_EXPEDITED: libc::c_int = 1 << 4;

    fn membarrier(command: libc::c_int) -> bool {
        // SAFETY: `membarrier` takes no pointers.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
    }

    pub(super) fn register_program() -> bool {
        crate::sys::library::is_in_executable() && membarrier(REGISTER_PRIVATE_EXPEDITED)
    }

    pub(super) fn fence_all_threads() -> bool {
        // Nothing promises that a forked child keeps its parent's registration.
        membarrier(PRIVATE_EXPEDITED)
            || membarrier(REGISTER_PRIVATE_EXPEDITED) && membarrier(PRIVATE_EXPEDITED)
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod os {
    pub(super) fn register_program() -> bool {
        false
    }

    pub(super) fn fence_all_threads() -> bool {
        false
    }
}
