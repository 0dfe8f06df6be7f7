//! Lets libgomp's workers leave a team that it has already freed.
//!
//! A thread that has a team outside any region frees each region's team at once, while the workers
//! that it has just woken have yet to read the barrier in it. They hang if that memory is reused
//! first. So nothing here allocates.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use crate::sys::identity::thread_id;

/// Far more processor time than a worker needs to leave a barrier.
const TURN: Duration = Duration::from_micros(200);
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// Where a `linux_dirent64` has its length, and its name.
const LENGTH_AT: usize = 16;
const NAME_AT: usize = 19;

/// Waits until each other thread that is ready to run has had a turn, or has gone to sleep.
pub(crate) fn await_runnable_threads() {
    let started = Instant::now();
    for_each_thread(|id| {
        let Some(before) = processor_time(id).filter(|_| id != thread_id()) else {
            return;
        };
        while is_runnable(id) == Some(true)
            && processor_time(id).is_some_and(|now| now < before + TURN)
            && started.elapsed() < LONGEST_WAIT
        {
            std::thread::sleep(TURN);
        }
    });
}

fn for_each_thread(mut visit: impl FnMut(libc::pid_t)) {
    let Ok(folder) = File::open("/proc/self/task") else {
        return;
    };
    let (folder, mut buffer) = (folder.as_raw_fd(), [0_u8; 1024]);
    loop {
        let (start, room) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: the buffer is writable for its length.
        let len = unsafe { libc::syscall(libc::SYS_getdents64, folder, start, room) };
        if len <= 0 {
            return;
        }
        let mut rest = &buffer[..len as usize];
        while !rest.is_empty() {
            let len = u16::from_ne_bytes([rest[LENGTH_AT], rest[LENGTH_AT + 1]]);
            let name = std::ffi::CStr::from_bytes_until_nul(&rest[NAME_AT..]).ok();
            if let Some(id) = name.and_then(|name| name.to_str().ok()?.parse().ok()) {
                visit(id);
            }
            rest = &rest[len.into()..];
        }
    }
}

fn is_runnable(id: libc::pid_t) -> Option<bool> {
    let (mut path, mut stat) = ([0; 48], [0; 64]);
    write!(&mut path[..], "/proc/self/task/{id}/stat").ok()?;
    let path = std::str::from_utf8(&path).ok()?.trim_end_matches('\0');
    let len = File::open(path).ok()?.read(&mut stat).ok()?;
    // The state follows the thread's name, which is in brackets.
    let name_end = stat[..len].iter().rposition(|&byte| byte == b')')?;
    Some(stat.get(name_end + 2) == Some(&b'R'))
}

fn processor_time(id: libc::pid_t) -> Option<Duration> {
    // The kernel's number for the clock of one thread.
    let clock = (!id << 3) | 6;
    // SAFETY: zero is a valid time, and it is writable.
    let (result, time) = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(clock, &mut time), time)
    };
    (result == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
