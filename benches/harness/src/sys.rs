//! The system calls that taking a sample needs.
#![allow(unsafe_code)]

use std::time::Duration;
use std::{mem, ptr};

/// The CPU time of all this process's threads.
pub fn cpu_time() -> Duration {
    // SAFETY: zeros are a valid `timespec`, and the call only writes to it.
    let time = unsafe {
        let mut time = mem::zeroed();
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Has `SIGALRM` end this process after `limit`, in place of any earlier limit.
pub fn watchdog(limit: Duration) {
    // SAFETY: zeros are a valid `itimerval`, and the call only reads it.
    unsafe {
        let mut timer: libc::itimerval = mem::zeroed();
        timer.it_value.tv_sec = limit.as_secs() as _;
        timer.it_value.tv_usec = limit.subsec_micros() as _;
        libc::setitimer(libc::ITIMER_REAL, &timer, ptr::null_mut());
    }
}

/// The CPUs on which this thread may run.
pub fn allowed_cpus() -> Vec<usize> {
    // SAFETY: zeros are an empty set, the size is the set's, and the indices are inside it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sched_getaffinity(0, mem::size_of_val(&set), &mut set);
        let cpus = 0..libc::CPU_SETSIZE as usize;
        cpus.filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

/// Keeps this thread on one of the [`allowed_cpus`].
pub fn pin(cpu: usize) {
    // SAFETY: zeros are an empty set, the size is the set's, and `CPU_SET` checks its index.
    unsafe {
        let mut set = mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, mem::size_of_val(&set), &set);
    }
}
