//! One child process: seeing it end, killing its group, and reaping it, with no `SIGCHLD`.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::io::{retry_on_intr, Errno};
use rustix::process::{
    getpgid, kill_process, kill_process_group, pidfd_open, waitid, Pid, PidfdFlags, Signal, WaitId,
    WaitIdOptions,
};

use super::descriptor::move_above_channel;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Exited(i32),
    Signaled(i32),
    /// The host reaped it, or ignores `SIGCHLD`, and the kernel kept no record.
    Unknown,
}

impl Status {
    /// The exit code and the signal, as public errors give them. At most one is there.
    pub(crate) fn into_parts(self) -> (Option<i32>, Option<i32>) {
        match self {
            Self::Exited(code) => (Some(code), None),
            Self::Signaled(signal) => (None, Some(signal)),
            Self::Unknown => (None, None),
        }
    }

    pub(crate) fn from_parts(code: Option<i32>, signal: Option<i32>) -> Self {
        let known = code.map(Self::Exited).or(signal.map(Self::Signaled));
        known.unwrap_or(Self::Unknown)
    }

    fn from_wait_status(status: c_int) -> Self {
        if libc::WIFSIGNALED(status) {
            Self::Signaled(libc::WTERMSIG(status))
        } else {
            Self::Exited(libc::WEXITSTATUS(status))
        }
    }
}

/// A descriptor that becomes readable when process `pid` ends. It needs Linux 5.3.
pub(crate) fn open_pidfd(pid: u32) -> io::Result<OwnedFd> {
    let pid = Pid::from_raw(pid as i32).ok_or(Errno::SRCH)?;
    move_above_channel(pidfd_open(pid, PidfdFlags::empty())?)
}

/// A child that leads a process group. Dropping it neither kills nor reaps.
#[derive(Debug)]
pub(crate) struct Child {
    pid: Pid,
    /// Missing on old kernels and in some sandboxes.
    pidfd: Option<OwnedFd>,
}

impl Child {
    pub(super) fn new(pid: libc::pid_t) -> Self {
        let pidfd = open_pidfd(pid as u32).ok();
        let pid = Pid::from_raw(pid).expect("a child has a process id");
        Self { pid, pidfd }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// A second handle to the child, if it has no pidfd and so must be asked for its status.
    pub(crate) fn copy_without_pidfd(&self) -> Option<Self> {
        self.pidfd.is_none().then_some(Self {
            pid: self.pid,
            pidfd: None,
        })
    }

    /// Readable once the child has ended. Without it, call [`Self::status`] now and then.
    pub(crate) fn pidfd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    /// How the child ended, if it has. It stays a zombie, so that its pid cannot be reused.
    pub(crate) fn status(&self) -> Option<Status> {
        self.wait(WaitIdOptions::NOWAIT)
            .unwrap_or_else(|_| Some(self.recorded_status()))
    }

    /// Whether the child is on its way out, and if the kernel tells, why.
    ///
    /// Between a crash and [`Self::status`] lie the core dump and the freeing of all its memory.
    pub(crate) fn dying(&self) -> Option<Status> {
        let folder = PathBuf::from(format!("/proc/{}", self.pid()));
        let read = |folder: &Path| std::fs::read(folder.join("stat")).ok();
        let parent = std::process::id();
        // That file is about the first thread, which may have ended by itself.
        let another_runs = || {
            let threads = std::fs::read_dir(folder.join("task")).into_iter().flatten();
            let mut lines = threads.filter_map(|thread| read(&thread.ok()?.path()));
            lines.any(|line| dying_status(&line, parent).is_none())
        };
        let line = read(&folder)?;
        dying_status(&line, parent).filter(|status| {
            matches!(status, Status::Signaled(_)) || !(is_zombie(&line) && another_runs())
        })
    }

    pub(crate) fn kill_group(&self) {
        self.signal_group(Signal::KILL);
    }

    pub(crate) fn terminate_group(&self) {
        self.signal_group(Signal::TERM);
    }

    /// Signals the child and its group, and never a process that reused its pid.
    fn signal_group(&self, signal: Signal) {
        /// `PIDFD_SIGNAL_PROCESS_GROUP`, from Linux 6.9.
        const WHOLE_GROUP: libc::c_uint = 1 << 2;
        let through_pidfd = |flags: libc::c_uint| {
            self.pidfd.as_ref().is_some_and(|pidfd| {
                let (fd, info) = (pidfd.as_raw_fd(), std::ptr::null::<libc::siginfo_t>());
                // SAFETY: the only pointer is null, which the call allows.
                0 == unsafe {
                    libc::syscall(
                        libc::SYS_pidfd_send_signal,
                        fd,
                        signal.as_raw(),
                        info,
                        flags,
                    )
                }
            })
        };
        // The child is named apart from its group, because it may have joined another.
        // While it is not reaped, its number is still its own.
        let is_ours = || self.wait(WaitIdOptions::NOWAIT).is_ok();
        if !through_pidfd(WHOLE_GROUP) && is_ours() {
            let _ = kill_process_group(self.pid, signal);
        }
        // A handler may take a second `SIGTERM` as an order to stop cleaning up.
        let has_had_it = signal != Signal::KILL && getpgid(Some(self.pid)) == Ok(self.pid);
        if !has_had_it && !through_pidfd(0) && is_ours() {
            let _ = kill_process(self.pid, signal);
        }
    }

    /// Reaps the child if it has ended, and says whether it is gone.
    pub(crate) fn try_reap(&self) -> bool {
        !matches!(self.wait(WaitIdOptions::empty()), Ok(None))
    }

    /// Reaps the orphans of the child's group, and says whether none is left.
    ///
    /// They come to us only if we are a subreaper, or process 1 of a container.
    pub(crate) fn try_reap_orphans(&self) -> bool {
        loop {
            match wait_id(WaitId::Pgid(Some(self.pid)), WaitIdOptions::empty()) {
                Ok(Some(_)) => {}
                Ok(None) => return false,
                Err(_) => return true,
            }
        }
    }

    /// Never blocks. It fails if the child has been reaped.
    fn wait(&self, flags: WaitIdOptions) -> io::Result<Option<Status>> {
        if let Some(pidfd) = &self.pidfd {
            match wait_id(WaitId::PidFd(pidfd.as_fd()), flags) {
                // Linux 5.3 has pidfds, and cannot wait for them.
                Err(error) if error.raw_os_error() != Some(libc::ECHILD) => {}
                result => return result,
            }
        }
        wait_id(WaitId::Pid(self.pid), flags)
    }

    /// The status of a child that someone else reaped, which Linux 6.15 keeps with the pidfd.
    fn recorded_status(&self) -> Status {
        #[derive(Default)]
        #[repr(C)]
        struct PidfdInfo {
            mask: u64,
            cgroup: u64,
            ids: [u32; 11],
            exit_code: c_int,
        }
        const PIDFD_GET_INFO: u32 = 0xc040_ff0b;
        const PIDFD_INFO_EXIT: u64 = 1 << 3;

        let Some(pidfd) = &self.pidfd else {
            return Status::Unknown;
        };
        // The record is written a moment after the child stops being waitable.
        for _ in 0..1000 {
            let mut info = PidfdInfo {
                mask: PIDFD_INFO_EXIT,
                ..PidfdInfo::default()
            };
            // SAFETY: `info` has the size and layout that the request's number states.
            if unsafe { libc::ioctl(pidfd.as_raw_fd(), PIDFD_GET_INFO as _, &mut info) } < 0 {
                break;
            }
            if info.mask & PIDFD_INFO_EXIT != 0 {
                return Status::from_wait_status(info.exit_code);
            }
            std::thread::sleep(Duration::from_micros(50));
        }
        Status::Unknown
    }
}

fn wait_id(id: WaitId<'_>, flags: WaitIdOptions) -> io::Result<Option<Status>> {
    let flags = flags | WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
    let ended = retry_on_intr(|| waitid(id.clone(), flags))?;
    Ok(ended.map(|ended| Status::from_parts(ended.exit_status(), ended.terminating_signal())))
}

/// A field after the name in a line of `/proc/PID/stat`, by its number in proc(5).
fn stat_field(line: &[u8], number: usize) -> Option<&str> {
    // Field 2 is the name, in parentheses, and may hold any byte.
    let name_end = line.iter().rposition(|&byte| byte == b')')?;
    let rest = std::str::from_utf8(&line[name_end + 1..]).ok()?;
    rest.split_ascii_whitespace().nth(number - 3)
}

fn is_zombie(line: &[u8]) -> bool {
    stat_field(line, 3) == Some("Z")
}

fn dying_status(line: &[u8], parent: u32) -> Option<Status> {
    const PF_EXITING: u32 = 0x4;
    const PF_SIGNALED: u32 = 0x400;
    let field = |number| stat_field(line, number)?.parse::<u32>().ok();
    // A `/proc` of another pid namespace shows some other process.
    if field(4)? != parent || field(9)? & (PF_EXITING | PF_SIGNALED) == 0 {
        return None;
    }
    // Zero is also what the kernel shows when it does not know yet, or will not say.
    Some(match field(52) {
        None | Some(0) => Status::Unknown,
        Some(status) => Status::from_wait_status(status as c_int),
    })
}

/// The usual name of a signal that ends a process.
pub(crate) fn signal_name(signal: i32) -> Option<&'static str> {
    macro_rules! names {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => Some(stringify!($name)),)*
                _ => None,
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
        SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(parent: u32, flags: u32, exit_code: u32) -> Vec<u8> {
        let middle = "0 ".repeat(42);
        format!("7 (a) R 1 (b) R {parent} 7 7 0 -1 {flags} {middle}{exit_code}\n").into_bytes()
    }

    #[test]
    fn a_dying_child_is_told_from_a_running_one() {
        assert_eq!(dying_status(&line(5, 0x40_0000, 0), 5), None);
        assert_eq!(
            dying_status(&line(5, 0x400, 0x8b), 5),
            Some(Status::Signaled(11))
        );
        assert_eq!(
            dying_status(&line(5, 0x4, 3 << 8), 5),
            Some(Status::Exited(3))
        );
        assert_eq!(dying_status(&line(5, 0x4, 0), 5), Some(Status::Unknown));
    }

    #[test]
    fn a_process_of_another_parent_is_not_taken_for_our_child() {
        assert_eq!(dying_status(&line(6, 0x4, 9), 5), None);
    }
}
