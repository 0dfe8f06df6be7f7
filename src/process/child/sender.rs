//! What any thread of a worker may do with the channel: send a frame, or give up.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::fork::Generation;
use crate::process::channel::frame::{FrameHeader, MessageKind};
use crate::process::channel::writer::FrameWriter;
use crate::process::error::{is_hang_up, MessageError};
use crate::process::spool::{Route, SpoolFile, SpoolLane, SpoolWriter};
use crate::process::wire::Encoder;
use crate::sync::lock;
use crate::sys;
use crate::sys::process::current::{self, ProcessGroup};
use crate::sys::process::socket::{Blocking, Socket};

/// The exit code of a worker that cannot go on: `EX_SOFTWARE`.
const EX_SOFTWARE: i32 = 70;

/// The microseconds spent in writing log records to the socket. Relaxed: it publishes nothing.
static LOG_WAIT: AtomicU64 = AtomicU64::new(0);

/// For how long in all this worker has waited for the parent to take its log records.
pub(super) fn log_wait() -> Duration {
    Duration::from_micros(LOG_WAIT.load(Relaxed))
}

/// Ends the worker, with a line that the parent finds in the tail of its standard error.
pub(in crate::process) fn give_up(reason: impl std::fmt::Display) -> ! {
    sys::write_stderr(format!("forkpool worker: {reason}\n").as_bytes());
    current::exit_now(EX_SOFTWARE)
}

/// Sends whole frames, from any thread of the worker.
#[derive(Debug)]
pub(in crate::process) struct FrameSender {
    pub(super) socket: Socket,
    /// The group that dies with this worker.
    pub(super) group: ProcessGroup,
    /// Tells the worker from a child that the function forks, which must not use the channel or
    /// take the lock below.
    generation: Generation,
    writing: Mutex<SpoolWriter>,
}

impl FrameSender {
    pub(in crate::process) fn new(socket: Socket) -> Self {
        Self {
            socket,
            group: ProcessGroup::current(),
            generation: Generation::current(),
            writing: Mutex::default(),
        }
    }

    /// From now on, frames that the socket has no room for wait in `spool`.
    pub(super) fn attach(&self, spool: Arc<SpoolFile>) {
        lock(&self.writing).attach(spool, SpoolLane::ToParent);
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.generation != Generation::current()
    }

    /// Sends one frame, and blocks until it is written. After an error, nothing was sent.
    pub(in crate::process) fn send(
        &self,
        kind: MessageKind,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
    ) -> Result<(), MessageError> {
        if self.is_inherited() {
            return Ok(());
        }
        let header = FrameHeader::new(kind, body, descriptors.len(), usize::MAX)?;
        let mut spool = lock(&self.writing);
        match spool.route(&self.socket, header, body) {
            Route::Spooled => Ok(()),
            Route::SpooledUnannounced => {
                self.write(FrameHeader::WAKE, &Encoder::default(), &[], true)
            }
            Route::Socket => {
                let started = (kind == MessageKind::Log).then(Instant::now);
                // Rather than wait to send descriptors, a loader's worker spools a copy of the bytes.
                self.write(header, body, descriptors, !spool.is_attached())?;
                spool.count_sent();
                if let Some(started) = started {
                    LOG_WAIT.fetch_add(started.elapsed().as_micros() as u64, Relaxed);
                }
                Ok(())
            }
        }
    }

    /// Writes a frame to the socket. Unless `is_patient`, a full socket refuses descriptors.
    fn write(
        &self,
        header: FrameHeader,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
        is_patient: bool,
    ) -> Result<(), MessageError> {
        let header = header.to_bytes();
        let mut frame = FrameWriter::frame(&header, body, descriptors);
        while !frame.is_sent() {
            let blocking = if is_patient || frame.descriptors.is_empty() {
                Blocking::Yes
            } else {
                Blocking::No
            };
            match frame.send_some(&self.socket, blocking) {
                Err(error)
                    if error.kind() == io::ErrorKind::WouldBlock && blocking == Blocking::No =>
                {
                    return Err(MessageError::DescriptorsLost);
                }
                Ok(()) => {}
                // The descriptors go with the first byte, so if they were refused nothing was sent.
                Err(error) if !frame.descriptors.is_empty() && !is_hang_up(&error) => {
                    return Err(MessageError::of_channel(&error, body.len()));
                }
                Err(error) => self.fail(&error),
            }
        }
        Ok(())
    }

    pub(super) fn fail(&self, error: &io::Error) -> ! {
        if is_hang_up(error) {
            self.group.kill_with_self();
        }
        give_up(format_args!(
            "the channel to the parent is unusable: {error}"
        ))
    }
}
