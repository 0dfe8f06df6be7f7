//! What a DLL has to ask of Windows.

use std::ffi::c_void;

#[link(name = "kernel32")]
extern "system" {
    fn GetModuleHandleExW(flags: u32, address: *const c_void, module: *mut *mut c_void) -> i32;
}

#[link(name = "ntdll")]
extern "system" {
    fn RtlDllShutdownInProgress() -> u8;
}

/// Makes `FreeLibrary` leave in place the DLL, if any, that holds this crate.
pub(crate) fn pin_library() {
    const PIN: u32 = 1;
    const FROM_ADDRESS: u32 = 4;
    let mut module = std::ptr::null_mut();
    if !cfg!(miri) {
        // SAFETY: with `FROM_ADDRESS` the address is only looked up, and `module` is writable.
        unsafe { GetModuleHandleExW(PIN | FROM_ADDRESS, pin_library as _, &mut module) };
    }
}

/// Whether the process is running its DLLs' exit handlers. By then Windows has killed every other
/// thread, wherever it was.
#[inline]
pub(crate) fn are_other_threads_killed() -> bool {
    // SAFETY: it takes no arguments, and only reads a flag.
    !cfg!(miri) && unsafe { RtlDllShutdownInProgress() } != 0
}
