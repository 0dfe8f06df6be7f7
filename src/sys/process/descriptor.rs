//! Pipes, event counters, and plain reads and writes.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use super::{check, retry};

/// The number under which a worker finds its channel.
pub(crate) const CHANNEL: RawFd = 3;

/// Takes ownership of a new close-on-exec descriptor, and moves it above [`CHANNEL`].
///
/// A host that has closed its standard streams would otherwise print into ours.
///
/// # Safety
///
/// `raw` must be open, and owned by nothing else.
pub(super) unsafe fn adopt(raw: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    let owned = unsafe { OwnedFd::from_raw_fd(raw) };
    if raw > CHANNEL {
        return Ok(owned);
    }
    // SAFETY: `F_DUPFD_CLOEXEC` takes no pointers, and returns a descriptor that nothing owns.
    unsafe {
        let copy = check(libc::fcntl(raw, libc::F_DUPFD_CLOEXEC, CHANNEL + 1))?;
        Ok(OwnedFd::from_raw_fd(copy))
    }
}

/// Adopts the two descriptors that `create` writes to its argument.
///
/// # Safety
///
/// Unless it returns a negative number, `create` must have written two new descriptors.
pub(super) unsafe fn adopt_pair(
    create: impl FnOnce(*mut RawFd) -> libc::c_int,
) -> io::Result<(OwnedFd, OwnedFd)> {
    let mut ends = [-1; 2];
    check(create(ends.as_mut_ptr()))?;
    // SAFETY: the caller's promise. Both are adopted before either error returns.
    let (first, second) = unsafe { (adopt(ends[0]), adopt(ends[1])) };
    Ok((first?, second?))
}

/// A pipe: the end to read, which never blocks, and the end to write, which does.
pub(crate) fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    // SAFETY: `pipe2` writes two new descriptors to the array.
    let (reader, writer) = unsafe { adopt_pair(|ends| libc::pipe2(ends, libc::O_CLOEXEC)) }?;
    // SAFETY: `F_SETFL` takes no pointers.
    check(unsafe { libc::fcntl(reader.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) })?;
    Ok((reader, writer))
}

/// Appends up to `most` bytes to `buffer`, and returns how many: 0 at the end of the file.
pub(crate) fn read(fd: BorrowedFd<'_>, buffer: &mut Vec<u8>, most: usize) -> io::Result<usize> {
    buffer.reserve(most);
    let spare = buffer.spare_capacity_mut().as_mut_ptr();
    // SAFETY: `spare` is valid for `most` bytes of writes.
    let count = retry(|| unsafe { libc::read(fd.as_raw_fd(), spare.cast(), most) })? as usize;
    // SAFETY: the kernel initialised `count` bytes.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(count)
}

/// Writes a prefix of `bytes`, and returns its length.
pub(crate) fn write(fd: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    // SAFETY: `bytes` is valid for reads of its length.
    retry(|| unsafe { libc::write(fd.as_raw_fd(), bytes.as_ptr().cast(), bytes.len()) })
        .map(|count| count as usize)
}

/// Standard error, without the lock of `std`.
pub(crate) fn stderr() -> BorrowedFd<'static> {
    // SAFETY: as `std` does, we take the standard streams to stay open.
    unsafe { BorrowedFd::borrow_raw(libc::STDERR_FILENO) }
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
        // SAFETY: a `stat` is plain integers, and is valid for the write. The path is a C string,
        // and `open` returns a descriptor that nothing owns.
        unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            check(libc::fstat(libc::STDERR_FILENO, &mut status))?;
            // Opening the master side of a pseudo-terminal would make a new one.
            let is_terminal =
                || libc::isatty(libc::STDERR_FILENO) == 1 && status.st_rdev != libc::makedev(5, 2);
            let flags = libc::O_WRONLY | libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_CLOEXEC;
            match status.st_mode & libc::S_IFMT {
                libc::S_IFSOCK => Ok(Self::Socket),
                kind if kind == libc::S_IFIFO || is_terminal() => {
                    adopt(check(libc::open(c"/proc/self/fd/2".as_ptr(), flags))?)
                        .map(Self::Reopened)
                }
                _ => Ok(Self::Plain),
            }
        }
    }

    /// Writes a prefix of `bytes`, and returns its length.
    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Reopened(fd) => write(fd.as_fd(), bytes),
            Self::Plain => write(stderr(), bytes),
            Self::Socket => {
                let (start, flags) = (bytes.as_ptr(), libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL);
                // SAFETY: `bytes` is valid for reads of its length.
                retry(|| unsafe {
                    libc::send(libc::STDERR_FILENO, start.cast(), bytes.len(), flags)
                })
                .map(|count| count as usize)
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
        // SAFETY: `eventfd` takes no pointers, and returns a descriptor that nothing owns.
        unsafe {
            adopt(check(libc::eventfd(
                0,
                libc::EFD_CLOEXEC | libc::EFD_NONBLOCK,
            ))?)
        }
        .map(Self)
    }

    pub(crate) fn notify(&self) {
        // This fails only when the counter is full, and it is readable then.
        let _ = write(self.0.as_fd(), &1_u64.to_ne_bytes());
    }

    pub(crate) fn reset(&self) {
        let _ = read(self.0.as_fd(), &mut Vec::new(), 8);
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
            (libc::F_SETOWN, -(group as libc::c_int)),
            (F_SETSIG, libc::SIGKILL),
            (libc::F_SETFL, libc::O_ASYNC),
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
/// Gives a new close-on-exec descriptor a number above [`CHANNEL`].
pub(super) fn move_above_channel(fd: OwnedFd) -> io::Result<OwnedFd> {
    if fd.as_raw_fd() > CHANNEL {
        return Ok(fd);
    }
    Ok(rustix::io::fcntl_dupfd_cloexec(fd, CHANNEL + 1)?)
}
