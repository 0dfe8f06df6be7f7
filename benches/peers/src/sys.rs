//! The system calls that the comparison needs.
#![allow(unsafe_code)]

use harness::sys::watchdog;
use std::ffi::{c_void, CStr, CString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::{Deref, DerefMut};
use std::os::fd::FromRawFd;
use std::os::unix::process::ExitStatusExt;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::process::ExitStatus;
use std::time::Duration;
use std::{alloc, mem, slice};

/// A shared library, which stays loaded to the end of the process.
#[derive(Clone, Copy)]
pub struct Library(*mut c_void);

// SAFETY: the loader's handles are good on any thread.
unsafe impl Send for Library {}

impl Library {
    pub fn open(path: &str) -> Result<Self, String> {
        let path = CString::new(path).map_err(|error| error.to_string())?;
        // SAFETY: the path is a C string. The library is one that we built or the user named.
        loaded(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) }).map(Self)
    }

    /// # Safety
    ///
    /// `F` is the function pointer type of the symbol.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Result<F, String> {
        // SAFETY: the handle is open, and the name is a C string.
        let address = loaded(unsafe { libc::dlsym(self.0, name.as_ptr()) })?;
        // SAFETY: the caller vouches for the type.
        Ok(unsafe { mem::transmute_copy(&address) })
    }
}

fn loaded(address: *mut c_void) -> Result<*mut c_void, String> {
    if !address.is_null() {
        return Ok(address);
    }
    // SAFETY: a call to the loader has just failed on this thread, so there is a message.
    let message = unsafe { CStr::from_ptr(libc::dlerror()) };
    Err(message.to_string_lossy().into_owned())
}

/// An array that lies alike in every process: aligned to a huge page, and on huge pages where the
/// kernel allows, so that the luck of page placement does not decide its cache misses.
pub struct Buffer<T: Copy> {
    start: *mut T,
    len: usize,
    layout: alloc::Layout,
}

// SAFETY: it owns its elements, as a `Vec` does.
unsafe impl<T: Copy + Send> Send for Buffer<T> {}

impl<T: Copy> Buffer<T> {
    pub fn from_fn(len: usize, element: impl Fn(usize) -> T) -> Self {
        let layout =
            alloc::Layout::array::<T>(len.max(1)).and_then(|array| array.align_to(2 << 20));
        let layout = layout.expect("the buffer fits in memory").pad_to_align();
        assert_ne!(layout.size(), 0);
        // SAFETY: the size is not zero.
        let start = unsafe { alloc::alloc(layout) }.cast::<T>();
        if start.is_null() {
            alloc::handle_alloc_error(layout);
        }
        // SAFETY: the advice and the writes stay inside the allocation.
        unsafe {
            libc::madvise(start.cast(), layout.size(), libc::MADV_HUGEPAGE);
            (0..len).for_each(|i| start.add(i).write(element(i)));
        }
        Self { start, len, layout }
    }
}

impl<T: Copy> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `from_fn` initialised `len` elements.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

impl<T: Copy> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `self` is borrowed uniquely.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<T: Copy> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: `from_fn` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.cast(), self.layout) }
    }
}

/// A forked child that answers with a text.
pub struct Child {
    pid: libc::pid_t,
    answer: File,
}

impl Child {
    /// Runs `body` in a child, under a [`watchdog`].
    pub fn fork(limit: Duration, body: impl FnOnce() -> String) -> io::Result<Self> {
        let mut ends = [0; 2];
        // SAFETY: the array has room for both descriptors.
        if unsafe { libc::pipe(ends.as_mut_ptr()) } != 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: both are open, and nothing else owns them.
        let [answer, mut writer] = ends.map(|end| unsafe { File::from_raw_fd(end) });
        // SAFETY: the child never returns from here. It may well block on a lock that it
        // inherited: that is what is measured, and the watchdog ends it.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                watchdog(limit);
                let sent = catch_unwind(AssertUnwindSafe(|| writer.write_all(body().as_bytes())));
                // SAFETY: `_exit` has no precondition.
                unsafe { libc::_exit(i32::from(!matches!(sent, Ok(Ok(()))))) }
            }
            pid => Ok(Self { pid, answer }),
        }
    }

    pub fn wait(mut self) -> io::Result<(ExitStatus, String)> {
        let (mut status, mut answer) = (0, String::new());
        self.answer.read_to_string(&mut answer)?;
        // SAFETY: the call only writes to `status`.
        if unsafe { libc::waitpid(self.pid, &mut status, 0) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok((ExitStatus::from_raw(status), answer))
    }
}
