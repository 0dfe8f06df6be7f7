//! Workers run ahead while the consumer is busy, whatever they print, log or send.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Mutex;

use forkpool::loader::SharedMemory;
use forkpool::loader::{Array, ArrayMut, Dataset, DatasetError, LoadError, Loader, LoaderBuilder};

use crate::datasets::*;
use crate::processes::{await_deaths, children, descriptors, Note};
use crate::support::{isolated, wait_until};

type Bulk = (usize, Vec<u8>, Array<u8>);

forkpool::dataset_fn! {
    /// Marks each batch that it has made. `size` is that of a line, a vector or an array.
    fn bulky(kind: String, size: usize, path: PathBuf) -> Result<Dataset<Bulk>, DatasetError> {
        Ok(Dataset::in_batches(usize::MAX, move |keys| {
            for key in keys {
                match &*kind {
                    "log" | "log and array" => log::warn!("{}", line(key.index(), size)),
                    "stderr" => eprintln!("{}", line(key.index(), size)),
                    "exit" if key.index() == 3 => act("exit 7")?,
                    _ => {}
                }
            }
            mark(&path);
            let of = |kinds: &[&str]| usize::from(kinds.contains(&&*kind)) * size;
            let array = ArrayMut::zeroed(of(&["array"]) + of(&["log and array"]) * 1000).freeze();
            Ok((keys[0].index(), vec![keys[0].index() as u8; of(&["vec", "exit"])], array))
        }))
    }
}

fn line(index: usize, size: usize) -> String {
    format!("{index:size$}")
}

fn builder(kind: &str, size: usize, note: &Note) -> LoaderBuilder<Bulk> {
    Loader::builder(bulky, &(kind.into(), size, note.0.clone())).workers(1)
}

/// Checks that the worker fills its window unattended, at the start and later, and that the batches
/// come in order. Returns how many samples were delivered.
#[track_caller]
fn runs_ahead(builder: LoaderBuilder<Bulk>, size: usize, prefetch: usize, note: &Note) -> usize {
    let mut loader = builder.batch_size(size).prefetch(prefetch).build().unwrap();
    let mut epoch = loader.epoch(0).enumerate();
    for round in 1..=2 {
        wait_until("the window is full", || marks(&note.0) == round * prefetch);
        for (number, batch) in epoch.by_ref().take(prefetch) {
            let (first, bytes, _) = batch.unwrap();
            assert!(first == number * size && bytes == vec![first as u8; bytes.len()]);
        }
    }
    2 * prefetch * size
}

struct Lines(Mutex<Vec<String>>);

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

static LINES: Lines = Lines(Mutex::new(Vec::new()));

fn capture_logs() {
    log::set_logger(&LINES).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
}

/// Runs `body` with standard error going to a file, and returns what came there.
fn capture_stderr(body: impl FnOnce()) -> String {
    let note = Note::new();
    let file = std::fs::File::create(&note.0).unwrap();
    let (saved, _) = unsafe { (libc::dup(2), libc::dup2(file.as_raw_fd(), 2)) };
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
    unsafe { libc::dup2(saved, 2) };
    let text = std::fs::read_to_string(&note.0).unwrap();
    if outcome.is_err() {
        std::io::stderr()
            .write_all(&text.as_bytes()[text.len().saturating_sub(999)..])
            .unwrap();
        panic!("it failed");
    }
    text
}

/// The memory that this process's one spool holds.
fn spooled_bytes() -> u64 {
    let mut open = descriptors(std::process::id()).into_iter();
    let (fd, _) = open
        .find(|(_, target)| target.contains("memfd:spool"))
        .unwrap();
    let file = std::fs::metadata(format!("/proc/self/fd/{fd}")).unwrap();
    std::os::unix::fs::MetadataExt::blocks(&file) * 512
}

isolated! {
    fn log_records_hold_nothing_up_and_keep_their_order() {
        capture_logs();
        for (kind, size) in [("log", 10), ("log", 5000), ("log and array", 100)] {
            let note = Note::new();
            let count = runs_ahead(builder(kind, size, &note), 300, 8, &note);
            let lines = std::mem::take(&mut *LINES.0.lock().unwrap());
            assert!(lines[..count].iter().cloned().eq((0..count).map(|index| line(index, size))));
        }
    }

    fn standard_error_holds_nothing_up_and_keeps_its_order() {
        let (note, mut count) = (Note::new(), 0);
        let text = capture_stderr(|| count = runs_ahead(builder("stderr", 1000, &note), 300, 8, &note));
        assert!(text.lines().take(count).eq((0..count).map(|index| line(index, 1000))));
    }

    fn large_batches_hold_nothing_up() {
        if crate::support::gvisor_lacks("sparse memory files") {
            return;
        }
        for (kind, size, mode) in [
            ("vec", 1 << 20, SharedMemory::Reused),
            ("vec", 30_000, SharedMemory::Reused),
            ("array", 10 << 20, SharedMemory::Off),
        ] {
            let note = Note::new();
            runs_ahead(builder(kind, size, &note).shared_memory(mode), 1, 8, &note);
        }
    }

    fn large_requests_and_deep_prefetch_hold_nothing_up() {
        for (kind, batch_size, prefetch) in [("vec", 100_000, 8), ("vec", 1, 4096), ("array", 1, 600)] {
            let note = Note::new();
            let size = if kind == "array" { 32 << 10 } else { 8 };
            runs_ahead(builder(kind, size, &note), batch_size, prefetch, &note);
        }
    }

    fn the_parent_starts_no_thread_for_it() {
        if crate::support::gvisor_lacks("sparse memory files") {
            return;
        }
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let (before, note) = (threads(), Note::new());
        let mut loader = builder("vec", 1 << 20, &note).build().unwrap();
        let mut epoch = loader.epoch(0);
        epoch.nth(50).unwrap().unwrap();
        assert_eq!(threads(), before);
        assert!(spooled_bytes() < 5 << 20, "{}", spooled_bytes());
    }

    fn a_flood_of_output_waits_once_it_fills_its_bounded_room() {
        if crate::support::gvisor_lacks("sparse memory files") {
            return;
        }
        log::set_max_level(log::LevelFilter::Warn);
        for kind in ["log", "stderr"] {
            capture_stderr(|| {
                let note = Note::new();
                let mut loader = builder(kind, 50_000, &note).batch_size(1000).prefetch(1).build().unwrap();
                let mut epoch = loader.epoch(0);
                wait_until("the spool is full", || spooled_bytes() > 31 << 20);
                std::thread::sleep(BRIEF);
                assert!(spooled_bytes() < 36 << 20 && marks(&note.0) == 0);
                assert_eq!(epoch.next().unwrap().unwrap().0, 0);
            });
        }
    }

    fn the_large_batches_that_a_worker_made_before_it_died_arrive() {
        let note = Note::new();
        let mut loader = builder("exit", 1 << 20, &note).prefetch(8).build().unwrap();
        let (worker, mut epoch) = (children(), loader.epoch(0));
        await_deaths(&worker);
        assert!(all(epoch.by_ref().take(3)).iter().map(|batch| batch.0).eq(0..3));
        let error = epoch.next().unwrap().unwrap_err();
        assert!(matches!(&error, LoadError::Died { batch: Some(3), stderr, .. } if stderr.contains("last words")));
    }

    fn a_system_that_cannot_free_part_of_a_file_prefetches_in_a_ring() {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        crate::seccomp::refuse(libc::SYS_fallocate, Some((1, mode as u32)), libc::EOPNOTSUPP);
        let note = Note::new();
        runs_ahead(builder("vec", 3_000_000, &note), 1, 8, &note);
        let mut loader = builder("vec", 40 << 20, &note).build().unwrap();
        assert_eq!(loader.epoch(0).nth(1).unwrap().unwrap().1.len(), 40 << 20);
    }
}
