//! The two ends of one queue of bytes in a spool.

use std::io::{self, IoSlice};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::Arc;

use crate::sys::process::spool::{LaneCounters, SpoolFile, BLOCK};

// SeqCst throughout. A store of `written` pairs with the reader's load, and one of `freed` with the
// writer's. Each side also orders them against its calls on the socket.

#[derive(Clone, Copy, Debug)]
pub(crate) enum SpoolLane {
    ToWorker,
    ToParent,
    Stderr,
}

#[derive(Debug)]
pub(super) struct LaneWriter {
    file: Arc<SpoolFile>,
    lane: usize,
    written: u64,
}

impl LaneWriter {
    pub(super) fn new(file: Arc<SpoolFile>, lane: SpoolLane) -> Self {
        let (lane, written) = (lane as usize, 0);
        Self {
            file,
            lane,
            written,
        }
    }

    fn counters(&self) -> &LaneCounters {
        self.file.counters(self.lane)
    }

    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// The end of what the reader has finished with.
    pub(super) fn freed(&self) -> u64 {
        self.counters().freed.load(SeqCst).min(self.written)
    }

    /// How many more bytes fit.
    pub(super) fn room(&self) -> u64 {
        (self.file.capacity()).saturating_sub(self.written - self.freed())
    }

    /// Appends `size` bytes. The reader sees all of them, or after an error none.
    pub(super) fn append<'a>(
        &mut self,
        size: usize,
        parts: impl Iterator<Item = IoSlice<'a>>,
    ) -> io::Result<()> {
        if size as u64 > self.room() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let end = self.written + size as u64;
        (self.file.write(self.lane, self.written, parts))
            .inspect_err(|_| self.file.free(self.lane, self.written, end))?;
        self.written = end;
        self.counters().written.store(end, SeqCst);
        Ok(())
    }
}

#[derive(Debug)]
pub(super) struct LaneReader {
    file: Arc<SpoolFile>,
    lane: usize,
    /// What `written` was at the last [`Self::refresh`]. Reading stops there, so that a writer
    /// which never pauses cannot keep the reader from other work.
    visible: u64,
    read: u64,
    freed: u64,
}

impl LaneReader {
    pub(super) fn new(file: Arc<SpoolFile>, lane: SpoolLane) -> Self {
        Self {
            file,
            lane: lane as usize,
            visible: 0,
            read: 0,
            freed: 0,
        }
    }

    pub(super) fn counters(&self) -> &LaneCounters {
        self.file.counters(self.lane)
    }

    /// Lets what has been appended so far be read.
    pub(super) fn refresh(&mut self) {
        // A stray pointer in the worker could have put anything in the counter.
        let written = self.counters().written.load(SeqCst);
        self.visible = written.clamp(self.read, self.freed + self.file.capacity());
    }

    pub(super) fn unread(&self) -> u64 {
        self.visible - self.read
    }

    /// Appends up to `most` bytes to `buffer`, and returns how many.
    pub(super) fn read(&mut self, buffer: &mut Vec<u8>, most: usize) -> io::Result<usize> {
        let most = self.unread().min(most as u64) as usize;
        let count = self.file.read(self.lane, self.read, buffer, most)?;
        self.read += count as u64;
        let end = self.read / BLOCK * BLOCK;
        if end > self.freed {
            self.file.free(self.lane, self.freed, end);
            self.freed = end;
            self.counters().freed.store(end, SeqCst);
        }
        Ok(count)
    }
}
