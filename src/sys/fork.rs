//! The ways in which a process can learn that it is a forked child.

use std::sync::atomic::AtomicU32;

type Hook = extern "C" fn();

/// Has the hooks run on the forking thread around every later `fork()`. False if the C library is
/// out of memory.
#[cfg(all(unix, not(target_family = "wasm")))]
pub(crate) fn on_fork(prepare: Hook, in_parent: Hook, in_child: Hook) -> bool {
    // SAFETY: the hooks are safe functions. The C library drops them if this code is unloaded.
    unsafe { libc::pthread_atfork(Some(prepare), Some(in_parent), Some(in_child)) == 0 }
}

#[cfg(not(all(unix, not(target_family = "wasm"))))]
pub(crate) fn on_fork(_prepare: Hook, _in_parent: Hook, _in_child: Hook) -> bool {
    true
}

/// A new word, never freed, that reads zero in the child of any fork, even one that runs no hooks.
/// `None` where the system has no such memory, as before Linux 4.14.
pub(crate) fn word_wiped_on_fork() -> Option<&'static AtomicU32> {
    #[cfg(all(target_os = "linux", not(miri)))]
    // SAFETY: the mapping is new, zeroed, page-aligned, and unmapped only if it is not returned.
    unsafe {
        let size = size_of::<AtomicU32>();
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let page = libc::mmap(std::ptr::null_mut(), size, access, flags, -1, 0);
        if page != libc::MAP_FAILED {
            if libc::madvise(page, size, libc::MADV_WIPEONFORK) == 0 {
                return Some(&*page.cast());
            }
            libc::munmap(page, size);
        }
    }
    None
}

/// A value that changes in the child of a full `fork()`, which makes the C library usable again,
/// and not after `_Fork` or a raw `clone`. Where the C library does not show this, a constant.
///
/// glibc counts such forks so that it can restart an interrupted `pthread_once`, and writes the
/// count to the control word while the routine runs. This takes no lock and allocates nothing.
#[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
pub(crate) fn full_fork_stamp() -> u32 {
    use std::cell::Cell;

    thread_local! {
        static CONTROL: Cell<libc::c_int> = const { Cell::new(0) };
        static STAMP: Cell<libc::c_int> = const { Cell::new(0) };
    }
    extern "C" {
        fn pthread_once(control: *mut libc::c_int, routine: extern "C" fn()) -> libc::c_int;
    }
    extern "C" fn read_control() {
        STAMP.set(CONTROL.get());
    }

    CONTROL.set(0);
    // SAFETY: glibc's `pthread_once_t` is an `int` that starts at zero, and this one belongs to
    // this thread.
    CONTROL.with(|control| unsafe { pthread_once(control.as_ptr(), read_control) });
    STAMP.get() as u32
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(miri))))]
pub(crate) fn full_fork_stamp() -> u32 {
    0
}
