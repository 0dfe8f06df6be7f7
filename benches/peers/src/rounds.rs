//! Takes the samples: a process for each, in a new random order every round.
//!
//! A row's samples follow each other, because a shared host changes speed within seconds.

use crate::options::Options;
use crate::pools::{self, pool_of, CONTROL_SUFFIX};
use crate::samples::{self, Fault, Outcome, Samples, ROUND_TRIP};
use crate::suites::Row;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

pub fn run(options: &Options, rows: &[&Row], columns: &[String]) -> Result<Samples, String> {
    let variants: Vec<_> = columns.iter().flat_map(|c| pools::variants(c)).collect();
    let mut cells = vec![(ROUND_TRIP, ROUND_TRIP)];
    for row in rows {
        let variants = variants
            .iter()
            .filter(|variant| row.runs_on(pool_of(variant)));
        cells.extend(variants.map(|variant| (row.sampled_as(), &**variant)));
    }
    cells.sort_unstable();
    cells.dedup();
    let mut rows: Vec<_> = cells.chunk_by_mut(|a, b| a.0 == b.0).collect();

    let mut samples = Samples::default();
    samples.machines.push(machine(options.threads));
    // Saving before and after each round finds a bad path early, and keeps an interrupted run.
    let save = |samples: &Samples| options.save.iter().try_for_each(|path| samples.save(path));
    save(&samples)?;
    let (start, mut missing) = (Instant::now(), Vec::new());
    for round in 1..=options.rounds {
        fastrand::shuffle(&mut rows);
        rows.iter_mut().for_each(|cells| fastrand::shuffle(cells));
        for &(row, variant) in rows.iter().flat_map(|cells| &**cells) {
            let pool = pool_of(variant);
            if missing.contains(&pool) || matches!(samples.summary(row, variant), Some(Err(_))) {
                continue;
            }
            match sample(options, row, variant) {
                Err(Fault::Missing(why))
                    if pool == options.subject || options.library(pool).is_some() =>
                {
                    return Err(format!("cannot start {pool}: {why}"));
                }
                Err(Fault::Missing(why)) => {
                    eprintln!("skipping {pool}: {why}");
                    missing.push(pool);
                }
                outcome => {
                    if let Err(Fault::Fails(why)) = &outcome {
                        eprintln!("{pool} fails on {row}: {why}");
                    }
                    samples.add(row, variant, outcome);
                }
            }
        }
        save(&samples)?;
        eprintln!(
            "round {round} of {}, {:.0?}",
            options.rounds,
            start.elapsed()
        );
    }
    Ok(samples)
}

fn sample(options: &Options, row: &str, variant: &str) -> Outcome {
    let pool = variant.strip_suffix(CONTROL_SUFFIX).unwrap_or(variant);
    // Unlike the program's path, this still names the same code after a rebuild.
    let mut command = Command::new("/proc/self/exe");
    command.args(["--sample", row, pool]);
    command.arg(format!("--threads={}", options.threads));
    command.arg(format!("--millis={}", options.span.as_millis()));
    command.args(
        options
            .library(pool)
            .map(|path| format!("--library={pool}={path}")),
    );
    // `cargo run` puts the build folder on this path, where our C library would hide the system's.
    if let Some(paths) = env::var_os("LD_LIBRARY_PATH") {
        let paths =
            env::split_paths(&paths).filter(|path| !path.starts_with(pools::build_folder()));
        let paths = env::join_paths(paths).expect("the paths were joined before");
        command.env("LD_LIBRARY_PATH", paths);
    }
    let output = command.stderr(Stdio::inherit()).output()?;
    let answer = String::from_utf8_lossy(&output.stdout);
    samples::outcome_of(output.status, answer.lines().last().unwrap_or(""))
}

fn machine(threads: usize) -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpus
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    format!(
        "{}, {threads} threads",
        model.map_or(env::consts::ARCH, |(_, model)| model)
    )
}
