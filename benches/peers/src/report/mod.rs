//! Judges the samples, and shows them.

pub mod chart;
pub mod markdown;
mod ratios;

use crate::pools::{
    self, CONTROL_SUFFIX, FORKPOOL, FORKPOOL_C, FORKPOOL_INLINE, FORKPOOL_RAW, SERIAL, SERIAL_C,
    SERIAL_CPP,
};
use crate::samples::{median, Fault, Outcome, Sample, Samples};
use crate::suites::{CallPattern, Row, Suite};
use ratios::Ratios;

/// A pool that uses more of a core than this, in percent, while its caller sleeps, is spinning.
const SPINNING: f64 = 50.0;
/// A smaller difference is never called a loss.
const LEAST_NOISE: f64 = 0.02;
/// The nanoseconds that a loop too short to share may cost on top of the serial loop.
const SHORT_LOOP_ALLOWANCE: f64 = 200.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Subject,
    /// The subject measured a second time, to estimate the noise.
    Control,
    Serial,
    /// Shown for reference and never ranked, such as forkpool through another interface.
    Reference,
    Peer,
    /// A peer that does not count on this row.
    Unranked,
}

pub struct Cell<'a> {
    pub pool: &'a str,
    pub role: Role,
    pub figure: Result<f64, Fault>,
    /// The figure in each round.
    rounds: Vec<f64>,
}

impl Cell<'_> {
    fn ratios_to(&self, other: &Self) -> Option<Ratios> {
        self.figure.as_ref().and(other.figure.as_ref()).ok()?;
        Ratios::new(&self.rounds, &other.rounds)
    }
}

/// The rows of one suite that have samples.
pub struct Table<'a> {
    pub suite: &'static Suite,
    pub lines: Vec<Line<'a>>,
    pub columns: &'a [String],
}

impl<'a> Table<'a> {
    /// The columns that have samples, with their role in the first row that has any.
    pub fn pools(&self) -> Vec<(&'a str, Role)> {
        let first = |pool: &String| self.lines.iter().find_map(|line| line.cell(pool));
        let cells = self.columns.iter().filter_map(first);
        cells.map(|cell| (cell.pool, cell.role)).collect()
    }
}

/// A row's figures; smaller is better. A pool with no samples has no cell.
pub struct Line<'a> {
    pub row: &'a Row,
    pub cells: Vec<Cell<'a>>,
}

impl<'a> Line<'a> {
    pub fn new(row: &'a Row, columns: &'a [String], subject: &str, samples: &Samples) -> Self {
        let figure = |sample: &Sample| match row.cpu_of {
            Some(_) => sample.cpu,
            None => sample.nanos,
        };
        let rank = |summary: &Outcome| summary.as_ref().map_or(f64::INFINITY, figure);
        let cell = |pool: &'a String| {
            let variants = pools::variants(pool).into_iter();
            let summaries = variants.filter_map(|variant| {
                Some((samples.summary(row.sampled_as(), &variant)?, variant))
            });
            let (summary, variant) = summaries.min_by(|a, b| rank(&a.0).total_cmp(&rank(&b.0)))?;
            let series = samples.series(row.sampled_as(), &variant);
            let spins = matches!(row.pattern, CallPattern::AfterSleep(_))
                && summary.as_ref().is_ok_and(|sample| sample.cpu > SPINNING);
            let role = match &**pool {
                pool if pool == subject => Role::Subject,
                pool if pool.ends_with(CONTROL_SUFFIX) => Role::Control,
                SERIAL | SERIAL_CPP => Role::Serial,
                FORKPOOL | FORKPOOL_C | FORKPOOL_INLINE | FORKPOOL_RAW | SERIAL_C => {
                    Role::Reference
                }
                _ if spins || row.too_short_to_share => Role::Unranked,
                _ => Role::Peer,
            };
            Some(Cell {
                pool,
                role,
                figure: summary.map(|sample| figure(&sample)),
                rounds: series.iter().map(figure).collect(),
            })
        };
        Self {
            row,
            cells: columns.iter().filter_map(cell).collect(),
        }
    }

    pub fn cell(&self, pool: &str) -> Option<&Cell<'a>> {
        self.cells.iter().find(|cell| cell.pool == pool)
    }

    fn in_role(&self, role: Role) -> impl Iterator<Item = &Cell<'a>> {
        self.cells.iter().filter(move |cell| cell.role == role)
    }

    /// The smallest figure in a role.
    pub fn figure(&self, role: Role) -> Option<f64> {
        let figures = self.in_role(role).flat_map(|cell| cell.figure.clone());
        figures.min_by(f64::total_cmp)
    }

    fn subject_ratios_to(&self, cell: &Cell) -> Option<Ratios> {
        self.in_role(Role::Subject).next()?.ratios_to(cell)
    }

    /// The pool in a role that does best beside the subject, and the subject's ratio to it.
    pub fn best(&self, role: Role) -> Option<(&'a str, f64)> {
        let ratio = |cell: &Cell<'a>| Some((cell.pool, self.ratio_to(cell.pool)?));
        let ratios = self.in_role(role).filter_map(ratio);
        ratios.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The subject's time divided by that of the best pool in a role.
    pub fn ratio(&self, role: Role) -> Option<f64> {
        Some(self.best(role)?.1)
    }

    /// The subject's time divided by one pool's.
    pub fn ratio_to(&self, pool: &str) -> Option<f64> {
        Some(self.subject_ratios_to(self.cell(pool)?)?.median())
    }

    /// The time of any pool divided by the best peer's.
    pub fn ratio_of(&self, pool: &str) -> Option<f64> {
        let cell = self.cell(pool)?;
        let ratios = self
            .in_role(Role::Peer)
            .filter_map(|peer| cell.ratios_to(peer));
        ratios.map(|ratios| ratios.median()).max_by(f64::total_cmp)
    }

    /// On a row too short to share, the nanoseconds that a pool adds to the serial loop.
    pub fn overhead(&self, cell: &Cell) -> Option<f64> {
        let serial = self.cell(if cell.pool == FORKPOOL_C {
            SERIAL_C
        } else {
            SERIAL
        })?;
        let rounds = cell.rounds.iter().zip(&serial.rounds);
        let differences: Vec<_> = rounds.map(|(ours, serial)| ours - serial).collect();
        (self.row.too_short_to_share && !differences.is_empty()).then(|| median(differences))
    }

    /// How far from 1 a ratio can be by chance, going by the subject's two columns.
    pub fn noise(&self) -> Option<f64> {
        Some(
            self.subject_ratios_to(self.in_role(Role::Control).next()?)?
                .noise(),
        )
    }

    /// Whether the best in a role beats the subject by more than the noise.
    pub fn loses_to(&self, role: Role) -> bool {
        if self.row.too_short_to_share {
            let mut overheads = self
                .in_role(Role::Subject)
                .filter_map(|cell| self.overhead(cell));
            return role == Role::Serial && overheads.any(|nanos| nanos > SHORT_LOOP_ALLOWANCE);
        }
        let margin = self.noise().unwrap_or(0.0).max(LEAST_NOISE);
        self.ratio(role).is_some_and(|ratio| ratio > 1.0 + margin)
    }

    /// A figure of this row, with its unit.
    pub fn show(&self, figure: f64) -> String {
        match self.row.cpu_of {
            Some(_) => format!("{figure:.1}%"),
            None => show_time(figure),
        }
    }
}

/// A time, to three digits.
pub fn show_time(nanos: f64) -> String {
    let (value, unit) = match nanos {
        ..999.5 => (nanos, "ns"),
        999.5..999_500.0 => (nanos / 1e3, "µs"),
        _ => (nanos / 1e6, "ms"),
    };
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}
