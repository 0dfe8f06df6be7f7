//! The rows of a real job: a consumer that is busy, and a large table that all workers read.

use std::hint::black_box;
use std::time::{Duration, Instant};

use forkpool::loader::{Array, ArrayMut, Dataset, DatasetError, Loader, Position};
use forkpool_process_benches::{table, Contender};

use crate::peers::Peer;
use crate::{footprint, MEDIUM, WORKERS};

const STEP: Duration = Duration::from_millis(20);
const EPOCHS: u64 = 3;
const BATCHES: usize = 20;
/// What a sample costs, besides its warning. It is slept, as if a file were read.
const SAMPLE_TIME: Duration = Duration::from_micros(300);
const ROUNDS: usize = 3;
const TABLE_SIZE: usize = 1 << 30;
const TABLE_WORKERS: usize = 8;

forkpool::dataset_fn! {
    fn warning() -> Result<Dataset<(Array<f32>, Vec<()>)>, DatasetError> {
        Ok(Dataset::stacked(BATCHES * MEDIUM.size, |key| {
            log::warn!("sample {} has a damaged header", key.index());
            std::thread::sleep(SAMPLE_TIME);
            Ok((vec![key.index() as f32; MEDIUM.values], ()))
        }))
    }

    /// Each batch reads every page of the table.
    fn reading(table: Array<u8>) -> Result<Dataset<usize>, DatasetError> {
        Ok(Dataset::in_batches(TABLE_WORKERS, move |_| Ok(touch(&table))))
    }
}

fn touch(table: &[u8]) -> usize {
    table
        .iter()
        .step_by(4096)
        .map(|&byte| usize::from(byte))
        .sum()
}

/// Formats each record and writes it to `/dev/null`, as the peer's logger does.
struct NullLogger(std::fs::File);

impl log::Log for NullLogger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let line = format!("{}:{}\n", record.level(), record.args());
        std::io::Write::write_all(&mut &self.0, line.as_bytes()).unwrap();
    }

    fn flush(&self) {}
}

/// A consumer that computes for [`STEP`] on each batch. Its clock starts with the first.
#[derive(Default)]
struct Consumer {
    started: Option<Instant>,
    busy: Duration,
    total: Duration,
}

impl Consumer {
    fn step(&mut self, batch: &[f32]) {
        let now = Instant::now();
        black_box(batch.last());
        while now.elapsed() < STEP {}
        self.busy += now.elapsed();
        self.total = self.started.get_or_insert(now).elapsed();
    }

    fn percent_waited(&self) -> f64 {
        100.0 * (1.0 - self.busy.as_secs_f64() / self.total.as_secs_f64())
    }
}

fn ours(persistent: bool, owning: bool) -> f64 {
    let builder = Loader::builder(warning, &())
        .batch_size(MEDIUM.size)
        .shuffle(true);
    let mut loader = builder
        .workers(WORKERS)
        .persistent_workers(persistent)
        .build()
        .unwrap();
    let mut consumer = Consumer::default();
    if owning {
        let batches = loader.into_batches(Position::default(), EPOCHS);
        batches.for_each(|batch| consumer.step(&batch.unwrap().0));
    } else {
        for epoch in 0..EPOCHS {
            loader
                .epoch(epoch)
                .for_each(|batch| consumer.step(&batch.unwrap().0));
        }
    }
    consumer.percent_waited()
}

pub fn busy() {
    let logger = NullLogger(std::fs::File::create("/dev/null").unwrap());
    log::set_logger(Box::leak(Box::new(logger))).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let mut rows: Vec<Contender<'_>> = vec![
        (
            "forkpool, `into_batches`, persistent".into(),
            Box::new(|| ours(true, true)),
        ),
        (
            "forkpool, `into_batches`".into(),
            Box::new(|| ours(false, true)),
        ),
        (
            "forkpool, `epoch`, persistent".into(),
            Box::new(|| ours(true, false)),
        ),
    ];
    if let Some((mut peer, version)) = Peer::torch(include_str!("peer_training.py")) {
        let (step, sample) = (STEP.as_micros(), SAMPLE_TIME.as_micros());
        let question = format!(
            "waited {} {} {BATCHES} {EPOCHS} {step} {sample}",
            MEDIUM.values, MEDIUM.size
        );
        let measure = move || peer.say(&question).rate();
        rows.insert(
            0,
            (format!("PyTorch {version}, persistent"), Box::new(measure)),
        );
    }
    let title = format!("Per cent of its time that a consumer waits, at {STEP:?} a batch");
    table(&title, ROUNDS, |share| format!("{share:.2}"), rows);
    log::set_max_level(log::LevelFilter::Off);
}

pub fn argument() {
    println!("\nProportional set size in MiB, with a table of 1 GiB and {TABLE_WORKERS} workers\n");
    println!("| | consumer and workers |\n|---|---|");
    let mut table = ArrayMut::zeroed(TABLE_SIZE);
    table.fill(1);
    let table = table.freeze();
    let builder = Loader::builder(reading, &table).workers(TABLE_WORKERS);
    let mut loader = builder.persistent_workers(true).build().unwrap();
    assert!(loader.epoch(0).all(|sum| sum.unwrap() == touch(&table)));
    let total = |pid| footprint(pid).iter().sum::<usize>() >> 10;
    println!("| forkpool | {} |", total(std::process::id()));
    drop((loader, table));
    if let Some((mut peer, version)) = Peer::torch(include_str!("peer_training.py")) {
        let pid = peer
            .say(&format!("hold {TABLE_SIZE} {TABLE_WORKERS}"))
            .rate();
        println!("| PyTorch {version} | {} |", total(pid as u32));
    }
}
