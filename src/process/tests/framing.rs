//! Frames come through whole however the stream is cut, and damaged ones are refused.

use std::fs::File;
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;

use crate::process::channel::frame::{
    hash, FrameHeader, FrameReader, MessageKind, ENVELOPE, HEADER_SIZE, MAX_TRANSFER,
};
use crate::process::channel::send_queue::{Remainder, SendQueue};
use crate::process::channel::writer::FrameWriter;
use crate::process::{Encoder, Message, MessageError};
use crate::sys::process::socket::{Blocking, Socket, MAX_DESCRIPTORS};

fn header(length: u64, descriptors: u8) -> [u8; HEADER_SIZE] {
    FrameHeader {
        kind: MessageKind::Message,
        length,
        descriptors,
    }
    .to_bytes()
}

fn pattern(size: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(size / 251 + 1);
    bytes.truncate(size);
    bytes
}

fn raw(bytes: &[u8]) -> Encoder<'_> {
    let mut body = Encoder::default();
    body.borrow(bytes);
    body
}

fn payload(mut message: Message) -> Vec<u8> {
    message.body.take_vec(message.body.remaining()).unwrap()
}

/// The whole frames in a stream that arrives at most `step` bytes at a time.
fn read(mut stream: &[u8], step: usize, limit: usize) -> Result<Vec<Vec<u8>>, MessageError> {
    let (mut reader, mut payloads) = (FrameReader::new(limit), Vec::new());
    loop {
        while let Some((_, message)) = reader.next()? {
            payloads.push(payload(message));
        }
        if stream.is_empty() {
            return Ok(payloads);
        }
        let fed = reader.fill(|buffer, most, _| {
            assert!(0 < most && most <= MAX_TRANSFER.min(buffer.capacity() - buffer.len()));
            let (now, later) = stream.split_at(most.min(step).min(stream.len()));
            buffer.extend_from_slice(now);
            stream = later;
            Ok(now.len())
        });
        fed.unwrap();
    }
}

#[test]
fn frames_survive_any_cutting_of_the_stream() {
    let payloads = [0, 1, 15, 0, 16_340, 16_368, 16_369, 3, 40_000, 0].map(pattern);
    let frame = |payload: &Vec<u8>| [&header(payload.len() as u64, 0)[..], payload].concat();
    let stream: Vec<u8> = payloads.iter().flat_map(frame).collect();
    for step in [1, 2, 15, 16, 17, 4096, 16_383, usize::MAX] {
        assert!(read(&stream, step, 0).unwrap() == payloads, "step {step}");
    }
    let large = pattern(3 * MAX_TRANSFER);
    assert!(read(&frame(&large), usize::MAX, usize::MAX).unwrap() == [large]);
}

#[test]
fn a_part_of_a_frame_is_never_handed_out() {
    let stream = [&header(3, 0)[..], b"abc"].concat();
    for end in 0..stream.len() {
        assert_eq!(read(&stream[..end], 1, 0), Ok(vec![]));
    }
}

#[test]
fn any_flipped_bit_of_a_header_is_caught() {
    for bit in 0..HEADER_SIZE * 8 {
        let mut bytes = header(5, 0);
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert!(
            matches!(
                read(&bytes, 16, usize::MAX),
                Err(MessageError::Malformed { .. })
            ),
            "bit {bit}"
        );
    }
}

#[test]
fn the_header_is_the_same_in_every_build_so_that_another_can_be_told_so() {
    const CHECK: u64 = 0x88db_2544_c927;
    let bytes = b"\x05\0\0\0\0\0\0\0\x03\x02";
    assert_eq!(hash(0, bytes) >> 16, CHECK);
    if cfg!(target_endian = "little") {
        assert_eq!(
            header(5, 2)[..],
            [bytes, &u64::to_be_bytes(CHECK)[2..]].concat()
        );
    }
}

#[test]
fn both_ends_draw_the_limit_at_the_same_byte() {
    let (limit, bytes) = (10, vec![0; 11 + ENVELOPE]);
    let (size, fits) = (bytes.len() as u64, &bytes[1..]);
    let refusal = MessageError::TooLarge { size, limit };
    assert!(FrameHeader::new(MessageKind::Call, &raw(fits), 0, limit).is_ok());
    assert_eq!(
        FrameHeader::new(MessageKind::Call, &raw(&bytes), 0, limit),
        Err(refusal.clone())
    );
    assert_eq!(read(&header(size - 1, 0), 16, limit), Ok(vec![]));
    assert_eq!(read(&header(size, 0), 16, limit), Err(refusal));
}

#[test]
fn a_huge_length_is_refused_before_any_allocation_and_never_aborts() {
    // An attempt to allocate would give `OutOfMemory`, as it does with no limit.
    let huge = usize::MAX as u64;
    assert!(matches!(
        read(&header(huge, 0), 16, 1 << 30),
        Err(MessageError::TooLarge { .. })
    ));
    assert!(matches!(
        read(&header(huge, 0), 16, usize::MAX),
        Err(MessageError::OutOfMemory { .. })
    ));
}

#[test]
fn missing_descriptors_and_too_many_are_errors() {
    assert_eq!(
        read(&header(0, 1), 16, 0),
        Err(MessageError::DescriptorsLost)
    );
    assert!(FrameHeader::new(MessageKind::Call, &raw(&[]), MAX_DESCRIPTORS, 0).is_ok());
    assert_eq!(
        FrameHeader::new(MessageKind::Call, &raw(&[]), MAX_DESCRIPTORS + 1, 0),
        Err(MessageError::DescriptorsLost)
    );
}

#[test]
#[cfg_attr(miri, ignore)]
fn queued_frames_keep_their_order_and_their_own_descriptors() {
    let files = ["/dev/null", "/dev/zero"].map(|path| File::open(path).unwrap());
    let inode = |file: &File| file.metadata().unwrap().ino();
    // The size of each frame, and which file goes with it how many times.
    let frames = [
        (1, 0, 1),
        (700_000, 1, 2),
        (0, 0, 0),
        (5, 0, MAX_DESCRIPTORS),
        (3 << 20, 1, 1),
        (2, 0, 1),
    ];
    let ((ours, theirs), mut send_queue) = (Socket::pair().unwrap(), SendQueue::default());
    let (mut reader, mut received) = (FrameReader::new(usize::MAX), Vec::new());
    let mut receive = || {
        let _ = reader.fill(|buffer, most, fds| theirs.receive(buffer, most, fds, Blocking::No));
        while let Some((_, message)) = reader.next().unwrap() {
            received.push(message);
        }
    };
    for (size, file, count) in frames {
        let (bytes, descriptors) = (pattern(size), vec![files[file].as_fd(); count]);
        let header =
            FrameHeader::new(MessageKind::Message, &raw(&bytes), count, usize::MAX).unwrap();
        send_queue
            .push(&ours, header, &raw(&bytes), &descriptors, || {
                Remainder::Keep
            })
            .unwrap();
        // This makes room in the socket, which a later frame must not take.
        receive();
        receive();
    }
    for _ in 0..10_000 {
        send_queue.flush(&ours).unwrap();
        receive();
    }

    assert!(send_queue.is_empty() && received.len() == frames.len());
    for ((size, file, count), mut message) in frames.into_iter().zip(received) {
        let found: Vec<_> = message.descriptors.drain(..).map(File::from).collect();
        assert_eq!(
            found.iter().map(inode).collect::<Vec<_>>(),
            vec![inode(&files[file]); count]
        );
        assert!(!found
            .iter()
            .any(|file| crate::sys::process::descriptor::is_inheritable(file.as_raw_fd())));
        assert!(payload(message) == pattern(size));
    }
}

/// Reads all that the socket holds.
fn drain(socket: &Socket, reader: &mut FrameReader) -> Vec<Message> {
    let mut messages = Vec::new();
    while reader
        .fill(|buffer, most, fds| socket.receive(buffer, most, fds, Blocking::No))
        .is_ok()
    {
        messages.extend(std::iter::from_fn(|| reader.next().unwrap()).map(|(_, message)| message));
    }
    messages
}

#[test]
#[cfg_attr(miri, ignore)]
fn a_send_that_finds_the_socket_full_keeps_its_descriptors() {
    let ((ours, theirs), file) = (Socket::pair().unwrap(), File::open("/dev/null").unwrap());
    let (mut send_queue, mut reader) = (SendQueue::default(), FrameReader::new(0));
    let push = |send_queue: &mut SendQueue, descriptors: &[_]| {
        let header =
            FrameHeader::new(MessageKind::Message, &raw(&[]), descriptors.len(), 0).unwrap();
        send_queue
            .push(&ours, header, &raw(&[]), descriptors, || Remainder::Keep)
            .unwrap();
    };
    while send_queue.is_empty() {
        push(&mut send_queue, &[]);
    }
    send_queue = SendQueue::default();
    push(&mut send_queue, &[file.as_fd()]);
    send_queue.flush(&ours).unwrap();
    drain(&theirs, &mut reader);
    send_queue.flush(&ours).unwrap();
    assert_eq!(drain(&theirs, &mut reader)[0].descriptors.len(), 1);
}

#[test]
#[cfg_attr(miri, ignore)]
fn a_short_write_may_leave_a_single_byte() {
    let ((ours, _theirs), bytes) = (Socket::pair().unwrap(), pattern(MAX_TRANSFER));
    let room = ours
        .send(&[IoSlice::new(&bytes)], &[] as &[File], Blocking::No)
        .unwrap();
    // The push sends that much, and so does the first flush.
    let bytes = pattern(2 * room + 1 - HEADER_SIZE);
    let (ours, theirs) = Socket::pair().unwrap();
    let (mut send_queue, mut reader) = (SendQueue::default(), FrameReader::new(usize::MAX));
    let header = FrameHeader::new(MessageKind::Message, &raw(&bytes), 0, usize::MAX).unwrap();
    send_queue
        .push(&ours, header, &raw(&bytes), &[], || Remainder::Keep)
        .unwrap();
    while !send_queue.is_empty() {
        assert!(drain(&theirs, &mut reader).is_empty());
        send_queue.flush(&ours).unwrap();
    }
    assert!(payload(drain(&theirs, &mut reader).remove(0)) == bytes);
}

#[test]
#[cfg_attr(miri, ignore)]
fn one_send_is_bounded_even_when_the_reader_keeps_up() {
    let ((ours, theirs), bytes) = (Socket::pair().unwrap(), pattern(MAX_TRANSFER));
    let reader = std::thread::spawn(move || {
        let mut stream = File::from(theirs.as_fd().try_clone_to_owned().unwrap());
        std::io::copy(&mut stream, &mut std::io::sink()).unwrap()
    });
    let (header, body) = (header(0, 0), raw(&bytes));
    FrameWriter::frame(&header, &body, &[])
        .send_some(&ours, Blocking::Yes)
        .unwrap();
    drop(ours);
    assert_eq!(reader.join().unwrap(), MAX_TRANSFER as u64);
}

#[test]
#[cfg_attr(miri, ignore)]
fn what_is_sent_to_a_closed_end_is_dropped() {
    let ((ours, theirs), bytes) = (Socket::pair().unwrap(), pattern(8 << 20));
    let header = FrameHeader::new(MessageKind::Message, &raw(&bytes), 0, usize::MAX).unwrap();
    let mut send_queue = SendQueue::default();
    send_queue
        .push(&ours, header, &raw(&bytes), &[], || Remainder::Keep)
        .unwrap();
    assert!(!send_queue.is_empty());
    // A shutdown, because a worker that another test is starting may hold a copy for a moment.
    let theirs = std::os::unix::net::UnixStream::from(theirs.as_fd().try_clone_to_owned().unwrap());
    theirs.shutdown(std::net::Shutdown::Both).unwrap();
    send_queue.flush(&ours).unwrap();
    send_queue
        .push(&ours, header, &raw(&bytes), &[], || Remainder::Keep)
        .unwrap();
    assert!(send_queue.is_empty());
}
