//! Running part of a job in a forked child, and seeing which threads work there.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::time::Duration;

/// More than a thread spends looking for work while another does all of it.
const AT_WORK: Duration = Duration::from_millis(20);

/// Panics unless `body` returns in a child. The script that runs the job is the watchdog.
pub fn in_child(body: impl FnOnce()) {
    // SAFETY: the child leaves through `_exit`, so it never returns to the caller's frames.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "the fork failed");
    if child == 0 {
        let failed = catch_unwind(AssertUnwindSafe(body)).is_err();
        // SAFETY: `_exit` has no requirements.
        unsafe { libc::_exit(failed.into()) };
    }
    let mut status = 0;
    // SAFETY: the call only writes to `status`.
    let ended = unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!((ended, status), (child, 0), "the child failed");
}

/// Repeats `job` until each of the global pool's threads has spent real time within a single call.
pub fn repeat_until_every_thread_works(job: &dyn Fn()) {
    let times = || rayon::broadcast(|_| thread_cpu_time());
    let mut worked = vec![false; rayon::current_num_threads()];
    while worked.contains(&false) {
        let before = times();
        job();
        for (index, (after, before)) in times().into_iter().zip(before).enumerate() {
            worked[index] |= after - before > AT_WORK;
        }
    }
}

fn thread_cpu_time() -> Duration {
    // SAFETY: zeros are a valid `timespec`, and the call only writes to it.
    let time = unsafe {
        let mut time = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
