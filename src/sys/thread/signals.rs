//! The signal masks that new threads start with.

use std::ffi::c_int;
use std::{fmt, ptr};

/// The signals that a thread's own instructions raise. Blocked, they would bypass the host's
/// handlers and kill the process.
pub(crate) const SYNCHRONOUS_SIGNALS: [c_int; 7] = [
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGSYS,
    libc::SIGTRAP,
];

/// The signals of the processor-time timers. If the thread that used the time blocks them, a
/// profiler charges that time to another thread.
const PROFILING_SIGNALS: [c_int; 2] = [libc::SIGPROF, libc::SIGVTALRM];

/// A set of blocked signals. It holds only the start of a `sigset_t`, which on Linux has 128 bytes
/// for at most 128 signals.
#[derive(Clone, Copy)]
pub(crate) struct SignalMask([u8; MASK_BYTES]);

const MASK_BYTES: usize = match size_of::<libc::sigset_t>() {
    size @ ..=16 => size,
    _ => 16,
};

impl SignalMask {
    pub(crate) fn of_this_thread() -> Self {
        Self::exchange(libc::SIG_BLOCK, ptr::null())
    }

    /// Blocks all that is sent to the process, but lets profilers sample the thread.
    pub(crate) fn for_workers() -> Self {
        // A host that takes a timer's signal with `sigwait` blocks it in every thread, and would
        // die of it in ours.
        let here = Self::of_this_thread();
        let is_wanted =
            |&signal: &_| !(here.blocks(signal) && main_thread_blocks(signal).unwrap_or(true));
        let profiling = PROFILING_SIGNALS.into_iter().filter(is_wanted);
        Self::all_but(profiling.chain(SYNCHRONOUS_SIGNALS))
    }

    /// Blocks all that is sent to the process.
    pub(super) fn for_background_threads() -> Self {
        Self::all_but(SYNCHRONOUS_SIGNALS)
    }

    /// Makes this the mask of the calling thread.
    pub(super) fn apply(&self) {
        Self::exchange(libc::SIG_SETMASK, &self.to_set());
    }

    /// Blocks these signals too on the calling thread, and returns the mask that it had.
    pub(super) fn add_to_this_thread(&self) -> Self {
        Self::exchange(libc::SIG_BLOCK, &self.to_set())
    }

    fn exchange(how: c_int, new: *const libc::sigset_t) -> Self {
        // SAFETY: zeros are a valid set, and `new` is null or a valid one.
        unsafe {
            let mut old = std::mem::zeroed();
            if !cfg!(miri) {
                libc::pthread_sigmask(how, new, &mut old);
            }
            Self::from_set(&old)
        }
    }

    fn all_but(signals: impl IntoIterator<Item = c_int>) -> Self {
        // SAFETY: zeros are a valid set, and `sigdelset` refuses a number that is no signal.
        unsafe {
            let mut set = std::mem::zeroed();
            if !cfg!(miri) {
                libc::sigfillset(&mut set);
                for signal in signals {
                    libc::sigdelset(&mut set, signal);
                }
            }
            Self::from_set(&set)
        }
    }

    fn from_set(set: &libc::sigset_t) -> Self {
        // SAFETY: a set is made of integers, and is at least this long.
        Self(unsafe { std::mem::transmute_copy(set) })
    }

    fn to_set(self) -> libc::sigset_t {
        // SAFETY: as in `from_set`.
        unsafe {
            let mut set: libc::sigset_t = std::mem::zeroed();
            ptr::from_mut(&mut set)
                .cast::<[u8; MASK_BYTES]>()
                .write(self.0);
            set
        }
    }

    fn blocks(&self, signal: c_int) -> bool {
        // SAFETY: the set is valid.
        !cfg!(miri) && unsafe { libc::sigismember(&self.to_set(), signal) } == 1
    }
}

/// `None` where `/proc` does not tell.
fn main_thread_blocks(signal: c_int) -> Option<bool> {
    let status = std::fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let bits = status
        .lines()
        .find_map(|line| line.strip_prefix("SigBlk:"))?;
    Some(u128::from_str_radix(bits.trim(), 16).ok()? >> (signal - 1) & 1 == 1)
}

impl fmt::Debug for SignalMask {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let blocked = (1..32).filter(|&signal| self.blocks(signal));
        formatter.debug_set().entries(blocked).finish()
    }
}
