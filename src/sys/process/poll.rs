//! Waiting on several descriptors.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use super::check;

/// What to wait for on one descriptor, and afterwards what was seen there.
///
/// It holds the number alone: polling a closed descriptor is harmless.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct PollFd(libc::pollfd);

impl PollFd {
    /// A place holder that is never ready.
    pub(crate) const NONE: Self = Self::new(-1, 0);

    const fn new(fd: libc::c_int, events: libc::c_short) -> Self {
        let revents = 0;
        Self(libc::pollfd {
            fd,
            events,
            revents,
        })
    }

    pub(crate) fn read(fd: BorrowedFd<'_>) -> Self {
        Self::new(fd.as_raw_fd(), libc::POLLIN)
    }

    pub(crate) fn write(fd: BorrowedFd<'_>) -> Self {
        Self::new(fd.as_raw_fd(), libc::POLLOUT)
    }

    pub(crate) fn read_or_write(fd: BorrowedFd<'_>) -> Self {
        Self::new(fd.as_raw_fd(), libc::POLLIN | libc::POLLOUT)
    }

    /// Waits only for the other end to close.
    pub(crate) fn hang_up(fd: BorrowedFd<'_>) -> Self {
        Self::new(fd.as_raw_fd(), 0)
    }

    pub(crate) fn is_ready(self) -> bool {
        self.0.revents != 0
    }

    /// Whether a read would return at once, with data, the end of the file or an error.
    pub(crate) fn is_readable(self) -> bool {
        self.0.revents & !libc::POLLOUT != 0
    }

    /// Whether the other end is closed, or the descriptor is unusable.
    pub(crate) fn is_broken(self) -> bool {
        self.0.revents & (libc::POLLERR | libc::POLLHUP | libc::POLLNVAL) != 0
    }

    /// Whether the descriptor is not open.
    pub(crate) fn is_invalid(self) -> bool {
        self.0.revents & libc::POLLNVAL != 0
    }

    /// Marks what was asked for as seen. For callers whose reads and writes never block.
    pub(crate) fn assume_ready(&mut self) {
        self.0.revents = self.0.events;
    }
}

/// Waits until one of `interests` is ready, and says whether any is.
///
/// It may return early, and does when a signal handler runs: the caller checks its own clock.
pub(crate) fn poll(interests: &mut [PollFd], timeout: Option<Duration>) -> io::Result<bool> {
    let limit = timeout.map(|timeout| {
        // The kernel may oversleep by up to 0.5% of a timeout. So stop short of it, and let the
        // caller come back for the small rest. An hour fits in every `time_t`.
        let timeout = (timeout - timeout / 128).min(Duration::from_secs(3600));
        // SAFETY: a `timespec` is plain integers, some of them private padding.
        let mut limit: libc::timespec = unsafe { std::mem::zeroed() };
        limit.tv_sec = timeout.as_secs() as _;
        limit.tv_nsec = timeout.subsec_nanos() as _;
        limit
    });
    let limit = limit.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    interests.iter_mut().for_each(|each| each.0.revents = 0);
    let (array, count) = (interests.as_mut_ptr().cast(), interests.len() as _);
    // SAFETY: `PollFd` is a `pollfd`; `limit` is null or alive; the signal mask is left alone.
    match check(unsafe { libc::ppoll(array, count, limit, std::ptr::null()) }) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(false),
        result => result.map(|ready| ready > 0),
    }
}
