//! Sleeping on a word of memory.

use std::ptr;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps if `word` holds `expected`, until a wake or the timeout. It may also return for no
/// reason, or at once where a sandbox refuses the call, so callers check their condition again.
pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    // `SYS_futex` takes two `long`s, whatever the size of the C library's `time_t`.
    let timeout: Option<[libc::c_long; 2]> = timeout.map(|timeout| {
        let seconds = timeout.as_secs().try_into().unwrap_or(libc::c_long::MAX);
        [seconds, timeout.subsec_nanos() as libc::c_long]
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word is valid, and the timeout is valid or null.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, timeout) };
}

/// Wakes every thread that sleeps on `word`.
pub(crate) fn wake(word: &AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word is valid.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, i32::MAX) };
}
