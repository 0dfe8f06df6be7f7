//! The storm's system calls. Nothing here waits for a lock that a child may have inherited held.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::process::ExitStatus;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

fn write_line(descriptor: RawFd, line: &str) {
    // SAFETY: the descriptor is a standard one, and is not closed.
    let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    let _ = file.write_all(format!("{line}\n").as_bytes());
}

pub fn say(line: &str) {
    write_line(libc::STDOUT_FILENO, line);
}

/// Ends this process as a failure.
pub fn fail(why: &str) -> ! {
    write_line(libc::STDERR_FILENO, &format!("FAILED: {why}"));
    // SAFETY: `_exit` takes no pointers.
    unsafe { libc::_exit(1) }
}

/// Stops this process until it is continued.
pub fn stop() {
    // SAFETY: `raise` takes no pointers.
    unsafe { libc::raise(libc::SIGSTOP) };
}

/// Runs `body` in a forked child, whose id is in `pid` meanwhile. The child dies with this thread.
pub fn fork_and_wait(pid: &AtomicU32, body: impl FnOnce()) -> ExitStatus {
    // SAFETY: the child runs only `body`, whose behaviour after a fork is what is being tested.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "fork: {}", io::Error::last_os_error());
    if child == 0 {
        // SAFETY: this option takes no pointers.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
        let failed = catch_unwind(AssertUnwindSafe(body)).is_err();
        // SAFETY: `_exit` takes no pointers.
        unsafe { libc::_exit(failed.into()) };
    }
    pid.store(child as u32, SeqCst);
    let mut status = 0;
    // SAFETY: `status` is valid for the write.
    while unsafe { libc::waitpid(child, &mut status, 0) } < 0 {
        let error = io::Error::last_os_error();
        assert_eq!(error.kind(), io::ErrorKind::Interrupted, "waitpid: {error}");
    }
    if status == 0 {
        pid.store(0, SeqCst);
    }
    ExitStatus::from_raw(status)
}

/// A new value in memory that a fork does not copy. It must hold no pointer.
pub fn shared_with_children<T: Default + Sync>() -> &'static T {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, large enough, page-aligned, and never unmapped.
    unsafe {
        let memory = libc::mmap(ptr::null_mut(), size_of::<T>(), access, flags, -1, 0);
        assert_ne!(memory, libc::MAP_FAILED, "{}", io::Error::last_os_error());
        memory.cast::<T>().write(T::default());
        &*memory.cast()
    }
}

/// Runs `body` on this thread and on a new one. `std::thread::spawn` can hang in a child.
pub fn on_two_threads<F: Fn() + Sync>(body: &F) {
    extern "C" fn enter<F: Fn()>(body: *mut c_void) -> *mut c_void {
        // SAFETY: it is the `&F` below, which outlives this thread.
        unsafe { (*body.cast::<F>())() };
        ptr::null_mut()
    }

    let (mut thread, argument) = (MaybeUninit::uninit(), ptr::from_ref(body).cast_mut().cast());
    // SAFETY: the thread is joined before `body` goes. A panic ends the process in the hook.
    unsafe {
        let error = libc::pthread_create(thread.as_mut_ptr(), ptr::null(), enter::<F>, argument);
        assert_eq!(error, 0, "pthread_create");
        body();
        libc::pthread_join(thread.assume_init(), ptr::null_mut());
    }
}

pub fn thread_id() -> libc::c_long {
    // SAFETY: `gettid` takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) }
}

/// A line for each thread of a process: its name, its id, and where in the kernel it waits.
pub fn describe_threads(pid: u32) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter();
    let describe = |thread: fs::DirEntry| {
        let read = |file| fs::read_to_string(thread.path().join(file)).unwrap_or_default();
        let [name, place, call] = ["comm", "wchan", "syscall"].map(read);
        let (name, id, call) = (name.trim(), thread.file_name(), call.trim());
        format!("{name} {id:?} in {place}, system call {call}")
    };
    threads.flatten().flatten().map(describe).collect()
}

pub fn with_c_stdio_locked(action: impl FnOnce()) {
    extern "C" {
        static stderr: *mut libc::FILE;
        fn flockfile(stream: *mut libc::FILE);
        fn funlockfile(stream: *mut libc::FILE);
    }

    // SAFETY: the stream is always open.
    unsafe { flockfile(stderr) };
    action();
    // SAFETY: this thread locked it.
    unsafe { funlockfile(stderr) };
}

thread_local! {
    static ALLOCATOR_NAP: Cell<Option<Duration>> = const { Cell::new(None) };
}

pub fn sleep_in_next_allocation(time: Duration) {
    ALLOCATOR_NAP.set(Some(time));
}

struct Drowsy;

#[global_allocator]
static ALLOCATOR: Drowsy = Drowsy;

// SAFETY: it passes each call on to `System`.
unsafe impl GlobalAlloc for Drowsy {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some(time) = ALLOCATOR_NAP.take() {
            std::thread::sleep(time);
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(block, layout) }
    }
}
