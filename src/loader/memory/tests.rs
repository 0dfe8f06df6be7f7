//! What the parent refuses from a corrupt worker.

use std::os::fd::AsFd;
use std::sync::Arc;

use super::array::Array;
use super::import::{MemoryBudget, SegmentImporter};
use super::protocol::{SegmentUpdate, SharedMemory};
use crate::process::Encoder;
use crate::sys::process::memory::MemoryFile;

const SIZE: usize = 4096;

/// What the parent makes of a worker that sends `file`, and calls it `len` numbers.
fn receive(mode: SharedMemory, file: impl AsFd, exported: u64, len: u64) -> Result<usize, String> {
    let mut importer = SegmentImporter::new(Arc::new(MemoryBudget::new(mode, None, 1)));
    let update = SegmentUpdate {
        new: vec![7],
        exported: vec![(exported, true)],
        ..SegmentUpdate::default()
    };
    let files = vec![file.as_fd().try_clone_to_owned().unwrap()];
    let mut body = Encoder::of(&(len, Some(0_usize))).unwrap().to_decoder();
    let array = importer.accept(update, files).and_then(|()| {
        body.attachments = importer.take_imports();
        body.finish::<Array<u32>>()
    });
    array
        .map(|array| array.len())
        .map_err(|error| error.to_string())
}

#[test]
fn an_array_cannot_reach_past_its_segment() {
    let file = MemoryFile::create(SIZE).unwrap();
    assert_eq!(receive(SharedMemory::Reused, &file, 7, 1024), Ok(1024));
    for len in [1025, 1 << 30, 1 << 62, u64::MAX] {
        assert!(
            receive(SharedMemory::Reused, &file, 7, len).is_err(),
            "{len}"
        );
    }
}

#[test]
fn an_unknown_segment_is_refused() {
    let file = MemoryFile::create(SIZE).unwrap();
    let error = receive(SharedMemory::Reused, file, 8, 1).unwrap_err();
    assert!(error.contains("names a segment"), "{error}");
}

#[test]
fn a_file_that_could_shrink_is_refused() {
    let file = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
    let error = receive(SharedMemory::Reused, file, 7, 1).unwrap_err();
    assert!(error.contains("unusable"), "{error}");
}

#[test]
fn a_sealed_loader_takes_only_what_cannot_be_written() {
    let file = MemoryFile::create(SIZE).unwrap();
    let error = receive(SharedMemory::Sealed, &file, 7, 1).unwrap_err();
    assert!(error.contains("not sealed"), "{error}");
    file.seal_writes().unwrap();
    assert_eq!(receive(SharedMemory::Sealed, &file, 7, 1), Ok(1));
}
