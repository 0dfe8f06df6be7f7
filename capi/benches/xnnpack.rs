//! Times the system's XNNPACK on this library, on the system's pthreadpool, and on any others:
//! `cargo bench -p forkpool-capi --bench xnnpack -- [NAME=PATH]...`

#[allow(dead_code)]
#[path = "../tests/support/machine.rs"]
mod machine;

use std::path::{Path, PathBuf};
use std::process::Command;

const ROUNDS: usize = 31;

/// One operator's result in one process.
struct Sample {
    operator: String,
    nanos: f64,
    digest: String,
}

fn main() {
    // `cargo test --benches` runs this too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let system = machine::system_library("libpthreadpool.so").expect("install libpthreadpool-dev");
    let mut libraries = vec![
        ("ours".into(), machine::our_library()),
        ("system".into(), system),
    ];
    for argument in std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
    {
        let (name, path) = argument.split_once('=').expect("an argument is NAME=PATH");
        libraries.push((name.to_string(), path.into()));
    }

    let program = compile();
    let mut rounds = Vec::from_iter(libraries.iter().map(|_| Vec::new()));
    for round in 0..ROUNDS {
        for turn in 0..libraries.len() {
            let library = (round + turn) % libraries.len();
            rounds[library].push(sample(&program, &libraries[library].1));
        }
    }
    report(&libraries, &rounds);
}

fn compile() -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("xnnpack-bench");
    let mut cc = Command::new("cc");
    cc.arg(machine::source("benches/xnnpack.c"))
        .arg("-o")
        .arg(&program);
    let status = cc.args(["-O2", "-lXNNPACK", "-lpthreadpool"]).status();
    assert!(status.unwrap().success(), "install libxnnpack-dev");
    program
}

fn sample(program: &Path, library: &Path) -> Vec<Sample> {
    let mut command = Command::new(program);
    command.arg(forkpool::thread_count().to_string());
    command
        .env_remove("LD_LIBRARY_PATH")
        .env("LD_PRELOAD", library);
    let output = command.output().unwrap();
    // The loader only warns of a library that it cannot preload.
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    let parse = |line: &str| {
        let fields = Vec::from_iter(line.split('\t'));
        Sample {
            operator: fields[0].into(),
            nanos: fields[1].parse().unwrap(),
            digest: fields[2].into(),
        }
    };
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .map(parse)
        .collect()
}

/// Prints the medians, each peer's with our ratio to it. `rounds` is by library, round and operator.
fn report(libraries: &[(String, PathBuf)], rounds: &[Vec<Vec<Sample>>]) {
    print!("| Operator | ours, µs |");
    for (name, _) in &libraries[1..] {
        print!(" {name}, µs | ratio |");
    }
    println!("\n|---|{}", "--:|".repeat(2 * libraries.len() - 1));
    for (row, first) in rounds[0][0].iter().enumerate() {
        let micros = |library: &[Vec<Sample>]| {
            let same = library
                .iter()
                .all(|round| round[row].digest == first.digest);
            assert!(same, "the outputs of {} differ", first.operator);
            Vec::from_iter(library.iter().map(|round| round[row].nanos / 1e3))
        };
        let ours = micros(&rounds[0]);
        print!("| {} | {:.1} |", first.operator, median(ours.clone()));
        for theirs in rounds[1..].iter().map(|library| micros(library)) {
            // Round by round, which cancels the changes in a shared host's speed.
            let ratios = ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs);
            let ratio = median(ratios.collect());
            print!(" {:.1} | {ratio:.2} |", median(theirs));
        }
        println!();
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
