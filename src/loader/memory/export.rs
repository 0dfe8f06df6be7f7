//! In a worker: keeps each segment as it is while the parent reads it.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use super::arena::{Arena, FrozenSegment};
use super::protocol::{SegmentId, SegmentReleases, SegmentUpdate};
use crate::process::{MessageAttachment, MessageError};

#[derive(Default)]
pub(in crate::loader) struct SegmentExporter {
    /// Each segment that the parent may be reading, and how often it is yet to be released: a
    /// dataset may put one array in many batches.
    exported: BTreeMap<SegmentId, (Arc<FrozenSegment>, usize)>,
    has_warned: bool,
}

impl Drop for SegmentExporter {
    /// The parent may read what it has imported for ever, and the dataset may have left threads
    /// that would be given those segments to write in.
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.exported));
    }
}

impl SegmentExporter {
    /// Takes back what the parent has released, at the start of a request.
    pub(in crate::loader) fn release(&mut self, releases: SegmentReleases) {
        for (id, is_reusable) in releases.released {
            self.release_one(id, is_reusable);
        }
        Arena::open().begin_request(releases.quota);
    }

    fn release_one(&mut self, id: SegmentId, is_reusable: bool) {
        let (segment, imports) = (self.exported.get_mut(&id)).expect("the segment was exported");
        if !is_reusable {
            segment.forbid_reuse();
        }
        *imports -= 1;
        if *imports == 0 {
            self.exported.remove(&id);
        }
    }

    /// Has `send` send the bytes of segments that the parent could not map, and gives those up.
    pub(in crate::loader) fn copy(&mut self, ids: &[SegmentId], send: impl FnOnce(&[&[u8]])) {
        let segments: Vec<_> = ids.iter().map(|id| self.exported[id].0.bytes()).collect();
        send(&segments);
        ids.iter().for_each(|&id| self.release_one(id, false));
    }

    /// Has `send` tell the parent of a batch's arrays, if there is anything to tell. After an
    /// error, none of them is exported.
    pub(in crate::loader) fn export(
        &mut self,
        arrays: Vec<MessageAttachment>,
        send: impl Fn(&SegmentUpdate, &[BorrowedFd<'_>]) -> Result<(), MessageError>,
    ) -> Result<(), MessageError> {
        let segments: Vec<Arc<FrozenSegment>> = (arrays.into_iter())
            .map(|array| array.downcast().expect("only segments are attached"))
            .collect();
        let mut update = SegmentUpdate::default();
        let mut files = Vec::new();
        let mut arena = Arena::open();
        for segment in &segments {
            // With only these two owners, the batch and this list, nobody here will read it again.
            let is_exclusive = Arc::strong_count(segment) == 2 && segment.is_reusable();
            let id = segment.id();
            update.exported.push((id, is_exclusive));
            if let Some(file) = arena.unsent.remove(&id) {
                update.new.push(id);
                files.push(file);
            }
        }
        // The files of arrays that are never sent would fill `unsent` for ever, so they go too.
        if std::mem::take(&mut arena.has_too_many_unsent) {
            for (id, file) in std::mem::take(&mut arena.unsent) {
                update.new.push(id);
                files.push(file);
            }
        }
        update.retired = std::mem::take(&mut arena.retired);
        update.fallback_reason = arena.fallback_reason.take().filter(|_| !self.has_warned);
        // Sending may wait for the consumer, and the dataset's other threads should not.
        drop(arena);
        let has_segments = !(segments.is_empty() && files.is_empty() && update.retired.is_empty());
        if !has_segments && update.fallback_reason.is_none() {
            return Ok(());
        }

        let sent = send(&update, &files.iter().map(AsFd::as_fd).collect::<Vec<_>>());
        if let Err(error) = &sent {
            for (id, file) in update.new.drain(..).zip(files) {
                Arena::open().take_back(id, file);
            }
            update.exported.clear();
            update.fallback_reason = Some(error.to_string());
            send(&update, &[])?;
        } else {
            for segment in segments {
                self.exported.entry(segment.id()).or_insert((segment, 0)).1 += 1;
            }
        }
        self.has_warned |= update.fallback_reason.is_some();
        sent
    }
}
