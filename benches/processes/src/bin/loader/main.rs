//! The loader beside the last release and PyTorch's `DataLoader`, and its memory over time.
//!
//! Usage: `benches/processes/run loader [ROW...]`

mod peers;
mod training;

use std::process::ExitCode;
use std::time::Instant;

use forkpool::loader::{Array, ArrayMut, Dataset, DatasetError, DatasetFn, Loader, SharedMemory};
use forkpool_process_benches::{run, table, Contender, Row};
use peers::Peer;

const ROWS: [Row; 7] = [
    Row::Timed("tiny", || beside_torch(TINY, 10_000, 500)),
    Row::Timed("medium", || beside_torch(MEDIUM, 4000, 250)),
    Row::Timed("images", images),
    Row::Timed("modes", modes),
    Row::Sized("memory", memory),
    Row::Timed("busy", training::busy),
    Row::Sized("argument", training::argument),
];
const WORKERS: usize = 2;
/// The batches of each epoch that are not timed: they hold the start of the workers.
const WARM_UP: usize = 8;

/// A batch is `size` samples. Sample `i` is `values` copies of `i`, as `f32`.
#[derive(Clone, Copy)]
struct Shape {
    size: usize,
    values: usize,
}

const TINY: Shape = Shape { size: 4, values: 4 };
const MEDIUM: Shape = Shape {
    size: 32,
    values: 3 * 32 * 32,
};
const IMAGES: Shape = Shape {
    size: 64,
    values: 3 * 224 * 224,
};

type Function = DatasetFn<(usize, usize), Array<f32>>;

forkpool::dataset_fn! {
    /// As in PyTorch: each sample is made by itself, and the library stacks them.
    fn stacked(len: usize, values: usize) -> Result<Dataset<Array<f32>>, DatasetError> {
        let samples = Dataset::stacked(len, move |key| Ok((vec![key.index() as f32; values], ())));
        Ok(samples.collate(|(rows, _)| Ok(rows)))
    }

    /// All the samples are made first, and then a collate function copies them.
    fn collated(len: usize, values: usize) -> Result<Dataset<Array<f32>>, DatasetError> {
        let samples = Dataset::indexed(len, move |key| Ok(vec![key.index() as f32; values]));
        Ok(samples.collate(move |samples| {
            let mut batch = ArrayMut::for_overwrite(samples.len() * values);
            for (row, sample) in batch.chunks_mut(values).zip(samples) {
                row.copy_from_slice(&sample);
            }
            Ok(batch.freeze())
        }))
    }

    fn in_place(len: usize, values: usize) -> Result<Dataset<Array<f32>>, DatasetError> {
        Ok(Dataset::in_batches(len, move |keys| {
            let mut batch = ArrayMut::for_overwrite(keys.len() * values);
            fill(&mut batch, values, keys.iter().map(|key| key.index()));
            Ok(batch.freeze())
        }))
    }
}

fn fill(batch: &mut [f32], values: usize, indices: impl Iterator<Item = usize>) {
    for (row, index) in batch.chunks_mut(values).zip(indices) {
        row.fill(index as f32);
    }
}

/// Batches a second. The consumer checks the last value of each.
fn rate(function: Function, mode: SharedMemory, shape: Shape, batches: usize) -> f64 {
    let mut loader = Loader::builder(function, &((WARM_UP + batches) * shape.size, shape.values))
        .batch_size(shape.size)
        .workers(WORKERS)
        .shared_memory(mode)
        .build()
        .unwrap();
    let (mut started, mut now) = (Instant::now(), Instant::now());
    for (number, batch) in loader.epoch(0).enumerate() {
        assert_eq!(
            batch.unwrap().last(),
            Some(&(((number + 1) * shape.size - 1) as f32))
        );
        now = Instant::now();
        if number == WARM_UP - 1 {
            started = now;
        }
    }
    batches as f64 / (now - started).as_secs_f64()
}

fn ours(
    name: &str,
    function: Function,
    mode: SharedMemory,
    shape: Shape,
    batches: usize,
) -> Contender<'static> {
    (
        format!("forkpool, {name}"),
        Box::new(move || rate(function, mode, shape, batches)),
    )
}

fn torch(shape: Shape, batches: usize) -> Option<Contender<'static>> {
    let (mut peer, version) = Peer::torch(include_str!("peer.py"))?;
    Some((
        format!("PyTorch {version}"),
        Box::new(move || peer.ask(shape, batches).rate()),
    ))
}

fn rates(shape: Shape, rounds: usize, contenders: impl IntoIterator<Item = Contender<'static>>) {
    let Shape { size, values } = shape;
    let title = format!("Batches of {size} × {values} f32 a second, {WORKERS} workers");
    let contenders = contenders.into_iter().collect();
    table(&title, rounds, |rate| format!("{rate:.0}"), contenders);
}

fn each_way(shape: Shape, batches: usize) -> [Contender<'static>; 3] {
    [
        ours("stacked", stacked, SharedMemory::Reused, shape, batches),
        ours("collated", collated, SharedMemory::Reused, shape, batches),
        ours("in place", in_place, SharedMemory::Reused, shape, batches),
    ]
}

fn beside_torch(shape: Shape, batches: usize, their_batches: usize) {
    rates(
        shape,
        15,
        torch(shape, their_batches)
            .into_iter()
            .chain(each_way(shape, batches)),
    );
}

fn images() {
    let mut fillers: Vec<_> = (0..WORKERS).map(|_| Peer::filler()).collect();
    let filling = move || {
        let asked: Vec<_> = fillers
            .iter_mut()
            .map(|peer| peer.ask(IMAGES, 60))
            .collect();
        asked.into_iter().map(Peer::rate).sum()
    };
    let filling: Contender = ("only filling buffers".into(), Box::new(filling));
    rates(
        IMAGES,
        7,
        torch(IMAGES, 20)
            .into_iter()
            .chain(each_way(IMAGES, 60))
            .chain([filling]),
    );
}

fn modes() {
    use SharedMemory::{Off, Reused, Sealed};
    let modes = [
        ("reused", Reused, 60),
        ("sealed", Sealed, 16),
        ("off", Off, 12),
    ];
    rates(
        IMAGES,
        5,
        modes.map(|(name, mode, batches)| ours(name, in_place, mode, IMAGES, batches)),
    );
}

/// The proportional set size of a process and of its children, in KiB.
fn footprint(pid: u32) -> [usize; 2] {
    let read = |path: String| std::fs::read_to_string(path).unwrap();
    let size = |pid: &str| -> usize {
        let text = read(format!("/proc/{pid}/smaps_rollup"));
        let mut words = text.split_whitespace().skip_while(|&word| word != "Pss:");
        words.nth(1).unwrap().parse().unwrap()
    };
    let me = pid.to_string();
    let is_child = |pid: &String| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"));
        status.is_ok_and(|status| status.contains(&format!("\nPPid:\t{me}\n")))
    };
    let pids = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    [size(&me), pids.filter(is_child).map(|pid| size(&pid)).sum()]
}

fn memory() {
    println!(
        "\nProportional set size in KiB, with batches of {} × {} f32\n",
        MEDIUM.size, MEDIUM.values
    );
    println!("| samples | shuffled | batches | consumer | workers |\n|---|---|---|---|---|");
    for (len, shuffle, stops) in [
        (4_000_000, false, &[1000, 10_000, 100_000][..]),
        (40_000_000, false, &[1000]),
        (4_000_000, true, &[1000, 100_000]),
        (40_000_000, true, &[1000]),
    ] {
        let builder = Loader::builder(in_place, &(len, MEDIUM.values)).batch_size(MEDIUM.size);
        let mut loader = builder.shuffle(shuffle).workers(WORKERS).build().unwrap();
        for (count, batch) in (1..=stops[stops.len() - 1]).zip(loader.epoch(0)) {
            std::hint::black_box(batch.unwrap()[0]);
            if stops.contains(&count) {
                let [consumer, workers] = footprint(std::process::id());
                println!("| {len} | {shuffle} | {count} | {consumer} | {workers} |");
            }
        }
    }
}

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some(peers::FILL_ROLE) {
        peers::serve_as_filler();
        return ExitCode::SUCCESS;
    }
    run(&ROWS)
}
