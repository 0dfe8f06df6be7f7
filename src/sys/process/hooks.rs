//! Having the C library call us at exit, and around a fork.

/// Has `hook` run when the process exits. False if the C library is out of memory.
pub(crate) fn at_exit(hook: extern "C" fn()) -> bool {
    // SAFETY: `hook` is a safe function. The C library runs it before it unloads this code.
    unsafe { libc::atexit(hook) == 0 }
}

/// Has the hooks run on the forking thread after every later `fork()`, one in each process. False
/// if the C library is out of memory.
pub(crate) fn after_fork(in_parent: extern "C" fn(), in_child: extern "C" fn()) -> bool {
    // SAFETY: the hooks are safe functions. The C library drops them if this code is unloaded.
    unsafe { libc::pthread_atfork(None, Some(in_parent), Some(in_child)) == 0 }
}
