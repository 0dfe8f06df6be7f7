//! Asking about this process, and changing it.

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

use rustix::io::Errno;
use rustix::process::{
    kill_current_process_group, kill_process_group, test_kill_process, Pid, Signal,
};

use super::descriptor::move_above_channel;

/// Whether the program runs with more rights than its caller: set-uid, or with capabilities.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: `getauxval` takes no pointers.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Whether a process `pid` exists, if only as a zombie.
pub(crate) fn exists(pid: u32) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

/// Names the calling thread, as `ps` and `top` show it.
pub(crate) fn set_name(name: &CStr) {
    let _ = rustix::thread::set_name(name);
}

/// The kernel's number for the calling thread. A signal handler may ask for it.
pub(crate) fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// Whether the calling thread has this name. A signal handler may ask.
pub(crate) fn thread_is_named(name: &str) -> bool {
    let mut found = [0_u8; 16];
    // SAFETY: the kernel writes at most 16 bytes. rustix's wrapper would allocate.
    unsafe { libc::prctl(libc::PR_GET_NAME, found.as_mut_ptr(), 0, 0, 0) };
    CStr::from_bytes_until_nul(&found).is_ok_and(|found| found.to_bytes() == name.as_bytes())
}

/// Makes a write to a broken pipe an error, as a Rust `main` does, and lets a process outside
/// the terminal's foreground group print there whatever `stty tostop` says.
pub(crate) fn ignore_output_signals() {
    for signal in [libc::SIGPIPE, libc::SIGTTOU] {
        // SAFETY: `SIG_IGN` installs no code.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

/// Asks for huge pages under a large buffer that is about to be filled. Page faults otherwise cost
/// as much as the transfer itself.
pub(crate) fn advise_huge_pages<T>(buffer: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    /// From here on allocators map each buffer apart, so the advice ends with the buffer.
    const WORTHWHILE: usize = 32 << 20;
    if size_of_val(buffer) >= WORTHWHILE {
        let start = buffer.as_mut_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE).min(HUGE_PAGE);
        let size = (size_of_val(buffer) - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies in `buffer`, and the advice changes no content. It may be refused.
        unsafe { libc::madvise(start.add(skipped).cast(), size, libc::MADV_HUGEPAGE) };
    }
}

/// Counts this process's threads, in one system call.
pub(crate) struct ThreadCounter(File);

impl ThreadCounter {
    /// `None` without `/proc`.
    pub(crate) fn new() -> Option<Self> {
        let folder = File::open("/proc/self/task").ok()?;
        Some(Self(move_above_channel(folder.into()).ok()?.into()))
    }

    /// Whether there are threads besides the main one and this crate's.
    pub(crate) fn has_user_threads(&self) -> Option<bool> {
        Some(self.threads()? > 1 + crate::sys::thread::running())
    }

    pub(crate) fn threads(&self) -> Option<usize> {
        // The folder has a link for each thread, and two of its own.
        (self.0.metadata().ok()?.nlink() as usize).checked_sub(2)
    }
}

/// Sets the calling thread's OpenMP thread count, if the program has OpenMP in its global scope.
pub(crate) fn set_openmp_threads(count: usize) {
    type SetThreads = extern "C" fn(libc::c_int);
    // SAFETY: the OpenMP standard gives the function this signature, and null is `None`.
    let set: Option<SetThreads> = unsafe {
        std::mem::transmute(libc::dlsym(
            libc::RTLD_DEFAULT,
            c"omp_set_num_threads".as_ptr(),
        ))
    };
    if let Some(set) = set {
        set(count as libc::c_int);
    }
}

/// Writes out what C code has printed to its buffered standard output.
pub(crate) fn flush_c_stdout() {
    extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the C library sets up `stdout` before any constructor runs.
    unsafe { libc::fflush(stdout) };
}

/// Ends the process at once, running no exit handler.
pub(crate) fn exit_now(code: i32) -> ! {
    // SAFETY: `_exit` takes no pointers.
    unsafe { libc::_exit(code) }
}

/// A process group, by number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProcessGroup(libc::pid_t);

impl ProcessGroup {
    pub(crate) fn current() -> Self {
        // SAFETY: `getpgrp` takes no pointers. rustix's wrapper does not allow for a result of 0.
        Self(unsafe { libc::getpgrp() })
    }

    /// Kills every member, and this process even if it has left the group.
    pub(crate) fn kill_with_self(self) -> ! {
        // The number is 0 for a group led from outside our pid namespace. The kernel would read
        // group 1 as "every process".
        let _ = match Pid::from_raw(self.0).filter(|leader| !leader.is_init()) {
            Some(leader) => kill_process_group(leader, Signal::KILL),
            None => kill_current_process_group(Signal::KILL),
        };
        exit_now(128 + libc::SIGKILL)
    }
}
