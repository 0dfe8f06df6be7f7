//! Reports a stack overflow in a worker process, as std does in a program whose `main` it started.
//!
//! A worker that is served before `main`, or inside another language's program, has no handler of
//! std's, and would die of a bare `SIGSEGV`.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::thread::stack::SignalStack;

/// Makes an overflow, on this thread or on a pool's worker, write a line and abort. It does nothing
/// if `SIGSEGV` already has a handler.
pub(crate) fn report_stack_overflows() {
    // SAFETY: zeros are a valid action, and the handler has the type that the flags state.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = handle as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut());
        }
    }
    std::mem::forget(SignalStack::if_wanted());
}

extern "C" fn handle(signal: c_int, info: &libc::siginfo_t, context: *const c_void) {
    /// Rust touches each page of a new frame in turn, so an overflow faults this near.
    const PAGE: usize = 4096;

    let is_fault = info.si_code > 0;
    // SAFETY: a fault has an address, and the kernel passed the interrupted context.
    let (address, top) = unsafe { (info.si_addr() as usize, stack_pointer(context)) };
    if is_fault && top.is_some_and(|top| address.abs_diff(top) <= PAGE) {
        let mut name = [0_u8; 16];
        // SAFETY: the call writes at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        for part in [
            b"forkpool: aborting on a stack overflow: thread '",
            name,
            b"' has overflowed its stack\n",
        ] {
            super::write_stderr(part);
        }
        std::process::abort();
    }
    // Any other fault comes again when the handler returns, and then ends the process.
    // SAFETY: neither call takes a pointer.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        if !is_fault {
            libc::raise(signal);
        }
    }
}

/// The stack pointer in a signal's context, on the processors whose contexts are known here.
#[allow(unreachable_code, unused_variables)]
unsafe fn stack_pointer(context: *const c_void) -> Option<usize> {
    // SAFETY: the caller passes a `ucontext_t`.
    let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    return Some(registers.gregs[libc::REG_RSP as usize] as usize);
    #[cfg(target_arch = "aarch64")]
    return Some(registers.sp as usize);
    None
}
