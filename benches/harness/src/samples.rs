//! Raw samples, and their file: a line for each, with tabs between row, pool and outcome.

use crate::bench::pool_of;
use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, io, path::Path};

/// The row and the pool under which the round trip of a cache line is kept.
pub const ROUND_TRIP: &str = "round-trip";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub nanos: f64,
    /// The process's CPU use, in percent of one core.
    pub cpu: f64,
}

impl Sample {
    pub fn median(samples: &[Self]) -> Self {
        Self {
            nanos: median(samples.iter().map(|sample| sample.nanos)),
            cpu: median(samples.iter().map(|sample| sample.cpu)),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Hangs,
    /// The pool could not be started.
    Missing(String),
    /// It crashed, or gave a wrong result.
    Fails(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Fails(error.to_string())
    }
}

pub type Outcome = Result<Sample, Fault>;

pub fn encode(outcome: &Outcome) -> String {
    match outcome {
        Ok(Sample { nanos, cpu }) => format!("{nanos:.2}\t{cpu:.2}"),
        Err(Fault::Hangs) => "hangs\t-".into(),
        Err(Fault::Missing(why)) => format!("missing\t{why}"),
        Err(Fault::Fails(why)) => format!("fails\t{why}"),
    }
}

fn decode(text: &str) -> Option<Outcome> {
    let number = |text: &str| {
        text.trim()
            .parse()
            .ok()
            .filter(|n: &f64| n.is_finite() && *n >= 0.0)
    };
    Some(match text.split_once('\t')? {
        ("hangs", _) => Err(Fault::Hangs),
        ("missing", why) => Err(Fault::Missing(why.into())),
        ("fails", why) => Err(Fault::Fails(why.into())),
        (nanos, cpu) => Ok(Sample {
            nanos: number(nanos).filter(|&n| n > 0.0)?,
            cpu: number(cpu)?,
        }),
    })
}

/// The outcome of a process that ran under the watchdog, and was to answer with one.
pub fn outcome_of(status: ExitStatus, answer: &str) -> Outcome {
    if status.signal() == Some(libc::SIGALRM) {
        return Err(Fault::Hangs);
    }
    let answered = decode(answer).filter(|_| status.success());
    answered.unwrap_or_else(|| Err(Fault::Fails(format!("no answer ({status})"))))
}

/// # Panics
///
/// If there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

#[derive(Default)]
pub struct Samples {
    /// On what the samples were taken; several if files from different machines were loaded.
    pub machines: Vec<String>,
    cells: BTreeMap<(String, String), Vec<Outcome>>,
}

impl Samples {
    pub fn add(&mut self, row: &str, pool: &str, outcome: Outcome) {
        self.cells
            .entry((row.into(), pool.into()))
            .or_default()
            .push(outcome);
    }

    /// A cell's sample in each round, or its first fault.
    pub fn cell(&self, row: &str, pool: &str) -> Option<Result<Vec<Sample>, Fault>> {
        let outcomes = self.cells.get(&(row.into(), pool.into()))?;
        Some(outcomes.iter().cloned().collect())
    }

    /// The pool of each cell.
    pub fn pools(&self) -> impl Iterator<Item = &str> {
        let pools = self.cells().map(|(_, variant, _)| pool_of(variant));
        pools.filter(|&pool| pool != ROUND_TRIP)
    }

    /// The fewest samples that a cell without a fault has.
    pub fn rounds(&self) -> usize {
        let cells = self.cells.values();
        let sound = cells.filter(|outcomes| outcomes.iter().all(Result::is_ok));
        sound.map(Vec::len).min().unwrap_or(0)
    }

    /// The row, the pool and the outcomes of each cell.
    fn cells(&self) -> impl Iterator<Item = (&str, &str, &[Outcome])> {
        self.cells
            .iter()
            .map(|((row, pool), outcomes)| (&**row, &**pool, &**outcomes))
    }

    pub fn save(&self, path: &Path) -> Result<(), String> {
        let mut text: String = self
            .machines
            .iter()
            .map(|line| format!("# {line}\n"))
            .collect();
        for (row, pool, outcomes) in self.cells() {
            text.extend(
                outcomes
                    .iter()
                    .map(|outcome| format!("{row}\t{pool}\t{}\n", encode(outcome))),
            );
        }
        fs::write(path, text).map_err(|error| format!("{}: {error}", path.display()))
    }

    /// Adds the samples in a file.
    pub fn load(&mut self, path: &Path) -> Result<(), String> {
        let text = fs::read_to_string(path).map_err(|error| error.to_string());
        text.and_then(|text| self.parse(&text))
            .map_err(|error| format!("{}: {error}", path.display()))
    }

    fn parse(&mut self, text: &str) -> Result<(), String> {
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            if let Some(machine) = line.strip_prefix("# ") {
                if !self.machines.iter().any(|known| known == machine) {
                    self.machines.push(machine.into());
                }
            } else if !line.trim().is_empty() {
                let mut fields = line.splitn(3, '\t');
                match (fields.next(), fields.next(), fields.next().and_then(decode)) {
                    (Some(row), Some(pool), Some(outcome)) => self.add(row, pool, outcome),
                    _ => return Err(format!("line {number} is not a sample")),
                }
            }
        }
        Ok(())
    }
}
