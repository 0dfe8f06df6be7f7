//! A Unix stream socket that carries bytes and descriptors.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem::{size_of, size_of_val, zeroed};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use super::descriptor::{adopt_pair, CHANNEL};
use super::{check, retry};

/// The most descriptors in one send. It is the kernel's `SCM_MAX_FD`.
pub(crate) const MAX_DESCRIPTORS: usize = 253;

/// Room for a control header and [`MAX_DESCRIPTORS`], aligned for the header.
type Control = [u64; 4 + MAX_DESCRIPTORS.div_ceil(2)];

/// Whether a call waits until it can make progress, or fails with `WouldBlock`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blocking {
    Yes,
    No,
}

impl Blocking {
    fn flag(self) -> libc::c_int {
        match self {
            Self::Yes => 0,
            Self::No => libc::MSG_DONTWAIT,
        }
    }
}

/// One end of a connected pair.
#[derive(Debug)]
pub(crate) struct Socket(OwnedFd);

impl Socket {
    pub(crate) fn pair() -> io::Result<(Self, Self)> {
        let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC;
        // SAFETY: `socketpair` writes two new descriptors to the array.
        let ends = unsafe { adopt_pair(|ends| libc::socketpair(libc::AF_UNIX, kind, 0, ends)) }?;
        Ok((Self(ends.0), Self(ends.1)))
    }

    /// A number that tells this socket from any other that is open.
    pub(crate) fn identity(&self) -> io::Result<u64> {
        socket_inode(self.0.as_raw_fd())
    }

    /// Takes the socket that the parent passed, if it is there, and hides it from our children.
    pub(crate) fn inherited(identity: u64) -> Option<Self> {
        if socket_inode(CHANNEL).ok()? != identity || !super::descriptor::is_inheritable(CHANNEL) {
            return None;
        }
        // SAFETY: the descriptor is the one that the parent made for us. It was inheritable, and
        // is not from here on, so no earlier call has taken it and no later one will.
        unsafe {
            libc::fcntl(CHANNEL, libc::F_SETFD, libc::FD_CLOEXEC);
            Some(Self(OwnedFd::from_raw_fd(CHANNEL)))
        }
    }

    /// The process that made the pair, unless it lives outside our pid namespace.
    pub(crate) fn creator(&self) -> Option<u32> {
        let mut peer = libc::ucred {
            pid: 0,
            uid: 0,
            gid: 0,
        };
        let mut size = size_of_val(&peer) as libc::socklen_t;
        let (fd, out) = (self.0.as_raw_fd(), std::ptr::from_mut(&mut peer).cast());
        // SAFETY: `out` is valid for `size` bytes of writes.
        check(unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, out, &mut size) })
            .ok()?;
        (peer.pid > 0).then_some(peer.pid as u32)
    }

    /// Sends a prefix of `slices`, and returns its length. `descriptors` go with its first byte.
    pub(crate) fn send(
        &self,
        slices: &[IoSlice<'_>],
        descriptors: &[impl AsFd],
        blocking: Blocking,
    ) -> io::Result<usize> {
        assert!(descriptors.len() <= MAX_DESCRIPTORS);
        // SAFETY: a `msghdr` is integers and raw pointers.
        let mut message: libc::msghdr = unsafe { zeroed() };
        message.msg_iov = slices.as_ptr().cast_mut().cast();
        message.msg_iovlen = slices.len() as _;
        let mut control: Control;
        if !descriptors.is_empty() {
            control = [0; size_of::<Control>() / 8];
            let size = (descriptors.len() * size_of::<RawFd>()) as libc::c_uint;
            message.msg_control = control.as_mut_ptr().cast();
            // SAFETY: `control` has room for one header and the descriptors, and is aligned.
            unsafe {
                message.msg_controllen = libc::CMSG_SPACE(size) as _;
                let header = libc::CMSG_FIRSTHDR(&message);
                (*header).cmsg_level = libc::SOL_SOCKET;
                (*header).cmsg_type = libc::SCM_RIGHTS;
                (*header).cmsg_len = libc::CMSG_LEN(size) as _;
                let data = libc::CMSG_DATA(header).cast::<RawFd>();
                for (index, fd) in descriptors.iter().enumerate() {
                    data.add(index).write_unaligned(fd.as_fd().as_raw_fd());
                }
            }
        }
        let flags = libc::MSG_NOSIGNAL | blocking.flag();
        // SAFETY: `IoSlice` has the layout of `iovec`, and all that `message` points to is alive.
        retry(|| unsafe { libc::sendmsg(self.0.as_raw_fd(), &message, flags) })
            .map(|count| count as usize)
    }

    /// Appends up to `most` bytes to `buffer`, and returns how many: 0 once the peer has closed.
    ///
    /// Descriptors past the limit of open files are lost; the caller must know how many to expect.
    pub(crate) fn receive(
        &self,
        buffer: &mut Vec<u8>,
        most: usize,
        descriptors: &mut VecDeque<OwnedFd>,
        blocking: Blocking,
    ) -> io::Result<usize> {
        let spare = &mut buffer.spare_capacity_mut()[..most];
        let mut slice = libc::iovec {
            iov_base: spare.as_mut_ptr().cast(),
            iov_len: most,
        };
        let mut control: Control = [0; size_of::<Control>() / 8];
        // SAFETY: a `msghdr` is integers and raw pointers.
        let mut message: libc::msghdr = unsafe { zeroed() };
        message.msg_iov = &mut slice;
        message.msg_iovlen = 1;
        message.msg_control = control.as_mut_ptr().cast();
        message.msg_controllen = size_of_val(&control) as _;
        let flags = libc::MSG_CMSG_CLOEXEC | blocking.flag();
        // SAFETY: all that `message` points to is alive, and valid for writes of the stated sizes.
        let count = retry(|| unsafe { libc::recvmsg(self.0.as_raw_fd(), &mut message, flags) })?;
        // SAFETY: the kernel initialised `count` bytes, and wrote well-formed control messages.
        // Each descriptor in them is new, and owned by nothing.
        unsafe {
            buffer.set_len(buffer.len() + count as usize);
            let mut header = libc::CMSG_FIRSTHDR(&message);
            while !header.is_null() {
                if ((*header).cmsg_level, (*header).cmsg_type)
                    == (libc::SOL_SOCKET, libc::SCM_RIGHTS)
                {
                    #[allow(clippy::unnecessary_cast)] // The field's type differs on musl.
                    let size = (*header).cmsg_len as usize - libc::CMSG_LEN(0) as usize;
                    let data = libc::CMSG_DATA(header).cast::<RawFd>();
                    for index in 0..size / size_of::<RawFd>() {
                        descriptors
                            .push_back(OwnedFd::from_raw_fd(data.add(index).read_unaligned()));
                    }
                }
                header = libc::CMSG_NXTHDR(&message, header);
            }
        }
        Ok(count as usize)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn socket_inode(fd: RawFd) -> io::Result<u64> {
    // SAFETY: a `stat` is plain integers, and is valid for the write.
    let status = unsafe {
        let mut status: libc::stat = zeroed();
        check(libc::fstat(fd, &mut status))?;
        status
    };
    if status.st_mode & libc::S_IFMT != libc::S_IFSOCK {
        return Err(io::Error::from_raw_os_error(libc::ENOTSOCK));
    }
    #[allow(clippy::unnecessary_cast)] // The field is 32 bits wide on some targets.
    Ok(status.st_ino as u64)
}
