//! Real `fork()` calls, with a watchdog in each child.

use std::panic::{catch_unwind, AssertUnwindSafe};

/// A child that is still alive after this many seconds dies of `SIGALRM`.
const WATCHDOG_SECONDS: u32 = 60;

/// How a child process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Signaled(i32),
}

/// A forked child that is yet to be waited for.
#[derive(Debug)]
#[must_use]
pub struct Child(pub libc::pid_t);

impl Child {
    pub fn wait(self) -> Ending {
        let mut status = 0;
        // SAFETY: `status` is valid for the write.
        while unsafe { libc::waitpid(self.0, &mut status, 0) } < 0 {
            let error = std::io::Error::last_os_error();
            assert_eq!(error.kind(), std::io::ErrorKind::Interrupted, "{error}");
        }
        if libc::WIFEXITED(status) {
            Ending::Exited(libc::WEXITSTATUS(status))
        } else {
            Ending::Signaled(libc::WTERMSIG(status))
        }
    }
}

/// Forks a child that runs `body` and exits: with 0, or with 101 if `body` panics.
pub fn fork(body: impl FnOnce()) -> Child {
    // SAFETY: the child runs only `body`, whose behaviour after a fork is what is being tested.
    let pid = unsafe { libc::fork() };
    assert!(pid >= 0, "fork: {}", std::io::Error::last_os_error());
    if pid == 0 {
        // SAFETY: `alarm` takes no pointers.
        unsafe { libc::alarm(WATCHDOG_SECONDS) };
        let passed = catch_unwind(AssertUnwindSafe(body)).is_ok();
        // SAFETY: `_exit` takes no pointers.
        unsafe { libc::_exit(if passed { 0 } else { 101 }) };
    }
    Child(pid)
}

/// Runs `body` in a forked child, and asserts that it neither panics, crashes nor hangs.
#[track_caller]
pub fn in_child(body: impl FnOnce()) {
    assert_eq!(fork(body).wait(), Ending::Exited(0), "the forked child");
}

/// Runs `body` in a forked child, and returns how it ended and all that it printed.
pub fn fork_capturing(body: impl FnOnce()) -> (Ending, String) {
    use std::io::Read;
    use std::os::fd::AsRawFd;

    let (mut reader, writer) = std::os::unix::net::UnixStream::pair().unwrap();
    let child = fork(|| {
        for stream in [1, 2] {
            // SAFETY: `dup2` takes no pointers.
            unsafe { libc::dup2(writer.as_raw_fd(), stream) };
        }
        body();
    });
    drop(writer);
    let mut printed = String::new();
    reader.read_to_string(&mut printed).unwrap();
    (child.wait(), printed)
}
