//! In the parent: maps a worker's segments, and releases each when the consumer has dropped it.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::heap::Heap;
use super::protocol::{Quota, SegmentId, SegmentReleases, SegmentUpdate, SharedMemory};
use crate::fork::watch::ForkWatch;
use crate::fork::Generation;
use crate::process::{MessageAttachment, MessageError};
use crate::sync::lock;
use crate::sys::process::memory::{physical_memory, Access, Mapping, MemoryFile};

// Every ordering here is Relaxed: the counts and the flag publish nothing.

/// A quarter of the mappings that Linux allows a process by default. With none left, `malloc` fails.
const MAX_SEGMENTS: usize = 16_384;
/// The segments that this process has mapped, for all of its loaders.
static SEGMENTS: AtomicUsize = AtomicUsize::new(0);

/// One loader's use of shared memory.
#[derive(Debug)]
pub(in crate::loader) struct MemoryBudget {
    mode: SharedMemory,
    bytes: u64,
    workers: usize,
    /// The bytes that the consumer holds in segments which no worker owns any more.
    orphaned_bytes: AtomicUsize,
    /// The number of segments that living workers own.
    live_segments: AtomicUsize,
    has_warned: AtomicBool,
}

impl MemoryBudget {
    pub(in crate::loader) fn new(mode: SharedMemory, budget: Option<u64>, workers: usize) -> Self {
        // A 32-bit process runs out of addresses first.
        let memory = physical_memory().unwrap_or(u64::MAX).min(isize::MAX as u64);
        Self {
            mode,
            bytes: budget.unwrap_or(memory / 2),
            workers,
            orphaned_bytes: AtomicUsize::new(0),
            live_segments: AtomicUsize::new(0),
            has_warned: AtomicBool::new(false),
        }
    }

    /// One worker's equal part of what orphaned segments and other loaders leave.
    fn quota(&self) -> Quota {
        let bytes = (self.bytes).saturating_sub(self.orphaned_bytes.load(Relaxed) as u64);
        let others = (SEGMENTS.load(Relaxed)).saturating_sub(self.live_segments.load(Relaxed));
        Quota {
            mode: self.mode,
            bytes: bytes / self.workers as u64,
            segments: MAX_SEGMENTS.saturating_sub(others) / self.workers,
        }
    }
}

/// A worker's segment, mapped in this process.
struct MappedSegment {
    mapping: Mapping,
    budget: Arc<MemoryBudget>,
    is_orphan: AtomicBool,
    /// Whether the consumer has written to it, after which the mapping stays writable.
    is_writable: AtomicBool,
}

impl MappedSegment {
    /// `None` if there is no room to map it.
    fn map(fd: OwnedFd, budget: &Arc<MemoryBudget>) -> Result<Option<Self>, MessageError> {
        let access = match budget.mode {
            SharedMemory::Sealed => Access::Sealed,
            SharedMemory::Reused | SharedMemory::Off => Access::Read,
        };
        let refused = |error| MessageError::malformed(format!("a segment is unusable: {error}"));
        let file = MemoryFile::received(fd, access).map_err(refused)?;
        let mapping = match file.map(access) {
            Err(error) if error.kind() == std::io::ErrorKind::OutOfMemory => return Ok(None),
            mapping => mapping.map_err(refused)?,
        };
        SEGMENTS.fetch_add(1, Relaxed);
        budget.live_segments.fetch_add(1, Relaxed);
        Ok(Some(Self {
            mapping,
            budget: budget.clone(),
            is_orphan: AtomicBool::new(false),
            is_writable: AtomicBool::new(false),
        }))
    }

    /// Charges the segment to the loader, as its worker no longer counts it.
    fn orphan(&self) {
        self.is_orphan.store(true, Relaxed);
        self.budget.live_segments.fetch_sub(1, Relaxed);
        (self.budget.orphaned_bytes).fetch_add(self.mapping.size(), Relaxed);
    }
}

impl Drop for MappedSegment {
    fn drop(&mut self) {
        SEGMENTS.fetch_sub(1, Relaxed);
        if *self.is_orphan.get_mut() {
            (self.budget.orphaned_bytes).fetch_sub(self.mapping.size(), Relaxed);
        }
    }
}

type ReleaseQueue = Mutex<Vec<(SegmentId, bool)>>;

/// The right to read a segment. Its worker does not write there until this is dropped.
pub(super) struct ImportedSegment {
    id: SegmentId,
    view: Arc<MappedSegment>,
    releases: Arc<ReleaseQueue>,
    generation: Generation,
    forks: ForkWatch,
    /// Whether the worker kept no array over the segment, and sent no other.
    is_exclusive: bool,
}

/// Takes the place of a segment that could not be mapped, until its bytes have been copied.
struct UnmappedSegment(SegmentId);

/// The segments of a batch that the worker has to send as bytes.
pub(in crate::loader) fn unmapped_segments(attachments: &[MessageAttachment]) -> Vec<SegmentId> {
    let id = |attachment: &MessageAttachment| Some(attachment.downcast_ref::<UnmappedSegment>()?.0);
    attachments.iter().filter_map(id).collect()
}

/// Puts the bytes of [`unmapped_segments`] in their places.
pub(in crate::loader) fn attach_copies(
    attachments: &mut [MessageAttachment],
    copies: Vec<Vec<u8>>,
) -> Result<(), MessageError> {
    let unmapped = (attachments.iter_mut()).filter(|each| each.is::<UnmappedSegment>());
    for (attachment, bytes) in unmapped.zip(copies) {
        *attachment = Arc::new(Heap::aligning(bytes)?);
    }
    Ok(())
}

/// An imported segment that the consumer may write to.
pub(super) struct ImportedSegmentMut(ImportedSegment);

impl ImportedSegmentMut {
    /// Gives the segment back if another array or another process may read it.
    pub(super) fn new(segment: Arc<ImportedSegment>) -> Result<Self, Arc<ImportedSegment>> {
        let segment = Arc::try_unwrap(segment)?;
        let view = &segment.view;
        if segment.is_exclusive
            && !segment.forks.saw_fork()
            && (view.is_writable.load(Relaxed) || view.mapping.allow_writes().is_ok())
        {
            view.is_writable.store(true, Relaxed);
            return Ok(Self(segment));
        }
        Err(Arc::new(segment))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    /// Whether a fork has given another process a view of it, so that neither may write.
    #[inline]
    pub(super) fn saw_fork(&self) -> bool {
        self.0.forks.saw_fork()
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        let mapping = &self.0.view.mapping;
        // SAFETY: `new` made the mapping writable, and found that this is the only array over it in
        // any process. The worker does not touch it until `self` is dropped.
        unsafe { std::slice::from_raw_parts_mut(mapping.start(), mapping.size()) }
    }

    pub(super) fn freeze(self) -> ImportedSegment {
        self.0
    }
}

impl ImportedSegment {
    pub(super) fn bytes(&self) -> &[u8] {
        let mapping = &self.view.mapping;
        // SAFETY: the mapping lives as long as `self`, and its file cannot shrink. The worker wrote
        // it before it exported it, and writes again only after `drop` has released it.
        unsafe { std::slice::from_raw_parts(mapping.start(), mapping.size()) }
    }
}

impl Drop for ImportedSegment {
    fn drop(&mut self) {
        // In a forked child the lock may be held for ever, and it is for the parent to release it.
        if self.generation == Generation::current() {
            let mut releases = lock(&self.releases);
            releases.push((self.id, !self.forks.saw_fork()));
        }
    }
}

/// The parent's side of one worker's segments.
pub(in crate::loader) struct SegmentImporter {
    budget: Arc<MemoryBudget>,
    /// Kept between batches, because mapping a segment anew costs a fault for every few pages.
    /// One that could not be mapped is `None`.
    views: BTreeMap<SegmentId, Option<Arc<MappedSegment>>>,
    releases: Arc<ReleaseQueue>,
    /// The segments of the batch that comes next.
    imports: Vec<MessageAttachment>,
}

impl SegmentImporter {
    pub(in crate::loader) fn new(budget: Arc<MemoryBudget>) -> Self {
        Self {
            budget,
            views: BTreeMap::new(),
            releases: Arc::default(),
            imports: Vec::new(),
        }
    }

    /// What to tell the worker with a request.
    pub(in crate::loader) fn releases(&self) -> SegmentReleases {
        let mut releases = lock(&self.releases);
        SegmentReleases {
            quota: self.budget.quota(),
            released: std::mem::take(&mut releases),
        }
    }

    /// Maps the new segments, and closes their files. Files are missing from the end of the list
    /// if this process was at its limit of open files.
    pub(in crate::loader) fn accept(
        &mut self,
        update: SegmentUpdate,
        files: Vec<OwnedFd>,
    ) -> Result<(), MessageError> {
        let unknown = || MessageError::malformed("it names a segment wrongly");
        for id in &update.retired {
            let view = self.views.remove(id).ok_or_else(unknown)?;
            if let Some(view) = view {
                view.orphan();
            }
        }
        let (mut files, mut fallback_reason) = (files.into_iter(), update.fallback_reason);
        for id in update.new {
            if self.views.contains_key(&id) {
                return Err(unknown());
            }
            let view = match files.next() {
                Some(file) => {
                    MappedSegment::map(file, &self.budget)?.ok_or("mappings or addresses")
                }
                None => Err("open files"),
            };
            if let Err(resource) = view {
                fallback_reason = Some(format!("the consumer is at its limit of {resource}"));
            }
            self.views.insert(id, view.ok().map(Arc::new));
        }
        self.imports.clear();
        for (id, is_exclusive) in update.exported {
            self.imports
                .push(match self.views.get(&id).ok_or_else(unknown)? {
                    None => Arc::new(UnmappedSegment(id)),
                    Some(view) => Arc::new(ImportedSegment {
                        id,
                        view: view.clone(),
                        releases: self.releases.clone(),
                        generation: Generation::current(),
                        forks: ForkWatch::start(),
                        is_exclusive,
                    }),
                });
        }
        if let Some(reason) = fallback_reason {
            if !self.budget.has_warned.swap(true, Relaxed) {
                log::warn!(target: "forkpool", "large arrays are copied through a socket: {reason}");
            }
        }
        Ok(())
    }

    pub(in crate::loader) fn take_imports(&mut self) -> Vec<MessageAttachment> {
        std::mem::take(&mut self.imports)
    }
}

impl Drop for SegmentImporter {
    fn drop(&mut self) {
        self.views.values().flatten().for_each(|view| view.orphan());
    }
}
