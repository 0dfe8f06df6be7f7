//! Having the C library call us at exit.

/// Has `hook` run when the process exits. False if the C library is out of memory.
pub(crate) fn at_exit(hook: extern "C" fn()) -> bool {
    // SAFETY: `hook` is a safe function. The C library runs it before it unloads this code.
    unsafe { libc::atexit(hook) == 0 }
}
