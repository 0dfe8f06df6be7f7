//! A worker's segments: making them within its quota, and using them again.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use super::heap::Heap;
use super::protocol::{Quota, SegmentId, SharedMemory};
use crate::fork::watch::ForkWatch;
use crate::fork::{ForkLocal, Generation};
use crate::sync::lock;
use crate::sys::process::memory::{Access, Mapping, MemoryFile};

/// A smaller array is not worth a mapping in two processes.
pub(super) const SMALLEST: usize = 32 << 10;
/// The most segments that the parent is yet to see. Each is an open file, in both processes.
const MAX_UNSENT: usize = 64;
/// A free segment is given up when this many requests have had no use for it.
const IDLE_REQUESTS: u64 = 32;

/// This process's arena. It exists only in a worker that has had a request.
static ARENA: ForkLocal<Mutex<Arena>> = ForkLocal::new();

#[derive(Default)]
pub(super) struct Arena {
    quota: Quota,
    /// The total size and the number of all the segments, free or in use.
    bytes: u64,
    segments: usize,
    next_id: SegmentId,
    requests: u64,
    /// In the order in which they were freed, each with the count of requests then.
    free: Vec<(ArenaSegment, u64)>,
    /// The files of the segments that the parent is yet to see.
    pub(super) unsent: BTreeMap<SegmentId, MemoryFile>,
    /// Whether an array got no segment because `unsent` was full.
    pub(super) has_too_many_unsent: bool,
    /// The segments that were given up since the last update to the parent.
    pub(super) retired: Vec<SegmentId>,
    pub(super) fallback_reason: Option<String>,
}

struct ArenaSegment {
    id: SegmentId,
    mapping: Mapping,
}

impl Arena {
    /// This process's arena. No [`FrozenSegment`] may be dropped while it is held.
    pub(super) fn open() -> MutexGuard<'static, Self> {
        lock(ARENA.get_or_init(Mutex::default))
    }

    pub(super) fn begin_request(&mut self, quota: Quota) {
        self.quota = quota;
        self.requests += 1;
        let idle = (self.free).partition_point(|&(_, freed)| self.requests - freed > IDLE_REQUESTS);
        for (segment, _) in self.free.drain(..idle).collect::<Vec<_>>() {
            self.retire(segment);
        }
    }

    /// A segment of at least `size` bytes, and whether it is new.
    fn provide(&mut self, size: usize) -> Option<(ArenaSegment, bool)> {
        // The one freed last is the likeliest to be in a cache.
        let fits = size..=size.saturating_mul(2);
        let found = (self.free.iter()).rposition(|(free, _)| fits.contains(&free.mapping.size()));
        if let Some(index) = found {
            return Some((self.free.remove(index).0, false));
        }
        if self.unsent.len() >= MAX_UNSENT {
            if self.quota.mode == SharedMemory::Reused {
                // No warning is needed: the next batch sends all the files, which makes room.
                self.has_too_many_unsent = true;
            } else {
                let reason =
                    format!("a worker has {MAX_UNSENT} sealed arrays that it has not sent");
                self.fallback_reason = Some(reason);
            }
            return None;
        }
        let made = self
            .make(size)
            .map_err(|reason| self.fallback_reason = Some(reason));
        Some((made.ok()?, true))
    }

    fn make(&mut self, size: usize) -> Result<ArenaSegment, String> {
        let Quota {
            mode,
            bytes,
            segments,
        } = self.quota;
        if mode == SharedMemory::Off {
            return Err("shared memory is off".into());
        }
        let room = |arena: &Self| bytes.saturating_sub(arena.bytes);
        while size as u64 > room(self) || self.segments >= segments {
            if self.free.is_empty() || size as u64 > bytes {
                return Err(if self.segments >= segments {
                    "too many arrays are held in shared memory".into()
                } else {
                    format!(
                        "{size} more bytes of shared memory would pass the budget, of which a \
                         worker has {bytes}"
                    )
                });
            }
            let (oldest, _) = self.free.remove(0);
            self.retire(oldest);
        }
        // Up to an eighth more, so that arrays of about one size can take each other's place.
        let rounded = size.next_multiple_of(1 << (size.ilog2() - 3));
        let has_room = mode == SharedMemory::Reused && rounded as u64 <= room(self);
        let size = if has_room { rounded } else { size };

        let (mapping, file) = MemoryFile::create(size)
            .and_then(|file| Ok((file.map(Access::Write)?, file)))
            .map_err(|error| {
                format!("the system refused {size} bytes of shared memory: {error}")
            })?;
        let id = self.next_id;
        self.next_id += 1;
        self.bytes += size as u64;
        self.segments += 1;
        self.unsent.insert(id, file);
        Ok(ArenaSegment { id, mapping })
    }

    /// Takes back a file that could not be sent. Another thread may have retired its segment since.
    pub(super) fn take_back(&mut self, id: SegmentId, file: MemoryFile) {
        match self.retired.iter().position(|&retired| retired == id) {
            Some(index) => _ = self.retired.remove(index),
            None => _ = self.unsent.insert(id, file),
        }
    }

    fn retire(&mut self, segment: ArenaSegment) {
        self.bytes -= segment.mapping.size() as u64;
        self.segments -= 1;
        if self.unsent.remove(&segment.id).is_none() {
            self.retired.push(segment.id);
        }
    }
}

/// The one owner of a segment that is in use.
struct SegmentGuard {
    /// `None` only as it is dropped.
    segment: Option<ArenaSegment>,
    generation: Generation,
    forks: ForkWatch,
    /// Relaxed: only the thread that serves requests changes it, and the last owner reads it.
    is_reusable: AtomicBool,
}

impl SegmentGuard {
    fn segment(&self) -> &ArenaSegment {
        self.segment.as_ref().expect("the guard is alive")
    }

    fn bytes(&self) -> &[u8] {
        let mapping = &self.segment().mapping;
        // SAFETY: the mapping lives as long as `self`, and all of its file is initialised. It is
        // written only through `SegmentMut::bytes_mut`, which borrows this guard mutably.
        unsafe { std::slice::from_raw_parts(mapping.start(), mapping.size()) }
    }
}

impl Drop for SegmentGuard {
    fn drop(&mut self) {
        let is_ours = self.generation == Generation::current();
        let Some(segment) = self.segment.take().filter(|_| is_ours) else {
            return;
        };
        let mut arena = Arena::open();
        if *self.is_reusable.get_mut() && !self.forks.saw_fork() {
            let requests = arena.requests;
            arena.free.push((segment, requests));
        } else {
            arena.retire(segment);
        }
    }
}

/// A segment that is being written. No other process has a view of it.
pub(super) struct SegmentMut {
    guard: SegmentGuard,
    /// Whether it holds only zeros.
    pub(super) is_new: bool,
}

impl SegmentMut {
    /// `None` if the array is to go on the heap.
    pub(super) fn allocate(size: usize) -> Option<Self> {
        let arena = ARENA.get().filter(|_| size >= SMALLEST)?;
        let forks = ForkWatch::start();
        let mut arena = lock(arena);
        let (segment, is_new) = arena.provide(size)?;
        let guard = SegmentGuard {
            segment: Some(segment),
            generation: Generation::current(),
            forks,
            is_reusable: AtomicBool::new(arena.quota.mode == SharedMemory::Reused),
        };
        Some(Self { guard, is_new })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.guard.bytes()
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        let mapping = &self.guard.segment().mapping;
        // SAFETY: this mapping is writable, and is borrowed mutably with `self`. The segment is
        // new, or came back to the arena, which it does only when no process has a view of it.
        unsafe { std::slice::from_raw_parts_mut(mapping.start(), mapping.size()) }
    }

    /// Ends the writing. A segment that could still be written gives a copy of `size` bytes.
    pub(super) fn freeze(mut self, size: usize) -> Result<FrozenSegment, Heap> {
        let secured = if self.guard.forks.saw_fork() {
            Err("the worker forked as it filled an array".to_owned())
        } else if *self.guard.is_reusable.get_mut() {
            Ok(())
        } else {
            self.seal()
                .map_err(|error| format!("a segment cannot be sealed: {error}"))
        };
        let Err(reason) = secured else {
            return Ok(FrozenSegment(self.guard));
        };
        if let Some(arena) = ARENA.get() {
            lock(arena).fallback_reason = Some(reason);
        }
        Err(Heap::copy_of(&self.bytes()[..size]))
    }

    /// After this, even if it fails, the mapping may only be read.
    fn seal(&mut self) -> std::io::Result<()> {
        let arena = Arena::open();
        let segment = self.guard.segment.as_mut().expect("the guard is alive");
        // Such a segment is never reused, so it is new, and has not been sent.
        let file = &arena.unsent[&segment.id];
        segment.mapping = file.map(Access::Sealed)?;
        file.seal_writes()
    }
}

/// A segment that is only read, and so may be exported.
pub(super) struct FrozenSegment(SegmentGuard);

impl FrozenSegment {
    pub(super) fn id(&self) -> SegmentId {
        self.0.segment().id
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    /// Whether it may be written again: it is not sealed, and no forked process has a view of it.
    pub(super) fn is_reusable(&self) -> bool {
        self.0.is_reusable.load(Relaxed) && !self.0.forks.saw_fork()
    }

    /// Keeps the segment from being written again, because someone may read it for ever.
    pub(super) fn forbid_reuse(&self) {
        self.0.is_reusable.store(false, Relaxed);
    }
}
