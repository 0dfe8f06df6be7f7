//! The parent's side of a worker's [spool](crate::process::spool).

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use super::Worker;
use crate::process::channel::frame::{FrameKind, Header};
use crate::process::error::MessageError;
use crate::process::parent::send_queue::Remainder;
use crate::process::spool::{Lane, Route, SpoolFile, SpoolWriter, StderrSpool};
use crate::process::wire::Encoder;

impl Worker {
    /// Gives a new worker a spool, if the system allows. Nothing may have been read from it yet.
    pub(super) fn attach_spool(&mut self) {
        let (Ok(file), Some(stderr)) = (SpoolFile::create(), self.stderr.pipe()) else {
            return;
        };
        let (body, descriptors) = (Encoder::default(), [file.as_fd(), stderr]);
        let sent = Header::new(FrameKind::Spool, &body, descriptors.len(), 0).and_then(|header| {
            (self.send_queue).push(&self.channel, header, &body, &descriptors, || {
                Remainder::Keep
            })
        });
        if sent.is_ok() {
            let file = Arc::new(file);
            // The worker counts the socket's frames from this one on.
            self.spool = SpoolWriter::default();
            self.spool.attach(file.clone(), Lane::ToWorker);
            self.reader.attach(file.clone(), Lane::ToParent);
            self.stderr.spool = Some(StderrSpool::new(file));
        }
    }

    /// Sends a frame through the spool or the socket.
    pub(super) fn send_frame(
        &mut self,
        header: Header,
        body: &Encoder<'_>,
        descriptors: &[BorrowedFd<'_>],
        decide: impl FnMut() -> Remainder,
    ) -> Result<(), MessageError> {
        let (socket, queue) = (&self.channel, &mut self.send_queue);
        match self.spool.route(socket, header, body) {
            Route::Spooled => Ok(()),
            Route::SpooledUnannounced => {
                queue.push(socket, Header::WAKE, &Encoder::default(), &[], decide)
            }
            Route::Socket => (queue.push(socket, header, body, descriptors, decide))
                .inspect(|()| self.spool.count_sent()),
        }
    }

    /// How many descriptors have been received, and not yet handed out in an event.
    pub(in crate::process::parent) fn received_descriptors(&self) -> usize {
        self.reader.socket.descriptor_count()
    }
}
