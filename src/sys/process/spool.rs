//! A memory file that holds a few queues of bytes between two processes.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustix::fs::{fallocate, FallocateFlags};
use rustix::io::{ioctl_fionread, pread, retry_on_intr, Errno};
use rustix::process::Resource;

use super::memory::{self, Mapping};

/// The number of queues in a file.
pub(crate) const LANES: usize = 3;
/// Memory is freed in multiples of this, which any page size divides. The counters come first in
/// the file, and take as much.
pub(crate) const BLOCK: u64 = 64 << 10;
/// The size of a queue whose memory is freed once it has been read, so that only its backlog counts.
const SPARSE_CAPACITY: u64 = 1 << 40;
/// The size of a queue where the system cannot free a part of a file.
const DENSE_CAPACITY: u64 = 32 << 20;

/// What both processes know of one queue. Positions count bytes from its start, and never wrap.
#[derive(Debug)]
#[repr(C, align(128))]
pub(crate) struct LaneCounters {
    /// The end of what may be read.
    pub(crate) written: AtomicU64,
    /// The end of what has been read, and may be written over.
    pub(crate) freed: AtomicU64,
    /// A lock for the two sides' own use. It is only ever tried, as its holder may die.
    pub(crate) is_locked: AtomicBool,
}

/// The start of the file, which both processes map.
#[repr(C)]
struct SharedWords {
    lanes: [LaneCounters; LANES],
    progress: AtomicU64,
}

#[derive(Debug)]
pub(crate) struct SpoolFile {
    file: File,
    counters: Mapping,
    /// The size of each queue, a multiple of [`BLOCK`].
    capacity: u64,
}

impl SpoolFile {
    /// Refuses if half of the process's descriptors are in use: a spool is never worth the last.
    pub(crate) fn create() -> io::Result<Self> {
        let file = memory::create_file(c"spool", BLOCK)?;
        if file.as_raw_fd() as u64 > memory::soft_limit(Resource::Nofile) / 2 {
            return Err(Errno::MFILE.into());
        }
        let wanted = punch_hole(&file, 0, BLOCK).map_or(DENSE_CAPACITY, |()| SPARSE_CAPACITY);
        let room = memory::soft_limit(Resource::Fsize).saturating_sub(BLOCK);
        let capacity = wanted.min(room / LANES as u64 / BLOCK * BLOCK);
        // Writing the counters allocates their page, so that no access to it can raise `SIGBUS`.
        file.write_all_at(&[0; size_of::<SharedWords>()], 0)?;
        file.set_len(BLOCK + capacity * LANES as u64)?;
        memory::seal_size(file.as_fd())?;
        Self::open(file.into())
    }

    /// Takes a file that [`Self::create`] made, in this process or its parent.
    pub(crate) fn open(fd: OwnedFd) -> io::Result<Self> {
        let file = File::from(fd);
        let capacity = file.metadata()?.len().saturating_sub(BLOCK) / LANES as u64;
        if capacity == 0 {
            return Err(Errno::FBIG.into());
        }
        let counters = Mapping::shared(file.as_fd(), size_of::<SharedWords>())?;
        Ok(Self {
            file,
            counters,
            capacity,
        })
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.capacity
    }

    pub(crate) fn counters(&self, lane: usize) -> &LaneCounters {
        &self.words().lanes[lane]
    }

    /// A word for the two sides' own use, which belongs to no queue.
    pub(crate) fn progress(&self) -> &AtomicU64 {
        &self.words().progress
    }

    fn words(&self) -> &SharedWords {
        // SAFETY: the mapping is page-aligned, is as large as the struct, and lives as long as
        // `self`. Its file cannot shrink, began as zeros, and is only changed through these atomics.
        unsafe { &*self.counters.start().cast() }
    }

    /// Writes `parts` end to end, from `position` of a queue.
    pub(crate) fn write<'a>(
        &self,
        lane: usize,
        position: u64,
        parts: impl Iterator<Item = IoSlice<'a>>,
    ) -> io::Result<()> {
        // The limit may have been lowered since, and past it the kernel sends `SIGXFSZ`.
        if memory::soft_limit(Resource::Fsize) < BLOCK + self.capacity * LANES as u64 {
            return Err(Errno::FBIG.into());
        }
        let mut writer = io::BufWriter::new(LaneCursor(self, lane, position));
        for part in parts {
            writer.write_all(&part)?;
        }
        writer.flush()
    }

    /// Appends up to `most` bytes to `buffer`, from `position` of a queue, and returns how many.
    pub(crate) fn read(
        &self,
        lane: usize,
        position: u64,
        buffer: &mut Vec<u8>,
        most: usize,
    ) -> io::Result<usize> {
        let (offset, most) = self.span(lane, position, most as u64);
        buffer.reserve(most as usize);
        let spare = &mut buffer.spare_capacity_mut()[..most as usize];
        let count = retry_on_intr(|| Ok(pread(&self.file, &mut *spare, offset)?.0.len()))?;
        // SAFETY: the kernel initialised `count` bytes.
        unsafe { buffer.set_len(buffer.len() + count) };
        Ok(count)
    }

    /// Gives the memory of a part of a queue back to the system, if that can be done.
    pub(crate) fn free(&self, lane: usize, mut start: u64, end: u64) {
        while start < end {
            let (offset, size) = self.span(lane, start, end - start);
            let _ = punch_hole(&self.file, offset, size);
            start += size;
        }
    }

    /// The offset of `position` in the file, and how much of `size` fits before the queue wraps.
    fn span(&self, lane: usize, position: u64, size: u64) -> (u64, u64) {
        let within = position % self.capacity;
        let offset = BLOCK + lane as u64 * self.capacity + within;
        (offset, size.min(self.capacity - within))
    }
}

impl AsFd for SpoolFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// A queue, and the position in it of the next write.
struct LaneCursor<'a>(&'a SpoolFile, usize, u64);

impl Write for LaneCursor<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self(spool, lane, position) = self;
        let (offset, size) = spool.span(*lane, *position, bytes.len() as u64);
        let count = spool.file.write_at(&bytes[..size as usize], offset)?;
        *position += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn punch_hole(file: &File, offset: u64, size: u64) -> io::Result<()> {
    let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(retry_on_intr(|| fallocate(file, mode, offset, size))?)
}

/// The number of bytes that wait in a pipe.
pub(crate) fn unread_bytes(pipe: BorrowedFd<'_>) -> io::Result<usize> {
    Ok(ioctl_fionread(pipe)? as usize)
}
