//! Standard error that the pipe has no room for.
//!
//! A thread of the worker moves the older part of a filling pipe to a lane. It leaves the newest
//! bytes in the pipe: they wake the parent, and a crash cannot lose them on their way. Each side
//! holds the lane's lock as it reads the pipe, which keeps the bytes in order.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::Arc;
use std::time::Duration;

use super::lane::{LaneReader, LaneWriter, SpoolLane};
use crate::sys::process::descriptor;
use crate::sys::process::poll::{poll, PollFd};
use crate::sys::process::spool::{unread_bytes, SpoolFile};
use crate::sys::thread;

/// The most bytes in the lane.
const MAX_BACKLOG: u64 = 32 << 20;
/// How much stays in the pipe: as much as a crash report holds.
const KEPT: usize = 8 << 10;
/// The pipe is drained once it holds this much. A full one holds at least 32 KiB.
const THRESHOLD: usize = 24 << 10;
/// No event tells that a pipe is filling up. So while it holds anything, the thread looks at it
/// after a pause that doubles from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(50)];

/// Runs `body` under the lock, unless the other process holds it.
fn try_locked<T>(is_locked: &AtomicBool, body: impl FnOnce() -> T) -> Option<T> {
    // Acquire: pairs with the other process's Release below.
    if is_locked.swap(true, Acquire) {
        return None;
    }
    let result = body();
    is_locked.store(false, Release);
    Some(result)
}

/// In a worker: starts the thread that drains `pipe`, the read end of its standard error.
pub(crate) fn drain_stderr(file: Arc<SpoolFile>, pipe: OwnedFd) {
    let drain = move || {
        let mut lane = LaneWriter::new(file.clone(), SpoolLane::Stderr);
        let is_locked = &file.counters(SpoolLane::Stderr as usize).is_locked;
        let mut pause = PAUSES[0];
        loop {
            let mut interests = [PollFd::read(pipe.as_fd())];
            if poll(&mut interests, None).is_ok() && interests[0].is_broken() {
                // The dataset has closed one of the two ends, which must not be closed again.
                return std::mem::forget(pipe);
            }
            pause = match try_locked(is_locked, || move_older_part(pipe.as_fd(), &mut lane)) {
                Some(Ok(true)) => PAUSES[0],
                _ => (pause * 2).min(PAUSES[1]),
            };
            std::thread::sleep(pause);
        }
    };
    // Without the thread, the worker waits for the parent whenever the pipe is full.
    let _ = thread::spawn("forkpool-stderr", 0, Box::new(drain));
}

/// Says whether anything was moved.
fn move_older_part(pipe: BorrowedFd<'_>, lane: &mut LaneWriter) -> io::Result<bool> {
    let unread = unread_bytes(pipe)?;
    let room = (MAX_BACKLOG.saturating_sub(lane.written() - lane.freed())).min(lane.room());
    if unread < THRESHOLD || room < unread as u64 {
        return Ok(false);
    }
    let mut bytes = Vec::new();
    descriptor::read(pipe, &mut bytes, unread - KEPT)?;
    lane.append(bytes.len(), [IoSlice::new(&bytes)].into_iter())?;
    Ok(true)
}

/// In the parent: the part of a worker's standard error that has left the pipe.
#[derive(Debug)]
pub(crate) struct StderrSpool {
    file: Arc<SpoolFile>,
    lane: LaneReader,
}

impl StderrSpool {
    pub(crate) fn new(file: Arc<SpoolFile>) -> Self {
        let lane = LaneReader::new(file.clone(), SpoolLane::Stderr);
        Self { file, lane }
    }

    /// Appends all of the lane to `buffer`, and then has `read_pipe` add what follows. It fails with
    /// `WouldBlock` while the worker is moving bytes.
    pub(crate) fn read(
        &mut self,
        buffer: &mut Vec<u8>,
        read_pipe: impl FnOnce(&mut Vec<u8>) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let (lane, before) = (&mut self.lane, buffer.len());
        let read = try_locked(
            &self.file.counters(SpoolLane::Stderr as usize).is_locked,
            || {
                lane.refresh();
                while lane.unread() > 0 && (buffer.len() - before) as u64 <= MAX_BACKLOG {
                    lane.read(buffer, 1 << 20)?;
                }
                read_pipe(buffer)
            },
        );
        match buffer.len() - before {
            0 => read.unwrap_or_else(|| Err(io::ErrorKind::WouldBlock.into())),
            count => Ok(count),
        }
    }

    /// Frees the lock of a worker that is dead or doomed.
    pub(crate) fn break_lock(&self) {
        // Release: as in `try_locked`.
        self.lane.counters().is_locked.store(false, Release);
    }
}
