//! Frames keep their order between the socket and a lane, and a lane's memory is bounded.
#![cfg(not(miri))]

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use super::frames::MAX_UNSOLICITED;
use super::*;
use crate::process::channel::frame::{FrameHeader, MessageKind};
use crate::process::channel::send_queue::{Remainder, SendQueue};
use crate::process::wire::Encoder;
use crate::sys::process::socket::{Blocking, Socket};

struct Channel {
    file: Arc<SpoolFile>,
    sockets: (Socket, Socket),
    writer: SpoolWriter,
    queue: SendQueue,
    reader: ChannelReader,
}

impl Channel {
    fn new() -> Self {
        let file = Arc::new(SpoolFile::create().unwrap());
        let (mut writer, mut reader) = (SpoolWriter::default(), ChannelReader::new(usize::MAX));
        writer.attach(file.clone(), SpoolLane::ToParent);
        reader.attach(file.clone(), SpoolLane::ToParent);
        Self {
            file,
            sockets: Socket::pair().unwrap(),
            writer,
            queue: SendQueue::default(),
            reader,
        }
    }

    /// Sends a number and `size` more bytes, and says whether they went to the lane.
    fn send(&mut self, kind: MessageKind, number: u64, size: usize, has_file: bool) -> bool {
        let value = (number, vec![number as u8; size]);
        let (mut body, mut files) = (Encoder::of(&value).unwrap(), vec![]);
        files.extend(has_file.then(|| self.file.as_fd()));
        let mut header = FrameHeader::new(kind, &body, files.len(), usize::MAX).unwrap();
        let route = self.writer.route(&self.sockets.0, header, &body);
        match route {
            Route::Spooled => return true,
            Route::Socket => self.writer.count_sent(),
            Route::SpooledUnannounced => (header, body) = (FrameHeader::WAKE, Encoder::default()),
        }
        let keep = || Remainder::Keep;
        (self
            .queue
            .push(&self.sockets.0, header, &body, &files, keep))
        .unwrap();
        route != Route::Socket
    }

    /// Receives up to `most` frames. As a real reader does, it stops once the socket is empty.
    fn receive(&mut self, most: usize, numbers: &mut Vec<u64>) {
        for _ in 0..most {
            let message = loop {
                if let Some((_, message)) = self.reader.next().unwrap() {
                    break message;
                }
                self.queue.flush(&self.sockets.0).unwrap();
                let socket = &self.sockets.1;
                let filled = (self.reader)
                    .fill(|buffer, most, fds| socket.receive(buffer, most, fds, Blocking::No));
                if filled.is_err() {
                    return;
                }
            };
            let (number, bytes): (u64, Vec<u8>) = message.body.finish().unwrap();
            assert!(bytes == vec![number as u8; bytes.len()]);
            numbers.push(number);
        }
    }

    fn allocated(&self) -> u64 {
        let file = std::fs::File::from(self.file.as_fd().try_clone_to_owned().unwrap());
        file.metadata().unwrap().blocks() * 512
    }
}

#[test]
fn frames_of_any_size_arrive_in_order_however_the_reader_lags() {
    let mut state = 1_u64;
    let mut random = |bound: usize| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) as usize % bound
    };
    let (mut channel, mut numbers, mut sent, mut spooled) = (Channel::new(), Vec::new(), 0, 0);
    for round in 0..100 {
        for _ in 0..random(150) {
            let size = [0, 100, 3000, 20_000, 100_000][random(5).min(random(5))];
            spooled += u64::from(channel.send(MessageKind::Message, sent, size, random(20) == 0));
            sent += 1;
        }
        if round % 5 == 4 {
            channel.receive(usize::MAX, &mut numbers);
            assert!(numbers.iter().copied().eq(0..sent), "round {round}");
        } else {
            channel.receive(random(150), &mut numbers);
        }
    }
    assert!(spooled > 100 && sent - spooled > 100, "{spooled} of {sent}");
}

#[test]
fn log_records_take_bounded_memory_which_is_freed_as_they_are_read() {
    let (mut channel, mut numbers) = (Channel::new(), Vec::new());
    if channel.file.capacity() <= MAX_UNSOLICITED {
        // The system cannot free a part of a file, so the lane's own size is the bound.
        return;
    }
    for _ in 0..2 {
        let fits = |&number: &u64| channel.send(MessageKind::Log, number, 60_000, false);
        let count = (0..1000).take_while(fits).count() as u64;
        assert!((MAX_UNSOLICITED / 60_000).abs_diff(count) <= 2, "{count}");
        assert!(channel.send(MessageKind::Message, count + 1, 60_000, false));
        channel.receive(usize::MAX, &mut numbers);
        assert!(numbers.drain(..).eq(0..count + 2));
        assert!(channel.allocated() < 4 << 20, "{}", channel.allocated());
    }
}
