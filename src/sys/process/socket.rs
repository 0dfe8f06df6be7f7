//! A Unix stream socket that carries bytes and descriptors.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{size_of_val, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::fs::{fstat, FileType};
use rustix::io::{fcntl_setfd, retry_on_intr, Errno, FdFlags};
use rustix::net::{
    recvmsg, sendmsg, socketpair, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage,
    RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use super::check;
use super::descriptor::{is_inheritable, move_above_channel, CHANNEL};

/// The most descriptors in one send. It is the kernel's `SCM_MAX_FD`.
pub(crate) const MAX_DESCRIPTORS: usize = 253;

/// Room for a control message of [`MAX_DESCRIPTORS`].
const CONTROL_SIZE: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));

/// The most bytes in one receive, which is about what a socket holds. They are zeroed first.
const MAX_RECEIVE: usize = 256 << 10;

/// Whether a call waits until it can make progress, or fails with `WouldBlock`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blocking {
    Yes,
    No,
}

/// One end of a connected pair.
#[derive(Debug)]
pub(crate) struct Socket(OwnedFd);

impl Socket {
    pub(crate) fn pair() -> io::Result<(Self, Self)> {
        let (ours, theirs) = socketpair(
            AddressFamily::UNIX,
            SocketType::STREAM,
            SocketFlags::CLOEXEC,
            None,
        )?;
        Ok((
            Self(move_above_channel(ours)?),
            Self(move_above_channel(theirs)?),
        ))
    }

    /// A number that tells this socket from any other that is open.
    pub(crate) fn identity(&self) -> io::Result<u64> {
        socket_inode(self.as_fd())
    }

    /// Takes the socket that the parent passed, if it is there, and hides it from our children.
    pub(crate) fn inherited(identity: u64) -> Option<Self> {
        // SAFETY: an inheritable descriptor is open. If it has the identity, it is the one that the
        // parent made for us. It is not inheritable from here on, so no other call takes it.
        let fd = unsafe {
            let is_ours = is_inheritable(CHANNEL)
                && socket_inode(BorrowedFd::borrow_raw(CHANNEL)).ok()? == identity;
            is_ours.then(|| OwnedFd::from_raw_fd(CHANNEL))?
        };
        fcntl_setfd(&fd, FdFlags::CLOEXEC).ok()?;
        Some(Self(fd))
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
        // SAFETY: `out` is valid for `size` bytes of writes. rustix's wrapper does not allow for pid 0.
        check(unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, out, &mut size) })
            .ok()?;
        (peer.pid > 0).then_some(peer.pid as u32)
    }

    /// Whether the peer has closed its end, and nothing is left to read.
    pub(crate) fn is_at_end(&self) -> bool {
        matches!(
            rustix::net::recv(&self.0, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT),
            Ok((0, _))
        )
    }

    /// Sends a prefix of `slices`, and returns its length. `descriptors` go with its first byte.
    pub(crate) fn send(
        &self,
        slices: &[IoSlice<'_>],
        descriptors: &[impl AsFd],
        blocking: Blocking,
    ) -> io::Result<usize> {
        assert!(descriptors.len() <= MAX_DESCRIPTORS);
        let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            assert!(control.push(SendAncillaryMessage::ScmRights(&descriptors)));
        }
        let mut flags = SendFlags::NOSIGNAL;
        flags.set(SendFlags::DONTWAIT, blocking == Blocking::No);
        Ok(retry_on_intr(|| {
            sendmsg(&self.0, slices, &mut control, flags)
        })?)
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
        let start = buffer.len();
        let room = &mut buffer.spare_capacity_mut()[..most.min(MAX_RECEIVE)];
        // SAFETY: the new bytes lie within the capacity, and are zeroed first. `resize` would write
        // them one at a time in an unoptimised build.
        unsafe {
            let size = room.len();
            room.as_mut_ptr().write_bytes(0, size);
            buffer.set_len(start + size);
        }
        let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut flags = RecvFlags::CMSG_CLOEXEC;
        flags.set(RecvFlags::DONTWAIT, blocking == Blocking::No);
        let slices = &mut [IoSliceMut::new(&mut buffer[start..])];
        let count = retry_on_intr(|| recvmsg(&self.0, slices, &mut control, flags))
            .map(|received| received.bytes);
        buffer.truncate(start + count.unwrap_or(0));
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                descriptors.extend(received);
            }
        }
        Ok(count?)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn socket_inode(fd: BorrowedFd<'_>) -> io::Result<u64> {
    let status = fstat(fd)?;
    if FileType::from_raw_mode(status.st_mode) != FileType::Socket {
        return Err(Errno::NOTSOCK.into());
    }
    #[allow(clippy::unnecessary_cast)] // The field is 32 bits wide on some targets.
    Ok(status.st_ino as u64)
}
