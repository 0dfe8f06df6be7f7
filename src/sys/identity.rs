//! Which thread this is, and how its process came to be.

/// The kernel's number for this thread.
pub(crate) fn thread_id() -> libc::pid_t {
    // SAFETY: `gettid` takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

/// In a forked child, the main thread is the one that forked.
pub(crate) fn is_main_thread() -> bool {
    thread_id() as u32 == std::process::id()
}

/// Whether this process came from a fork that no `exec` followed. Linux knows even if this
/// crate was loaded only afterwards, but gVisor does not.
pub(crate) fn is_forked_child() -> bool {
    const PF_FORKNOEXEC: u64 = 0x40;
    if !super::origin::is_original_process() {
        return true;
    }
    let stat = std::fs::read("/proc/self/stat").unwrap_or_default();
    // The flags are the seventh field after the command's name, which is in parentheses.
    let flags = String::from_utf8_lossy(&stat)
        .rsplit_once(')')
        .and_then(|(_, fields)| fields.split_whitespace().nth(6)?.parse::<u64>().ok());
    flags.is_some_and(|flags| flags & PF_FORKNOEXEC != 0)
}
