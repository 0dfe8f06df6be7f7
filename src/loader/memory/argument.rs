//! A dataset function's argument, which exists once however many workers there are.
//!
//! It has parts: first the encoded value, and then each large array in it. Large parts move to a
//! sealed memory file, where the workers map the arrays and read the rest.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use super::arena::SMALLEST;
use super::heap::{self, Heap, ALIGNMENT};
use crate::loader::failure::DatasetError;
use crate::process::{
    try_copy, Codec, Decoder, Encoder, Message, MessageAttachment, MessageError, Wire,
};
use crate::sys::process::memory::{Access, Mapping, MemoryFile};

/// The most files in one argument. Each loader that shared some of its arrays earlier adds one.
const MAX_FILES: usize = 32;

/// A file's place among the message's descriptors, an offset in it, and a size.
type FilePlace = (usize, usize, usize);

pub(in crate::loader) struct DatasetArgument {
    parts: Vec<Arc<Heap>>,
}

/// How each part travels: as its place in a file, or else as its bytes.
pub(in crate::loader) struct ArgumentMessage<'a>(Vec<Result<FilePlace, &'a [u8]>>);

impl DatasetArgument {
    pub(in crate::loader) fn encode(value: &impl Wire) -> Result<Self, MessageError> {
        let mut encoder = Encoder::default();
        (encoder.attachments, encoder.attaches_every_array) = (Some(Vec::new()), true);
        encoder.put(value)?;
        let mut encoded = Heap::shareable(encoder.len());
        let mut start = 0;
        for slice in encoder.slices() {
            encoded.bytes_mut()[start..][..slice.len()].copy_from_slice(&slice);
            start += slice.len();
        }
        let arrays = (encoder.attachments.into_iter().flatten())
            .map(|array| array.downcast().expect("an argument attaches heap arrays"));
        let parts = [Arc::new(encoded)].into_iter().chain(arrays).collect();
        Ok(Self { parts })
    }

    /// Moves the large parts to memory files. What the system refuses is copied to each worker.
    pub(in crate::loader) fn share(&self) {
        // The arrays get a file of their own, since the user may keep them after the loader.
        let (encoded, arrays) = self.parts.split_at(1);
        if encoded[0].bytes().len() >= SMALLEST {
            let _ = heap::share(encoded);
        }
        let _ = heap::share(arrays);
    }

    /// The value, to be decoded in this process.
    pub(in crate::loader) fn to_decoder(&self) -> Result<Decoder, MessageError> {
        let mut decoder = Decoder::new(try_copy(self.parts[0].bytes())?);
        let attach = |array: &Arc<Heap>| array.clone() as MessageAttachment;
        decoder.attachments = self.parts[1..].iter().map(attach).collect();
        Ok(decoder)
    }

    /// Has `send` send it to a worker. If the descriptors are refused, it is sent as bytes.
    pub(in crate::loader) fn send(
        &self,
        mut send: impl FnMut(&ArgumentMessage<'_>, &[BorrowedFd<'_>]) -> Result<(), MessageError>,
    ) -> Result<(), MessageError> {
        let mut attempt = |most_files: usize| {
            let mut files: Vec<&MemoryFile> = Vec::new();
            let parts = self.parts.iter().map(|part| {
                let (file, offset) = part.place_in_file().ok_or(part.bytes())?;
                let known = files.iter().position(|&each| std::ptr::eq(each, file));
                let number = known.unwrap_or(files.len());
                if number >= most_files {
                    return Err(part.bytes());
                }
                files.extend(known.is_none().then_some(file));
                Ok((number, offset, part.bytes().len()))
            });
            let message = ArgumentMessage(parts.collect());
            send(&message, &files.iter().map(AsFd::as_fd).collect::<Vec<_>>())
        };
        attempt(MAX_FILES).or_else(|_| attempt(0))
    }
}

/// It is decoded as a `Vec<Result<FilePlace, Vec<u8>>>`.
impl Codec for ArgumentMessage<'_> {
    fn encode<'a>(&'a self, encoder: &mut Encoder<'a>) -> Result<(), MessageError> {
        encoder.put_u64(self.0.len() as u64);
        for part in &self.0 {
            encoder.copy(&[u8::from(part.is_ok())]);
            match part {
                Ok(place) => encoder.put(place)?,
                Err(bytes) => encoder.put_bytes(bytes),
            }
        }
        Ok(())
    }

    fn decode(_: &mut Decoder) -> Result<Self, MessageError> {
        Err(MessageError::malformed("an argument borrows its parts"))
    }
}

/// In a worker: an array of the argument, where it lies in the parent's file.
pub(super) struct ArgumentArray {
    file: Arc<Mapping>,
    offset: usize,
    size: usize,
}

impl ArgumentArray {
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as `self`, and its file is sealed against any change.
        let file = unsafe { std::slice::from_raw_parts(self.file.start(), self.file.size()) };
        &file[self.offset..][..self.size]
    }
}

/// In a worker: reads the rest of the parent's first message, and gives the value to decode.
pub(in crate::loader) fn receive_argument(mut message: Message) -> Result<Decoder, DatasetError> {
    let unusable = |error: io::Error| format!("the argument's shared memory is unusable: {error}");
    let files = (message.descriptors.into_iter())
        .map(|fd| MemoryFile::received(fd, Access::Sealed).map_err(unusable))
        .collect::<Result<Vec<_>, _>>()?;
    let mut mappings = vec![None; files.len()];
    let mut decoder = None;
    for _ in 0..message.body.count()? {
        let body = &mut message.body;
        let part: Result<FilePlace, Vec<u8>> = if body.get()? {
            Ok(body.get()?)
        } else {
            Err(body.get()?)
        };
        let file = |number: usize| files.get(number).ok_or(MessageError::DescriptorsLost);
        match (&mut decoder, part) {
            (None, Err(bytes)) => decoder = Some(Decoder::new(bytes)),
            (None, Ok((number, offset, size))) => {
                let bytes = file(number)?.read(offset, size).map_err(unusable)?;
                decoder = Some(Decoder::new(bytes));
            }
            (Some(decoder), Err(bytes)) => {
                decoder.attachments.push(Arc::new(Heap::aligning(bytes)?))
            }
            (Some(decoder), Ok((number, offset, size))) => {
                debug_assert_eq!(offset % ALIGNMENT, 0);
                let unmapped = file(number)?;
                let file: Arc<Mapping> = match mappings[number].clone() {
                    Some(mapping) => mapping,
                    None => Arc::new(unmapped.map(Access::Sealed).map_err(unusable)?),
                };
                mappings[number] = Some(file.clone());
                (decoder.attachments).push(Arc::new(ArgumentArray { file, offset, size }));
            }
        }
    }
    decoder.ok_or_else(|| MessageError::malformed("an argument has no parts").into())
}
