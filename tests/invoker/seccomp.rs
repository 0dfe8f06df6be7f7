//! Imitating an old kernel or a sandbox.

use libc::c_long;

/// Makes a system call fail with `error` on this thread, and in all that it starts. With
/// `argument`, only when the argument at that index has that value.
pub fn refuse(call: c_long, argument: Option<(u32, u32)>, error: i32) {
    assert!(
        try_refuse(call, argument, error),
        "cannot filter system calls"
    );
}

/// Like [`refuse`]. False if the system has no such filters.
pub fn try_refuse(call: c_long, argument: Option<(u32, u32)>, error: i32) -> bool {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k, jf| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let (offset, value) = argument.map_or((0, call as u32), |(index, value)| {
        (16 + 8 * index + low_half, value)
    });
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, offset, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, value, 1),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | error as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    let [no, yes]: [libc::c_ulong; 2] = [0, 1];
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the program is valid for the read.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, yes, no, no, no) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, mode, &program) == 0
    }
}
