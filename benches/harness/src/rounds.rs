//! Takes the samples: a process for each, in a new random order every round.
//!
//! A row's samples follow each other, because a shared host changes speed within seconds.

use crate::bench::pool_of;
use crate::options::Options;
use crate::request::OUTPUT;
use crate::samples::{self, Fault, Outcome, Samples, ROUND_TRIP};
use crate::{round_trip, Pool, Request, Role, Row};
use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

/// One variant of one pool, on one row.
struct Cell<'a> {
    row: &'a str,
    pool: &'a Pool,
    variant: String,
    command: Command,
}

/// For each row, the first pool that reported its output, and that output's digest.
type Outputs<'a> = BTreeMap<&'a str, (&'a str, String)>;

pub fn run<'a>(
    options: &Options,
    rows: impl Iterator<Item = &'a Row>,
    columns: &'a [Pool],
) -> Result<Samples, String> {
    let rows = BTreeMap::from_iter(rows.map(|row| (row.sampled_as(), row)));
    let rows = rows.values().map(|row| cells(options, row, columns));
    let mut rows = rows.collect::<Result<Vec<_>, _>>()?;
    let mut samples = Samples::default();
    if options.build_only {
        return Ok(samples);
    }
    samples.machines.push(machine(options.threads));
    // Saving before and after each round finds a bad path early, and keeps an interrupted run.
    let save = |samples: &Samples| options.save.iter().try_for_each(|path| samples.save(path));
    save(&samples)?;
    let (start, mut missing, mut outputs) = (Instant::now(), Vec::new(), Outputs::new());
    for round in 1..=options.rounds {
        if let Some(trip) = round_trip::measure() {
            samples.add(ROUND_TRIP, ROUND_TRIP, Ok(trip));
        }
        fastrand::shuffle(&mut rows);
        rows.iter_mut().for_each(|cells| fastrand::shuffle(cells));
        for cell in rows.iter_mut().flatten() {
            let (row, pool) = (cell.row, pool_of(&cell.pool.name));
            if missing.contains(&pool) || matches!(samples.cell(row, &cell.variant), Some(Err(_))) {
                continue;
            }
            match cell.sample(&mut outputs)? {
                Err(Fault::Missing(why))
                    if cell.pool.role == Role::Subject || cell.pool.library.is_some() =>
                {
                    return Err(format!("cannot start {pool}: {why}"));
                }
                Err(Fault::Missing(why)) if cell.pool.role != Role::Control => {
                    eprintln!("skipping {pool}: {why}");
                    missing.push(pool);
                }
                outcome => {
                    if let Err(Fault::Fails(why)) = &outcome {
                        eprintln!("{pool} fails on {row}: {why}");
                    }
                    samples.add(row, &cell.variant, outcome);
                }
            }
        }
        save(&samples)?;
        let (rounds, elapsed) = (options.rounds, start.elapsed());
        eprintln!("round {round} of {rounds}, {elapsed:.0?}");
    }
    Ok(samples)
}

/// Builds whatever a row needs, so that no build runs between two samples.
fn cells<'a>(
    options: &Options,
    row: &'a Row,
    columns: &'a [Pool],
) -> Result<Vec<Cell<'a>>, String> {
    let mut cells = Vec::new();
    for pool in columns.iter().filter(|pool| row.runs_on(pool)) {
        for variant in pool.variants() {
            let request = Request {
                row: row.sampled_as().into(),
                pool: pool_of(&variant).into(),
                schedule: variant.split('/').nth(1).unwrap_or("").into(),
                threads: options.threads,
                span: options.span,
                library: pool.library.clone(),
            };
            let mut command = (options.bench.command)(&request)?;
            command.args(request.arguments()).stderr(Stdio::inherit());
            cells.push(Cell {
                row: row.sampled_as(),
                pool,
                variant,
                command,
            });
        }
    }
    Ok(cells)
}

impl<'a> Cell<'a> {
    /// An error if the program does not start, or if its output is not that of the other samples.
    fn sample(&mut self, outputs: &mut Outputs<'a>) -> Result<Outcome, String> {
        let (row, pool) = (self.row, pool_of(&self.pool.name));
        let output = self.command.output();
        let output = output.map_err(|error| format!("{:?}: {error}", self.command))?;
        let answer = String::from_utf8_lossy(&output.stdout);
        for digest in answer.lines().filter_map(|line| line.strip_prefix(OUTPUT)) {
            let (first, expected) = outputs.entry(row).or_insert((pool, digest.into()));
            if digest != expected {
                return Err(format!(
                    "{row} has one output on {first}, another on {pool}"
                ));
            }
        }
        let answer = answer.lines().last().unwrap_or("");
        Ok(samples::outcome_of(output.status, answer))
    }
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
