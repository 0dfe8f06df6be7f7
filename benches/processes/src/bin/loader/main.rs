//! The loader beside PyTorch's `DataLoader`, and its memory over time.
//!
//! Usage: `cargo run --release --manifest-path benches/processes/Cargo.toml --bin loader [ROW...]`

mod peers;
mod training;

use std::process::ExitCode;
use std::time::Instant;

use forkpool::loader::{Array, ArrayMut, Dataset, DatasetError, DatasetFn, Loader, SharedMemory};
use peers::Peer;

const ROWS: [(&str, fn()); 7] = [
    ("tiny", || beside_torch(TINY, 50_000, 1000)),
    ("medium", || beside_torch(MEDIUM, 10_000, 500)),
    ("images", images),
    ("modes", modes),
    ("memory", memory),
    ("busy", training::busy),
    ("argument", training::argument),
];
const WORKERS: usize = 2;
/// The batches of each epoch that are not timed: they hold the start of the workers.
const WARM_UP: usize = 8;
const ROUNDS: usize = 7;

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

/// A name, and what measures one rate.
type Contender = (String, Box<dyn FnMut() -> f64>);

fn ours(
    name: &str,
    function: Function,
    mode: SharedMemory,
    shape: Shape,
    batches: usize,
) -> Contender {
    (
        format!("forkpool, {name}"),
        Box::new(move || rate(function, mode, shape, batches)),
    )
}

fn torch(shape: Shape, batches: usize) -> Option<Contender> {
    let Some((mut peer, version)) = Peer::torch(include_str!("peer.py")) else {
        eprintln!("PyTorch is left out: install Debian's python3-torch, or set PYTHON");
        return None;
    };
    Some((
        format!("PyTorch {version}"),
        Box::new(move || peer.ask(shape, batches).rate()),
    ))
}

/// Measures the contenders in turn, starting each round with the next, and sorts each one's figures.
fn interleave(
    contenders: impl IntoIterator<Item = Contender>,
    rounds: usize,
) -> Vec<(String, Vec<f64>)> {
    let mut rows: Vec<_> = contenders
        .into_iter()
        .map(|each| (each, Vec::new()))
        .collect();
    for round in 0..rounds {
        let split = round % rows.len();
        let (late, early) = rows.split_at_mut(split);
        for ((_, measure), figures) in early.iter_mut().chain(late) {
            figures.push(measure());
        }
    }
    let sorted = |((name, _), mut figures): (Contender, Vec<f64>)| {
        figures.sort_by(f64::total_cmp);
        (name, figures)
    };
    rows.into_iter().map(sorted).collect()
}

fn table(shape: Shape, contenders: impl IntoIterator<Item = Contender>) {
    let rows = interleave(contenders, ROUNDS);
    println!(
        "\nBatches of {} × {} f32 a second, {WORKERS} workers\n",
        shape.size, shape.values
    );
    println!("| | median | least | most | ÷ first |\n|---|---|---|---|---|");
    for (name, rates) in &rows {
        let [median, least, most] = [ROUNDS / 2, 0, ROUNDS - 1].map(|rank| rates[rank]);
        let ratio = median / rows[0].1[ROUNDS / 2];
        println!("| {name} | {median:.0} | {least:.0} | {most:.0} | {ratio:.2} |");
    }
}

fn each_way(shape: Shape, batches: usize) -> [Contender; 3] {
    [
        ours("stacked", stacked, SharedMemory::Reused, shape, batches),
        ours("collated", collated, SharedMemory::Reused, shape, batches),
        ours("in place", in_place, SharedMemory::Reused, shape, batches),
    ]
}

fn beside_torch(shape: Shape, batches: usize, their_batches: usize) {
    table(
        shape,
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
            .map(|peer| peer.ask(IMAGES, 200))
            .collect();
        asked.into_iter().map(Peer::rate).sum()
    };
    let filling: Contender = ("only filling buffers".into(), Box::new(filling));
    table(
        IMAGES,
        torch(IMAGES, 30)
            .into_iter()
            .chain(each_way(IMAGES, 200))
            .chain([filling]),
    );
}

fn modes() {
    use SharedMemory::{Off, Reused, Sealed};
    let modes = [
        ("reused", Reused, 200),
        ("sealed", Sealed, 30),
        ("off", Off, 20),
    ];
    table(
        IMAGES,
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
    let names: Vec<String> = std::env::args().skip(1).collect();
    let known = ROWS.map(|(name, _)| name);
    if names == [peers::FILL_ROLE] {
        peers::serve_as_filler();
    } else if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!(
            "there is no row {name:?}; the rows are {}",
            known.join(", ")
        );
        return ExitCode::from(2);
    } else {
        let is_wanted = |name: &str| names.is_empty() || names.iter().any(|each| each == name);
        ROWS.iter()
            .filter(|(name, _)| is_wanted(name))
            .for_each(|(_, row)| row());
    }
    ExitCode::SUCCESS
}
