//! The entry point of the fuzz target for messages.

use std::path::PathBuf;
use std::time::Duration;

use crate::process::channel::frame::{FrameHeader, FrameReader, MessageKind, ENVELOPE};
use crate::process::channel::log_record;
use crate::process::error::{MessageError, PanicReport};
use crate::process::wire::{Decoder, Encoder, Wire};

const LIMIT: usize = 1 << 10;

/// Reads `data` as a stream, as the payload of a sound frame, and as values of many types.
pub fn messages(data: &[u8]) {
    let Some((&step, data)) = data.split_first() else {
        return;
    };
    let step = usize::from(step) + 1;

    // Where the reads fall makes no difference.
    assert_eq!(frames(data, step), frames(data, usize::MAX));

    // A frame comes through whole, whatever it holds and whatever follows it.
    let header = FrameHeader {
        kind: MessageKind::Message,
        length: data.len() as u64,
        descriptors: 0,
    };
    let (found, _) = frames(&[&header.to_bytes(), data, data].concat(), step);
    if data.len() <= LIMIT + ENVELOPE {
        assert_eq!(found[0], (MessageKind::Message, data.to_vec()));
    }

    let _ = log_record::emit(Decoder::new(data.to_vec()));
    values::<(Vec<u8>, String, Vec<f32>)>(data);
    values::<Result<Vec<Option<(bool, char, i128)>>, Vec<Vec<()>>>>(data);
    values::<([u16; 3], Duration, Box<PathBuf>, Vec<[u8; 0]>)>(data);
    values::<PanicReport>(data);
    let _ = Decoder::new(data.to_vec()).finish::<MessageError>();
}

/// Decodes a `T` from the start of `data`, and checks that it encodes to the same bytes.
fn values<T: Wire>(data: &[u8]) {
    let mut decoder = Decoder::new(data.to_vec());
    if let Ok(value) = decoder.get::<T>() {
        assert_eq!(
            encode(&value).unwrap(),
            data[..data.len() - decoder.remaining()]
        );
    }
}

/// The bytes of `value`.
pub fn encode(value: &impl Wire) -> Result<Vec<u8>, MessageError> {
    Encoder::of(value)?.try_to_vec()
}

/// The value that `data` holds.
pub fn decode<T: Wire>(data: &[u8]) -> Result<T, MessageError> {
    Decoder::new(data.to_vec()).finish()
}

/// The frames of a stream that arrives `step` bytes at a time, and the error that ends it.
fn frames(mut stream: &[u8], step: usize) -> (Vec<(MessageKind, Vec<u8>)>, Option<MessageError>) {
    let (mut reader, mut frames) = (FrameReader::new(LIMIT), Vec::new());
    loop {
        match reader.next() {
            Ok(Some((kind, mut message))) => {
                let size = message.body.remaining();
                assert!(size <= LIMIT + ENVELOPE);
                frames.push((kind, message.body.take_vec(size).unwrap()));
            }
            Ok(None) if stream.is_empty() => return (frames, None),
            Ok(None) => {
                let read = reader.fill(|buffer, most, _| {
                    assert!(0 < most && most <= buffer.capacity() - buffer.len());
                    let (now, later) = stream.split_at(most.min(step).min(stream.len()));
                    buffer.extend_from_slice(now);
                    stream = later;
                    Ok(now.len())
                });
                read.unwrap();
            }
            Err(error) => return (frames, Some(error)),
        }
    }
}
