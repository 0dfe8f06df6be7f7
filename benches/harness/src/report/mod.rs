//! Judges the samples, and shows them.

pub mod chart;
mod figures;
pub mod markdown;

use crate::samples::{Fault, Sample, Samples};
use crate::{Pool, Role, Row, Suite};

/// A pool that uses more of a core than this, in percent, while its caller sleeps, is spinning.
const SPINNING: f64 = 50.0;
/// A smaller difference is never called a loss.
const LEAST_NOISE: f64 = 0.02;
/// The nanoseconds that a loop too short to share may cost on top of the serial loop.
const SHORT_LOOP_ALLOWANCE: f64 = 150.0;

pub struct Cell<'a> {
    pub pool: &'a Pool,
    /// The pool's role on this row.
    pub role: Role,
    pub figure: Result<f64, Fault>,
    /// The value in each round.
    rounds: Vec<f64>,
}

impl Cell<'_> {
    fn value(&self) -> Option<f64> {
        self.figure.as_ref().ok().copied()
    }

    pub fn ratio_to(&self, other: &Self) -> Option<f64> {
        Some(self.value()? / other.value()?)
    }
}

/// The rows of one suite that have samples.
pub struct Table<'a> {
    pub suite: &'a Suite,
    pub lines: Vec<Line<'a>>,
    pub columns: &'a [Pool],
}

impl<'a> Table<'a> {
    /// The columns that have samples.
    pub fn pools(&self) -> Vec<&'a Pool> {
        let has_samples = |pool: &&Pool| self.lines.iter().any(|line| line.cell(pool).is_some());
        self.columns.iter().filter(has_samples).collect()
    }
}

/// A row's figures; smaller is better. A pool with no samples has no cell.
pub struct Line<'a> {
    pub row: &'a Row,
    pub cells: Vec<Cell<'a>>,
}

impl<'a> Line<'a> {
    /// With `fastest`, a figure is the least of a cell's values.
    pub fn new(row: &'a Row, columns: &'a [Pool], samples: &Samples, fastest: bool) -> Self {
        let value = |sample: &Sample| match row.cpu_of {
            Some(_) => sample.cpu,
            None => sample.nanos,
        };
        let rank = |samples: &Result<Vec<Sample>, Fault>| match samples {
            Ok(samples) => value(&Sample::median(samples)),
            Err(_) => f64::INFINITY,
        };
        let cell = |pool: &'a Pool| {
            let variants = pool.variants().into_iter();
            let variants = variants.filter_map(|variant| samples.cell(row.sampled_as(), &variant));
            let best = variants.min_by(|a, b| rank(a).total_cmp(&rank(b)))?;
            let is_busy = |samples: &Vec<Sample>| Sample::median(samples).cpu > SPINNING;
            let spins = row.caller_sleeps && best.as_ref().is_ok_and(is_busy);
            let role = match pool.role {
                Role::Peer if spins || row.too_short_to_share => Role::Unranked,
                role => role,
            };
            let rounds = Vec::from_iter(best.iter().flatten().map(value));
            let least = rounds.iter().copied().fold(f64::INFINITY, f64::min);
            Some(Cell {
                pool,
                role,
                figure: best.map(|_| least),
                rounds,
            })
        };
        let mut cells = Vec::from_iter(columns.iter().filter_map(cell));
        if !fastest {
            let rounds = Vec::from_iter(cells.iter().map(|cell| cell.rounds.clone()));
            for (cell, figure) in cells.iter_mut().zip(figures::figures(&rounds)) {
                cell.figure = cell.figure.clone().map(|_| figure);
            }
        }
        Self { row, cells }
    }

    pub fn cell(&self, pool: &Pool) -> Option<&Cell<'a>> {
        self.cells.iter().find(|cell| cell.pool.name == pool.name)
    }

    /// The cell with the smallest figure in a role.
    pub fn best(&self, role: Role) -> Option<&Cell<'a>> {
        let cells = self.cells.iter().filter(|cell| cell.role == role);
        let figures = cells.filter_map(|cell| Some((cell.value()?, cell)));
        Some(figures.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }

    /// On a row too short to share, the nanoseconds that a pool adds to its serial loop.
    pub fn overhead(&self, cell: &Cell) -> Option<f64> {
        let is_serial = |other: &&Cell| other.pool.name == cell.pool.serial;
        let overhead = cell.value()? - self.cells.iter().find(is_serial)?.value()?;
        self.row.too_short_to_share.then_some(overhead)
    }

    /// How far from 1 a ratio can be by chance, going by the subject's two columns: as far as their
    /// own ratio is or, if that is more, half the width of its 95% interval.
    pub fn noise(&self) -> Option<f64> {
        let (subject, control) = (self.best(Role::Subject)?, self.best(Role::Control)?);
        let distance = subject.ratio_to(control)?.ln().abs().exp_m1();
        Some(figures::half_width(&subject.rounds, &control.rounds)?.max(distance))
    }

    /// Whether the best in a role beats the subject by more than the noise.
    pub fn loses_to(&self, role: Role) -> bool {
        let (Some(subject), Some(best)) = (self.best(Role::Subject), self.best(role)) else {
            return false;
        };
        if let (Role::Serial, Some(overhead)) = (role, self.overhead(subject)) {
            return overhead > SHORT_LOOP_ALLOWANCE;
        }
        let limit = 1.0 + self.noise().unwrap_or(0.0).max(LEAST_NOISE);
        subject.ratio_to(best).is_some_and(|ratio| ratio > limit)
    }

    /// A figure of this row, with its unit.
    pub fn show(&self, cell: &Cell) -> String {
        match (&cell.figure, self.row.cpu_of) {
            (Ok(percent), Some(_)) if *percent < 9.995 => format!("{percent:.2}%"),
            (Ok(percent), Some(_)) => format!("{percent:.1}%"),
            (Ok(nanos), None) => show_time(*nanos),
            (Err(Fault::Hangs), _) => "hangs".into(),
            (Err(_), _) => "fails".into(),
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
