//! An array's bytes in this process's own memory, and their move to a file that workers can map.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use once_cell::race::OnceBox;

use crate::loader::info::worker_info;
use crate::process::MessageError;
use crate::sys::process::memory::{self, Mapping, MemoryFile};

/// Every array starts at a multiple of this: a cache line, and the widest vector.
pub(super) const ALIGNMENT: usize = 64;
/// An array of this size gets pages of its own, if it might become an argument.
const OWN_PAGES: usize = 256 << 10;
/// A multiple of any page size, at which such an array starts in a file.
const PAGE_BOUND: usize = 64 << 10;
/// How much of an array exists twice at a time, as it moves to a file.
const MOVE_STEP: usize = 8 << 20;
/// The most arrays that move at once. Each then takes one of the process's limited mappings.
const MAX_MOVED: usize = 8192;

thread_local! {
    static IS_MAKING_BATCH: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body`, whose arrays come from the allocator: it reuses memory, and new pages are slow.
pub(in crate::loader) fn making_batch<T>(body: impl FnOnce() -> T) -> T {
    let before = IS_MAKING_BATCH.replace(true);
    let made = body();
    IS_MAKING_BATCH.set(before);
    made
}

pub(super) struct Heap {
    memory: HeapMemory,
    /// The sealed file that holds the same bytes, and where they start in it.
    shared: OnceBox<(Arc<MemoryFile>, usize)>,
}

enum HeapMemory {
    /// The vector never grows, so the array stays where it is.
    Allocated { padded: Vec<u8>, start: usize },
    /// Private pages, which those of a file can replace.
    Pages(Mapping),
}

impl Heap {
    fn new(memory: HeapMemory) -> Self {
        let shared = OnceBox::new();
        Self { memory, shared }
    }

    pub(super) fn zeroed(size: usize) -> Self {
        let mut padded = vec![0; size.saturating_add(ALIGNMENT)];
        let start = Self::padding(&padded);
        padded.truncate(start + size);
        Self::new(HeapMemory::Allocated { padded, start })
    }

    /// Like [`Self::zeroed`], for bytes that may become a dataset's argument. If they are many,
    /// [`share`] needs no second copy of them.
    pub(super) fn shareable(size: usize) -> Self {
        let wants_pages = size >= OWN_PAGES && !IS_MAKING_BATCH.get() && worker_info().is_none();
        match wants_pages.then(|| Mapping::private(size)) {
            Some(Ok(pages)) => Self::new(HeapMemory::Pages(pages)),
            _ => Self::zeroed(size),
        }
    }

    pub(super) fn copy_of(bytes: &[u8]) -> Self {
        let mut copy = Self::shareable(bytes.len());
        copy.bytes_mut().copy_from_slice(bytes);
        copy
    }

    /// Moves the bytes within their allocation, which is quicker than touching a new one.
    pub(super) fn aligning(mut padded: Vec<u8>) -> Result<Self, MessageError> {
        let size = padded.len();
        (padded.try_reserve_exact(ALIGNMENT)).map_err(|_| MessageError::OutOfMemory { size })?;
        let start = Self::padding(&padded);
        padded.resize(start + size, 0);
        padded.copy_within(..size, start);
        Ok(Self::new(HeapMemory::Allocated { padded, start }))
    }

    fn padding(allocation: &[u8]) -> usize {
        (allocation.as_ptr() as usize).wrapping_neg() % ALIGNMENT
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        match &self.memory {
            HeapMemory::Allocated { padded, start } => &padded[*start..],
            // SAFETY: the pages are private and live as long as `self`. Only `bytes_mut` changes
            // what they hold.
            HeapMemory::Pages(pages) => unsafe {
                std::slice::from_raw_parts(pages.start(), pages.size())
            },
        }
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            HeapMemory::Allocated { padded, start } => &mut padded[*start..],
            // SAFETY: as in `bytes`, and `self` is borrowed mutably. A write to a page of a file
            // goes to a private copy of it.
            HeapMemory::Pages(pages) => unsafe {
                std::slice::from_raw_parts_mut(pages.start(), pages.size())
            },
        }
    }

    /// The sealed file that holds the same bytes, and where they start in it.
    pub(super) fn place_in_file(&self) -> Option<(&MemoryFile, usize)> {
        self.shared.get().map(|(file, offset)| (&**file, *offset))
    }

    /// The same memory, for writing. Its file will no longer hold the same bytes.
    pub(super) fn detached(self) -> Self {
        Self::new(self.memory)
    }
}

/// Puts those of `heaps` that are in no file yet into a new one. Pages of their own are replaced by
/// the file's, at the same address, so that the bytes exist once.
pub(super) fn share(heaps: &[Arc<Heap>]) -> io::Result<()> {
    let mut unshared: Vec<_> = (heaps.iter().filter(|heap| heap.shared.get().is_none())).collect();
    unshared.sort_by_key(|heap| Arc::as_ptr(heap));
    unshared.dedup_by_key(|heap| Arc::as_ptr(heap));
    let mut end = 0_usize;
    let mut place = |heap: &Heap| {
        let offset = end.next_multiple_of(match heap.memory {
            HeapMemory::Allocated { .. } => ALIGNMENT,
            HeapMemory::Pages(_) => PAGE_BOUND,
        });
        end = offset + heap.bytes().len();
        offset
    };
    let placed: Vec<_> = unshared.iter().map(|heap| (heap, place(heap))).collect();
    if placed.is_empty() {
        return Ok(());
    }

    let file = memory::create_file(c"forkpool-argument", end as u64)?;
    for (number, &(heap, offset)) in placed.iter().enumerate() {
        for (step, bytes) in heap.bytes().chunks(MOVE_STEP).enumerate() {
            let start = step * MOVE_STEP;
            file.write_all_at(bytes, (offset + start) as u64)?;
            if let (HeapMemory::Pages(pages), true) = (&heap.memory, number < MAX_MOVED) {
                // SAFETY: the file holds these very bytes at that offset, and nothing writes to
                // that part again. The heap is frozen, so no reader can tell the difference.
                // If the kernel refuses, the bytes only exist twice.
                let _ =
                    unsafe { pages.back_with(start, bytes.len(), file.as_fd(), offset + start) };
            }
        }
    }
    let file = Arc::new(MemoryFile::sealed(file, end)?);
    for (heap, offset) in placed {
        heap.shared.get_or_init(|| Box::new((file.clone(), offset)));
    }
    Ok(())
}
