//! Memory that two processes share: sealed memory files, their mappings, and how much there is.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;

use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::io::{retry_on_intr, Errno};
use rustix::mm::{self, MapFlags, MprotectFlags, MremapFlags, ProtFlags};
use rustix::process::{getrlimit, Resource};

use super::descriptor::move_above_channel;

/// A signal makes the kernel undo a whole `fallocate`. In steps of this size, one gets through
/// between the ticks of a profiler.
const ALLOCATION_STEP: usize = 1 << 20;

const SIZE_SEALS: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW);
const WRITABLE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// An empty file in memory that can be sealed, unless it could not grow to `size` bytes. `name`
/// only shows in `/proc`.
pub(crate) fn create_file(name: &CStr, size: u64) -> io::Result<File> {
    // Past this limit the kernel does not only refuse: it also sends `SIGXFSZ`.
    if size > soft_limit(Resource::Fsize) {
        return Err(Errno::FBIG.into());
    }
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    // From Linux 6.3 a system may insist on this flag, which earlier kernels do not know.
    let fd = fs::memfd_create(name, flags | MemfdFlags::NOEXEC_SEAL)
        .or_else(|_| fs::memfd_create(name, flags))?;
    Ok(move_above_channel(fd)?.into())
}

/// Keeps a file from [`create_file`] at the size that it has.
pub(crate) fn seal_size(fd: BorrowedFd<'_>) -> io::Result<()> {
    add_seals(fd, SIZE_SEALS)
}

fn add_seals(fd: BorrowedFd<'_>, seals: SealFlags) -> io::Result<()> {
    Ok(retry_on_intr(|| fs::fcntl_add_seals(fd, seals))?)
}

/// A file in memory that has no name, and whose size can never change. So no access to a mapping
/// of it raises `SIGBUS`.
#[derive(Debug)]
pub(crate) struct MemoryFile {
    fd: File,
    size: usize,
}

impl MemoryFile {
    /// A file of `size` zeros, all of whose pages are allocated.
    pub(crate) fn create(size: usize) -> io::Result<Self> {
        let fd = create_file(c"forkpool", size as u64)?;
        for start in (0..size).step_by(ALLOCATION_STEP) {
            let length = ALLOCATION_STEP.min(size - start);
            retry_on_intr(|| {
                fs::fallocate(&fd, FallocateFlags::empty(), start as u64, length as u64)
            })?;
        }
        seal_size(fd.as_fd())?;
        Ok(Self { fd, size })
    }

    /// Seals a file from [`create_file`], which holds `size` bytes, against any change.
    pub(crate) fn sealed(fd: File, size: usize) -> io::Result<Self> {
        add_seals(fd.as_fd(), SIZE_SEALS | SealFlags::WRITE)?;
        Ok(Self { fd, size })
    }

    /// Takes a file from another process, if it is sealed in size, and as `access` needs.
    pub(crate) fn received(fd: OwnedFd, access: Access) -> io::Result<Self> {
        let needed = match access {
            Access::Sealed => SIZE_SEALS | SealFlags::WRITE,
            Access::Read | Access::Write => SIZE_SEALS,
        };
        if !fs::fcntl_get_seals(&fd)?.contains(needed) {
            return Err(io::Error::other("it is not sealed"));
        }
        // The size is read after the seals, so it is final.
        let size = fs::fstat(&fd)?.st_size;
        let size = isize::try_from(size).map_err(|_| io::ErrorKind::OutOfMemory)? as usize;
        Ok(Self {
            fd: fd.into(),
            size,
        })
    }

    /// Forbids every later write. It fails while any process has a writable mapping.
    pub(crate) fn seal_writes(&self) -> io::Result<()> {
        add_seals(self.as_fd(), SealFlags::WRITE)
    }

    /// A copy of `size` bytes, from `offset`.
    pub(crate) fn read(&self, offset: usize, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (bytes.try_reserve_exact(size)).map_err(|_| io::ErrorKind::OutOfMemory)?;
        bytes.resize(size, 0);
        self.fd.read_exact_at(&mut bytes, offset as u64)?;
        Ok(bytes)
    }

    /// Maps the whole file. The mapping outlives the descriptor.
    pub(crate) fn map(&self, access: Access) -> io::Result<Mapping> {
        let (protection, flags) = match access {
            Access::Write => (WRITABLE, MapFlags::SHARED | MapFlags::POPULATE),
            Access::Read => (ProtFlags::READ, MapFlags::SHARED),
            // A shared mapping, even to read, would be in the way of the seal, and before Linux 6.7
            // is refused after it. A private one that is never written copies nothing.
            Access::Sealed => (ProtFlags::READ, MapFlags::PRIVATE),
        };
        Mapping::new(self.size, protection, flags, self.as_fd(), 0)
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

/// A range of this address space, from a page boundary.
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
    fn new(
        size: usize,
        protection: ProtFlags,
        flags: MapFlags,
        fd: BorrowedFd<'_>,
        offset: usize,
    ) -> io::Result<Self> {
        // SAFETY: the kernel chooses a range that is not in use.
        let start =
            unsafe { mm::mmap(null_mut(), size, protection, flags, fd, offset as u64) }?.cast();
        Ok(Self { start, size })
    }

    /// Writable zeros that belong to this process alone.
    pub(crate) fn private(size: usize) -> io::Result<Self> {
        // SAFETY: the kernel chooses a range that is not in use.
        let start =
            unsafe { mm::mmap_anonymous(null_mut(), size, WRITABLE, MapFlags::PRIVATE) }?.cast();
        Ok(Self { start, size })
    }

    /// The first `size` bytes of a file, to be read and written.
    pub(super) fn shared(fd: BorrowedFd<'_>, size: usize) -> io::Result<Self> {
        Self::new(size, WRITABLE, MapFlags::SHARED, fd, 0)
    }

    /// Makes a mapping for [`Access::Read`] writable.
    pub(crate) fn allow_writes(&self) -> io::Result<()> {
        let writable = MprotectFlags::READ | MprotectFlags::WRITE;
        // SAFETY: the range is ours, and every access that was allowed still is.
        Ok(unsafe { mm::mprotect(self.start.cast(), self.size, writable) }?)
    }

    /// Frees `size` bytes of a [`Self::private`] mapping from `start`, and in the same step puts
    /// the file's from `offset` in their place. A later write goes to a private copy of its page.
    ///
    /// # Safety
    ///
    /// The range must lie within the mapping, and end at a page boundary or the mapping's end. The
    /// file must hold the same bytes, and keep them. No thread may be writing to the range.
    pub(crate) unsafe fn back_with(
        &self,
        start: usize,
        size: usize,
        fd: BorrowedFd<'_>,
        offset: usize,
    ) -> io::Result<()> {
        // It is mapped elsewhere first, since a failed `MAP_FIXED` may leave a hole in the range.
        let new = Self::new(size, WRITABLE, MapFlags::PRIVATE, fd, offset)?;
        // SAFETY: the caller's promise. Both ranges are ours.
        unsafe {
            let (from, to) = (new.start.cast(), self.start.add(start).cast());
            mm::mremap_fixed(from, size, size, MremapFlags::MAYMOVE, to)?;
        }
        std::mem::forget(new);
        Ok(())
    }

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
        let _ = unsafe { mm::munmap(self.start.cast(), self.size) };
    }
}

/// The limit in force, or a huge number if there is none.
pub(super) fn soft_limit(resource: Resource) -> u64 {
    getrlimit(resource).current.unwrap_or(u64::MAX)
}

/// The machine's memory in bytes, unless a sandbox hides it.
pub(crate) fn physical_memory() -> Option<u64> {
    pages(libc::_SC_PHYS_PAGES)
}

fn pages(name: libc::c_int) -> Option<u64> {
    // SAFETY: `sysconf` takes no pointers.
    let get = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    get(name)?.checked_mul(get(libc::_SC_PAGESIZE)?)
}

/// The bytes that an ordinary user may still write to the memory file system at `path`.
pub(crate) fn available_space(path: &CStr) -> io::Result<u64> {
    let status = retry_on_intr(|| fs::statvfs(path))?;
    Ok(match status.f_blocks {
        // This is how a tmpfs with no limit shows.
        0 => pages(libc::_SC_AVPHYS_PAGES).unwrap_or(0),
        _ => status.f_bavail.saturating_mul(status.f_frsize),
    })
}
