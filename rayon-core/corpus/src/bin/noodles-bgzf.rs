//! Pipelines of plain threads and bounded channels around spawns, in pools built inside items.

use std::io::{Cursor, Read, Result, Write};

use noodles_bgzf::io::{MultithreadedReader, MultithreadedWriter};
use rayon::prelude::*;

fn round_trip(side: usize) -> Result<(Vec<u8>, Vec<u8>)> {
    let threads = rayon::current_num_threads().try_into().unwrap();
    let mut writer = MultithreadedWriter::with_worker_count(threads, Vec::new());
    writer.write_all(&corpus::picture(side))?;
    let (file, mut contents) = (writer.finish()?, Vec::new());
    let mut reader = MultithreadedReader::with_worker_count(threads, Cursor::new(file.clone()));
    reader.read_to_end(&mut contents)?;
    Ok((file, contents))
}

fn main() {
    corpus::run(|| {
        (250..253)
            .into_par_iter()
            .map(round_trip)
            .collect::<Result<Vec<_>>>()
            .unwrap()
    });
}
