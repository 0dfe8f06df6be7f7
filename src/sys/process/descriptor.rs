//! Pipes, event counters, and plain reads and writes.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::buffer::spare_capacity;
use rustix::event::{eventfd, EventfdFlags};
use rustix::fs::{fcntl_setfl, fstat, makedev, open, FileType, Mode, OFlags};
use rustix::io::{fcntl_dupfd_cloexec, retry_on_intr};
use rustix::net::{send, SendFlags};
use rustix::pipe::{pipe_with, PipeFlags};
pub(crate) use rustix::stdio::stderr;

use super::check;

/// The number under which a worker finds its channel.
pub(crate) const CHANNEL: RawFd = 3;

/// Gives a new close-on-exec descriptor a number above [`CHANNEL`].
///
/// A host that has closed its standard streams would otherwise print into ours.
pub(super) fn move_above_channel(fd: OwnedFd) -> io::Result<OwnedFd> {
    if fd.as_raw_fd() > CHANNEL {
        return Ok(fd);
    }
    Ok(fcntl_dupfd_cloexec(fd, CHANNEL + 1)?)
}

/// A pipe: the end to read, which never blocks, and the end to write, which does.
pub(crate) fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    fcntl_setfl(&reader, OFlags::NONBLOCK)?;
    Ok((move_above_channel(reader)?, move_above_channel(writer)?))
}

/// Appends what one read gives to `buffer`, with room for at least `room` bytes, and returns how
/// many came: 0 at the end of the file. A new vector gets no more than `room`.
pub(crate) fn read(fd: BorrowedFd<'_>, buffer: &mut Vec<u8>, room: usize) -> io::Result<usize> {
    buffer.reserve_exact(room);
    Ok(retry_on_intr(|| {
        rustix::io::read(fd, spare_capacity(buffer))
    })?)
}

/// Writes a prefix of `bytes`, and returns its length.
pub(crate) fn write(fd: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    Ok(retry_on_intr(|| rustix::io::write(fd, bytes))?)
}

/// A way into our standard error whose writes do not block, where the system has one.
///
/// Setting `O_NONBLOCK` on standard error itself would change it for all who share it.
pub(crate) enum StderrSink {
    /// A terminal or a pipe, opened once more.
    Reopened(OwnedFd),
    Socket,
    Plain,
}

impl StderrSink {
    pub(crate) fn open() -> Self {
        Self::try_open().unwrap_or(Self::Plain)
    }

    fn try_open() -> io::Result<Self> {
        let status = fstat(stderr())?;
        // Opening the master side of a pseudo-terminal would make a new one.
        let is_terminal = || rustix::termios::isatty(stderr()) && status.st_rdev != makedev(5, 2);
        match FileType::from_raw_mode(status.st_mode) {
            FileType::Socket => Ok(Self::Socket),
            kind if kind == FileType::Fifo || is_terminal() => {
                let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
                move_above_channel(open(c"/proc/self/fd/2", flags, Mode::empty())?)
                    .map(Self::Reopened)
            }
            _ => Ok(Self::Plain),
        }
    }

    /// Writes a prefix of `bytes`, and returns its length.
    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Reopened(fd) => write(fd.as_fd(), bytes),
            Self::Plain => write(stderr(), bytes),
            Self::Socket => {
                let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
                Ok(retry_on_intr(|| send(stderr(), bytes, flags))?)
            }
        }
    }
}

/// Whether `raw` is open, and would survive an `exec`.
pub(crate) fn is_inheritable(raw: RawFd) -> bool {
    // SAFETY: `F_GETFD` takes no pointers, and changes nothing.
    let flags = unsafe { libc::fcntl(raw, libc::F_GETFD) };
    flags >= 0 && flags & libc::FD_CLOEXEC == 0
}

/// A descriptor that one thread makes readable, to end another's `poll`.
#[derive(Debug)]
pub(crate) struct EventFd(OwnedFd);

impl EventFd {
    pub(crate) fn new() -> io::Result<Self> {
        move_above_channel(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?).map(Self)
    }

    pub(crate) fn notify(&self) {
        // This fails only when the counter is full, and it is readable then.
        let _ = write(self.0.as_fd(), &1_u64.to_ne_bytes());
    }

    pub(crate) fn reset(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Has the kernel kill a process group if this process ends, until it is dropped.
///
/// It is a pipe whose ends both ask for `SIGKILL` to go to the group when the other closes. A fork
/// of this process keeps them open, and so puts the kill off.
#[derive(Debug)]
pub(crate) struct KillOnExit([OwnedFd; 2]);

impl KillOnExit {
    pub(crate) fn new(group: u32) -> io::Result<Self> {
        const F_SETSIG: libc::c_int = 10;
        let this = Self(pipe()?.into());
        for (command, value) in [
            (F_SETSIG, libc::SIGKILL),
            (libc::F_SETFL, libc::O_ASYNC),
            // Last, because gVisor signals an owner as soon as `O_ASYNC` is set on a writable end.
            (libc::F_SETOWN, -(group as libc::c_int)),
        ] {
            this.set(command, value)?;
        }
        Ok(this)
    }

    fn set(&self, command: libc::c_int, value: libc::c_int) -> io::Result<()> {
        self.0.iter().try_for_each(|end| {
            // SAFETY: none of the commands that we pass takes a pointer.
            check(unsafe { libc::fcntl(end.as_raw_fd(), command, value) }).map(drop)
        })
    }
}

impl Drop for KillOnExit {
    fn drop(&mut self) {
        let _ = self.set(libc::F_SETFL, 0);
    }
}
