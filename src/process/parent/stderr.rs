//! A worker's standard error: its tail is kept, and all of it may be passed on to ours.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use crate::process::spool::StderrSpool;
use crate::sys::process::descriptor::{self, stderr, StderrSink};
use crate::sys::process::poll::{poll, PollFd};
use crate::sys::process::spool::unread_bytes;

/// How much of the end is kept for a crash report.
const TAIL_SIZE: usize = 8 << 10;
/// What a pipe holds by default, so that one read empties it.
const READ_SIZE: usize = 64 << 10;
/// The least that a full pipe holds, since a write may leave half of a page unused.
const FULL_SIZE: usize = READ_SIZE / 2;
/// A pipe that polls as writable takes this much without blocking.
const WRITE_SIZE: usize = libc::PIPE_BUF;

/// Passes on a worker's standard error without ever blocking.
///
/// While our own standard error is full, the worker's fills up too and the worker
/// waits, as if it wrote there itself.
#[derive(Debug)]
pub(super) struct StderrRelay {
    /// `None` after the end of the file.
    pipe: Option<OwnedFd>,
    /// What the worker has moved out of the pipe, if it can.
    pub(super) spool: Option<StderrSpool>,
    /// Whether the pipe may have been full when this round of `wait` read it.
    pub(super) was_full: bool,
    forward: bool,
    /// Read, and not yet passed on.
    pending: Vec<u8>,
    tail: VecDeque<u8>,
    /// How many bytes of `tail` have come since the latest call began.
    of_call: usize,
}

impl StderrRelay {
    pub(super) fn new(pipe: OwnedFd, forward: bool) -> Self {
        Self {
            pipe: Some(pipe),
            spool: None,
            was_full: false,
            forward,
            pending: Vec::new(),
            tail: VecDeque::new(),
            of_call: 0,
        }
    }

    pub(super) fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// What to wait for before the next [`Self::pump`].
    pub(super) fn interest(&self) -> PollFd {
        match &self.pipe {
            _ if self.is_backed_up() => PollFd::write(stderr()),
            Some(pipe) => PollFd::read(pipe.as_fd()),
            None => PollFd::NONE,
        }
    }

    pub(super) fn pump(&mut self) {
        if !self.is_backed_up() {
            self.read();
        }
        self.pass_on();
    }

    /// Takes in all that has been printed so far, even if earlier output is still waiting.
    pub(super) fn catch_up(&mut self) {
        self.read();
        self.pass_on();
    }

    /// Whether output waits for room in our standard error.
    pub(super) fn is_backed_up(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Whether the worker may be waiting for room in the pipe, or was until the latest read.
    pub(super) fn may_block_worker(&self) -> bool {
        let is_full = |pipe| unread_bytes(pipe).is_ok_and(|count| count >= FULL_SIZE);
        self.was_full || self.pipe().is_some_and(is_full)
    }

    /// Reads what is left from a worker that has ended or been killed, and returns the tail.
    pub(super) fn finish(&mut self) -> String {
        self.spool.iter().for_each(StderrSpool::break_lock);
        // The bound is for a descendant that left the group, and goes on writing.
        for _ in 0..16 {
            if !self.read() {
                break;
            }
        }
        self.pass_on();
        self.pending = Vec::new();
        self.pipe = None;
        String::from_utf8_lossy(self.tail.make_contiguous()).into_owned()
    }

    pub(super) fn begin_call(&mut self) {
        self.of_call = 0;
    }

    /// The part of the tail that has come since [`Self::begin_call`].
    pub(super) fn tail_of_call(&mut self) -> String {
        let tail = self.tail.make_contiguous();
        String::from_utf8_lossy(&tail[tail.len() - self.of_call..]).into_owned()
    }

    /// Reads once from the pipe, and says whether anything came.
    fn read(&mut self) -> bool {
        let Some(pipe) = &self.pipe else { return false };
        let read_pipe = |buffer: &mut _| descriptor::read(pipe.as_fd(), buffer, READ_SIZE);
        let read = match &mut self.spool {
            Some(spool) => spool.read(&mut self.pending, read_pipe),
            None => read_pipe(&mut self.pending),
        };
        match read {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => false,
            Ok(0) | Err(_) => {
                self.pipe = None;
                false
            }
            Ok(count) => {
                self.was_full = count >= FULL_SIZE;
                self.tail
                    .extend(&self.pending[self.pending.len() - count.min(TAIL_SIZE)..]);
                self.tail.drain(..self.tail.len().saturating_sub(TAIL_SIZE));
                self.of_call = (self.of_call + count).min(self.tail.len());
                true
            }
        }
    }

    fn pass_on(&mut self) {
        let mut rest = &self.pending[..];
        // The poll is not enough: a terminal may have less room than we write, and another writer
        // may fill a pipe first. So we write through a sink that does not block. It is opened each
        // time, because the host may redirect its standard error.
        let mut sink = None;
        while self.forward && !rest.is_empty() {
            let mut ours = [PollFd::write(stderr())];
            match poll(&mut ours, Some(Duration::ZERO)) {
                Ok(false) => break,
                // A write to a broken pipe would raise `SIGPIPE` in the host.
                Ok(true) if !ours[0].is_broken() => {
                    let sink = sink.get_or_insert_with(StderrSink::open);
                    match sink.write(&rest[..rest.len().min(WRITE_SIZE)]) {
                        Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                        Ok(0) | Err(_) => self.forward = false,
                        Ok(count) => rest = &rest[count..],
                    }
                }
                _ => self.forward = false,
            }
        }
        let kept = if self.forward { rest.len() } else { 0 };
        self.pending.drain(..self.pending.len() - kept);
        self.pending.shrink_to(kept.max(2 * READ_SIZE));
    }
}
