//! System calls and processor features, behind typed functions.
#![allow(unsafe_code)]

#[cfg_attr(all(test, loom), allow(dead_code))]
pub(crate) mod asymmetric_fence;
pub(crate) mod cache;
pub(crate) mod clock;
pub(crate) mod cpus;
pub(crate) mod env;
pub(crate) mod float;
pub(crate) mod fork;
#[cfg(target_os = "linux")]
pub(crate) mod futex;
#[cfg(all(target_os = "linux", not(loom)))]
pub(crate) mod gomp;
#[cfg(all(target_os = "linux", not(loom)))]
pub(crate) mod identity;
#[cfg(all(target_os = "linux", feature = "invoke"))]
pub(crate) mod memory_limit;
#[cfg(target_os = "linux")]
pub(crate) mod mounts;
#[cfg(unix)]
pub(crate) mod origin;
#[cfg(all(target_os = "linux", feature = "invoke", not(loom)))]
pub(crate) mod overflow;
#[cfg(all(target_os = "linux", feature = "invoke"))]
pub(crate) mod process;

#[cfg(unix)]
pub(crate) mod library;
#[cfg(unix)]
pub(crate) use library::pin_library;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub(crate) use windows::{are_other_threads_killed, pin_library};

#[cfg(not(any(unix, windows)))]
pub(crate) fn pin_library() {}

pub(crate) mod thread;

/// Whether this target can start a thread at all.
pub(crate) const HAS_THREADS: bool = !cfg!(target_family = "wasm");

/// Writes to standard error without taking std's lock, which a forked child may have inherited
/// held. Gives up silently on an error.
pub(crate) fn write_stderr(bytes: &[u8]) {
    #[cfg(unix)]
    {
        let mut rest = bytes;
        while !rest.is_empty() {
            // SAFETY: `rest` is readable for its length.
            let written = unsafe { libc::write(2, rest.as_ptr().cast(), rest.len()) };
            if written > 0 {
                rest = &rest[written as usize..];
            } else if written == 0
                || std::io::Error::last_os_error().kind() != std::io::ErrorKind::Interrupted
            {
                return;
            }
        }
    }
    #[cfg(not(unix))]
    let _ = std::io::Write::write_all(&mut std::io::stderr(), bytes);
}
