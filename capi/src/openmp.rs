//! The OpenMP functions of `forkpool.h`, which documents them.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void, CString};
use std::os::unix::ffi::OsStrExt;

use forkpool::openmp;

use crate::additions::{OK, OTHER_ERROR};
use crate::boundary::no_unwind;

type Report = unsafe extern "C-unwind" fn(*mut c_void, *const c_char, *const c_char);

#[no_mangle]
extern "C" fn forkpool_openmp_pause_before_fork() -> c_int {
    no_unwind(|| openmp::pause_before_fork().map_or(OTHER_ERROR, |()| OK))
}

#[no_mangle]
extern "C" fn forkpool_openmp_pause_now() -> usize {
    no_unwind(|| openmp::pause_now().len())
}

#[no_mangle]
extern "C" fn forkpool_openmp_is_enabled() -> c_int {
    openmp::is_enabled().into()
}

#[no_mangle]
unsafe extern "C" fn forkpool_openmp_unpausable(
    report: Option<Report>,
    context: *mut c_void,
) -> usize {
    no_unwind(|| {
        let copies = openmp::unpausable();
        let Some(report) = report else {
            return copies.len();
        };
        for copy in &copies {
            // Neither can hold a zero byte.
            let path = CString::new(copy.path().as_os_str().as_bytes()).unwrap_or_default();
            let message = CString::new(copy.to_string()).unwrap_or_default();
            // SAFETY: the caller vouches for the function and its context.
            unsafe { report(context, path.as_ptr(), message.as_ptr()) };
        }
        copies.len()
    })
}
