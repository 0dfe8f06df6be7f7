//! Memory that two processes share: sealed memory files, their mappings, and how much there is.

use std::ffi::{c_int, CStr};
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use super::descriptor::adopt;
use super::{check, retry};

/// A signal makes the kernel undo a whole `fallocate`. In steps of this size, one gets through
/// between the ticks of a profiler.
const ALLOCATION_STEP: usize = 1 << 20;

/// A file in memory that has no name, and whose size can never change. So no access to a mapping
/// of it raises `SIGBUS`.
#[derive(Debug)]
pub(crate) struct MemoryFile {
    fd: OwnedFd,
    size: usize,
}

impl MemoryFile {
    const SIZE_SEALS: c_int = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW;

    /// A file of `size` zeros, all of whose pages are allocated.
    pub(crate) fn create(size: usize) -> io::Result<Self> {
        // Past this limit the kernel does not only refuse: it also sends `SIGXFSZ`.
        if size as u64 > file_size_limit() {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        // By number, because glibc has the function only from 2.27.
        let create = |flags: libc::c_uint| {
            let flags = flags | libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
            // SAFETY: the name is a C string.
            check(unsafe { libc::syscall(libc::SYS_memfd_create, c"forkpool".as_ptr(), flags) })
        };
        // From Linux 6.3 a system may insist on this flag, which earlier kernels do not know.
        let raw = create(libc::MFD_NOEXEC_SEAL).or_else(|_| create(0))?;
        // SAFETY: the descriptor is new.
        let fd = unsafe { adopt(raw as c_int) }?;
        for start in (0..size).step_by(ALLOCATION_STEP) {
            let length = ALLOCATION_STEP.min(size - start);
            // SAFETY: `fallocate` takes no pointers.
            retry(|| unsafe { libc::fallocate64(fd.as_raw_fd(), 0, start as _, length as _) })?;
        }
        let file = Self { fd, size };
        file.add_seals(Self::SIZE_SEALS)?;
        Ok(file)
    }

    /// Takes a file from another process, if it is sealed in size, and as `access` needs.
    pub(crate) fn received(fd: OwnedFd, access: Access) -> io::Result<Self> {
        let needed = match access {
            Access::Sealed => Self::SIZE_SEALS | libc::F_SEAL_WRITE,
            Access::Read | Access::Write => Self::SIZE_SEALS,
        };
        // SAFETY: `F_GET_SEALS` takes no pointers.
        if check(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GET_SEALS) })? & needed != needed {
            return Err(io::Error::other("it is not sealed"));
        }
        // The size is read after the seals, so it is final.
        // SAFETY: a `stat64` is plain integers, and is valid for the write.
        let size = unsafe {
            let mut status: libc::stat64 = zeroed();
            check(libc::fstat64(fd.as_raw_fd(), &mut status))?;
            status.st_size
        };
        let size = isize::try_from(size).map_err(|_| io::ErrorKind::OutOfMemory)? as usize;
        Ok(Self { fd, size })
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// Forbids every later write. It fails while any process has a writable mapping.
    pub(crate) fn seal_writes(&self) -> io::Result<()> {
        self.add_seals(libc::F_SEAL_WRITE)
    }

    fn add_seals(&self, seals: c_int) -> io::Result<()> {
        // SAFETY: `F_ADD_SEALS` takes no pointers.
        retry(|| unsafe { libc::fcntl(self.fd.as_raw_fd(), libc::F_ADD_SEALS, seals) }).map(drop)
    }

    /// Maps the whole file. The mapping outlives the descriptor.
    pub(crate) fn map(&self, access: Access) -> io::Result<Mapping> {
        let (protection, flags) = match access {
            Access::Write => (
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED | libc::MAP_POPULATE,
            ),
            Access::Read => (libc::PROT_READ, libc::MAP_SHARED),
            // A shared mapping, even to read, would be in the way of the seal, and before Linux 6.7
            // is refused after it. A private one that is never written copies nothing.
            Access::Sealed => (libc::PROT_READ, libc::MAP_PRIVATE),
        };
        let (size, fd) = (self.size, self.fd.as_raw_fd());
        // SAFETY: the kernel chooses a range that is not in use.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), size, protection, flags, fd, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = start.cast();
        Ok(Mapping { start, size })
    }
}

impl AsFd for MemoryFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// What a mapping is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Write,
    Read,
    /// Reading a file that is, or is about to be, sealed against writes.
    Sealed,
}

/// A whole [`MemoryFile`] in this address space, from a page boundary.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: *mut u8,
    size: usize,
}

// SAFETY: a mapping belongs to no thread, and gives out only a raw pointer.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and is not used again.
        unsafe { libc::munmap(self.start.cast(), self.size) };
    }
}

fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit64 {
        rlim_cur: u64::MAX,
        rlim_max: u64::MAX,
    };
    // SAFETY: `limit` is valid for the write. After a failure it still says "no limit".
    unsafe { libc::getrlimit64(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

/// The machine's memory in bytes, unless a sandbox hides it.
pub(crate) fn physical_memory() -> Option<u64> {
    pages(libc::_SC_PHYS_PAGES)
}

fn pages(name: c_int) -> Option<u64> {
    // SAFETY: `sysconf` takes no pointers.
    let get = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    get(name)?.checked_mul(get(libc::_SC_PAGESIZE)?)
}

/// The bytes that an ordinary user may still write to the memory file system at `path`.
pub(crate) fn available_space(path: &CStr) -> io::Result<u64> {
    // SAFETY: `path` is a C string. A `statvfs64` is plain integers, and is valid for the write.
    let status = unsafe {
        let mut status: libc::statvfs64 = zeroed();
        retry(|| libc::statvfs64(path.as_ptr(), &mut status))?;
        status
    };
    #[allow(clippy::unnecessary_cast)] // The field is 32 bits wide on some targets.
    Ok(match status.f_blocks {
        // This is how a tmpfs with no limit shows.
        0 => pages(libc::_SC_AVPHYS_PAGES).unwrap_or(0),
        _ => status.f_bavail.saturating_mul(status.f_frsize as u64),
    })
}
