//! The dataset, and the loop in which a trainer would use its batches.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use forkpool::loader::{Array, Dataset, DatasetError, LoadError, Loader, Next, Position};

use crate::arguments::Arguments;
use crate::folder::{self, Listing};
use crate::picture;

/// The most classes that are shown by name.
const MAX_SHOWN: usize = 20;

/// The pictures, end to end, and their classes.
type Batch = (Array<f32>, Vec<u32>);

forkpool::dataset_fn! {
    fn pictures(files: Vec<(PathBuf, u32)>) -> Result<Dataset<Batch>, DatasetError> {
        Ok(Dataset::stacked(files.len(), move |key| {
            let (file, class) = &files[key.index()];
            Ok((picture::load(file, key.draw_seed() % 2 == 1)?, *class))
        }))
    }
}

pub fn run(arguments: Arguments) -> Result<ExitCode, DatasetError> {
    let folder = arguments.folder.map_or_else(folder::draw, Ok)?;
    let listing = Listing::of(&folder)?;
    if listing.pictures.is_empty() {
        let others = listing.describe_passed_over();
        return Err(
            format!("there is no JPEG or PNG file in or below {folder:?}; {others}").into(),
        );
    }
    let mut out = io::stdout().lock();
    show(&listing, &mut out)?;

    let (report, skipped) = mpsc::channel();
    let loader = Loader::builder(pictures, &listing.pictures)
        .batch_size(32)
        .shuffle(true)
        .shard(arguments.rank, arguments.world)
        .skip_bad_samples(move |sample| drop(report.send(sample)))
        .retries(1)
        .workers(arguments.workers)
        .persistent_workers(true)
        .timeout(Duration::from_secs(600))
        .build()?;
    let count = loader.batch_count().unwrap_or(0);
    // A trainer would start from the `checkpoint()` that it stored as text.
    let mut batches = loader.into_batches(Position::default(), arguments.epochs);

    // On a terminal, the count of batches is written over and over.
    let clear = if out.is_terminal() { "\r\x1b[K" } else { "" };
    let name = |epoch: u64| format!("epoch {}/{}", epoch + 1, arguments.epochs);
    let (mut unreadable, mut totals) = (BTreeSet::new(), EpochTotals::new());
    loop {
        let next = batches.next_timeout(Duration::MAX);
        write!(out, "{clear}").and(out.flush())?;
        for sample in skipped.try_iter() {
            if let Some(index) = sample.index().filter(|&index| unreadable.insert(index)) {
                let (file, _) = &listing.pictures[index];
                eprintln!("cannot read {file:?}: {}", sample.message());
            }
        }
        match next {
            // No picture of it could be read. A trainer would still join the other ranks' step.
            Next::Batch(Err(LoadError::Failed { .. })) if !unreadable.is_empty() => {}
            Next::Batch(batch) => totals.add(&batch?),
            Next::EpochEnd(epoch) => {
                writeln!(out, "{}: {}", name(epoch), totals.describe())?;
                totals = EpochTotals::new();
                continue;
            }
            _ => break,
        }
        if !clear.is_empty() {
            let position = batches.checkpoint();
            write!(
                out,
                "{}: batch {}/{count}",
                name(position.epoch()),
                position.batch()
            )?;
            out.flush()?;
        }
    }
    if !unreadable.is_empty() {
        eprintln!("{} of the pictures could not be read", unreadable.len());
    }
    Ok(ExitCode::from(u8::from(!unreadable.is_empty())))
}

fn show(listing: &Listing, out: &mut impl Write) -> io::Result<()> {
    let (pictures, classes) = (listing.pictures.len(), listing.classes.len());
    let others = listing.describe_passed_over();
    writeln!(out, "{pictures} pictures in {classes} classes; {others}")?;
    for (label, class) in (0..).zip(&listing.classes).take(MAX_SHOWN) {
        let members = listing.pictures.iter().filter(|&&(_, of)| of == label);
        writeln!(
            out,
            "  class {label} is {class:?}: {} pictures",
            members.count()
        )?;
    }
    if classes > MAX_SHOWN {
        writeln!(out, "  and {} more", classes - MAX_SHOWN)?;
    }
    Ok(())
}

/// What stands in for the training.
struct EpochTotals {
    started: Instant,
    pictures: usize,
    classes: BTreeSet<u32>,
    values: usize,
    sum: f64,
}

impl EpochTotals {
    fn new() -> Self {
        Self {
            started: Instant::now(),
            pictures: 0,
            classes: BTreeSet::new(),
            values: 0,
            sum: 0.0,
        }
    }

    fn add(&mut self, (pixels, classes): &Batch) {
        self.pictures += classes.len();
        self.classes.extend(classes);
        self.values += pixels.len();
        self.sum += pixels.iter().map(|&value| f64::from(value)).sum::<f64>();
    }

    fn describe(&self) -> String {
        let (pictures, classes) = (self.pictures, self.classes.len());
        let mean = self.sum / self.values.max(1) as f64;
        let rate = pictures as f64 / self.started.elapsed().as_secs_f64();
        format!("{pictures} pictures of {classes} classes, mean {mean:.6}, {rate:.0} a second")
    }
}
