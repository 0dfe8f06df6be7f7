//! In a worker: keeps each segment as it is while the parent reads it.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use super::arena::{Arena, Block};
use super::terms::{SegmentId, Settlement, Statement};
use crate::process::{Attachment, MessageError};

#[derive(Default)]
pub(in crate::loader) struct Lender {
    /// With the number of loans: a dataset may put one array in many batches.
    lent: BTreeMap<SegmentId, (Arc<Block>, usize)>,
    has_warned: bool,
}

impl Drop for Lender {
    /// The parent may read what it has borrowed for ever, and the dataset may have left threads
    /// that would be given those segments to write in.
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.lent));
    }
}

impl Lender {
    /// Takes back what the parent has returned, at the start of a request.
    pub(in crate::loader) fn settle(&mut self, settlement: Settlement) {
        for (id, is_reusable) in settlement.returned {
            let (block, loans) = self.lent.get_mut(&id).expect("the segment was lent");
            if !is_reusable {
                block.forbid_reuse();
            }
            *loans -= 1;
            if *loans == 0 {
                self.lent.remove(&id);
            }
        }
        Arena::open().begin_request(settlement.allowance);
    }

    /// Has `send` tell the parent of a batch's arrays, if there is anything to tell. After an
    /// error, none of them is lent.
    pub(in crate::loader) fn lend(
        &mut self,
        arrays: Vec<Attachment>,
        send: impl Fn(&Statement, &[BorrowedFd<'_>]) -> Result<(), MessageError>,
    ) -> Result<(), MessageError> {
        let blocks: Vec<Arc<Block>> = (arrays.into_iter())
            .map(|array| array.downcast().expect("only blocks are attached"))
            .collect();
        let mut statement = Statement::default();
        let mut files = Vec::new();
        let mut arena = Arena::open();
        for id in blocks.iter().map(|block| block.id()) {
            statement.lent.push(id);
            if let Some(file) = arena.unsent.remove(&id) {
                statement.new.push(id);
                files.push(file);
            }
        }
        // Those that no batch holds would keep their places for ever. The parent only maps them.
        if std::mem::take(&mut arena.is_crowded) {
            for (id, file) in std::mem::take(&mut arena.unsent) {
                statement.new.push(id);
                files.push(file);
            }
        }
        statement.retired = std::mem::take(&mut arena.retired);
        statement.refusal = arena.refusal.take().filter(|_| !self.has_warned);
        // Sending may wait for the consumer, and the dataset's other threads should not.
        drop(arena);
        let has_segments = !(blocks.is_empty() && files.is_empty() && statement.retired.is_empty());
        if !has_segments && statement.refusal.is_none() {
            return Ok(());
        }

        let sent = send(
            &statement,
            &files.iter().map(AsFd::as_fd).collect::<Vec<_>>(),
        );
        if let Err(error) = &sent {
            for (id, file) in statement.new.drain(..).zip(files) {
                Arena::open().take_back(id, file);
            }
            statement.lent.clear();
            statement.refusal = Some(error.to_string());
            send(&statement, &[])?;
        } else {
            for block in blocks {
                self.lent.entry(block.id()).or_insert((block, 0)).1 += 1;
            }
        }
        self.has_warned |= statement.refusal.is_some();
        sent
    }
}
