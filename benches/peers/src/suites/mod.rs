//! The rows of the tables. A suite is a module with a `rows` function, and a line in [`SUITES`].

mod kernels;
mod nesting;
mod programs;
mod sweep;
mod workloads;

use crate::columns::{SERIAL_C, USUAL};
use crate::jobs::{Job, Work};
use harness::{Chart, Suite};
use std::time::Duration;

type Rows = fn() -> Vec<Row>;

/// The first is the default.
const SUITES: [(&str, Rows, Chart); 5] = [
    ("programs", programs::rows, Chart::Grid),
    ("workloads", workloads::rows, Chart::Grid),
    ("nesting", nesting::rows, Chart::Grid),
    (
        "sweep",
        sweep::rows,
        Chart::GridAndSpeedUp(sweep::SIZE_PREFIX),
    ),
    ("kernels", kernels::rows, Chart::Grid),
];

/// Who makes the calls, and when.
#[derive(Clone, Copy, PartialEq)]
pub enum CallPattern {
    BackToBack,
    /// The caller computes for this long between calls.
    AfterWork(Duration),
    /// The caller sleeps for this long between calls.
    AfterSleep(Duration),
    /// This many processes at once, each with a pool.
    Processes(usize),
    /// This many threads at once, on one pool.
    Callers(usize),
    /// The first call in a child of a process that has used the pool.
    ChildFirst,
    /// The later calls in such a child.
    ChildSteady,
}

pub struct Row {
    pub name: String,
    pub job: Box<dyn Fn() -> Box<dyn Job> + Sync>,
    pub pattern: CallPattern,
    pub threads_per_core: usize,
    /// If set, this row takes no samples, and shows the CPU use in those of the named row.
    pub cpu_of: Option<&'static str>,
    /// Whether the row is judged by its difference from the serial loop, and not against peers.
    pub too_short_to_share: bool,
    /// The pools that can run the job.
    pub pools: &'static [&'static str],
}

impl Row {
    pub fn new<J: Job + 'static>(name: &str, job: impl Fn() -> J + Sync + 'static) -> Self {
        Self {
            name: name.into(),
            job: Box::new(move || Box::new(job())),
            pattern: CallPattern::BackToBack,
            threads_per_core: 1,
            cpu_of: None,
            too_short_to_share: false,
            pools: &USUAL,
        }
    }

    /// `items` items of `steps` multiplies each.
    fn even(name: &str, items: usize, steps: u32) -> Self {
        Self::new(name, move || Work::new(vec![steps; items]))
    }

    /// `items` items, of `steps(index)` multiplies.
    fn uneven(name: &str, items: usize, steps: impl Fn(usize) -> u32 + Sync + 'static) -> Self {
        Self::new(name, move || Work::new((0..items).map(&steps).collect()))
    }

    /// 1,000 light items, but for the `heavy` ones.
    fn skewed(name: &str, heavy: impl Fn(usize) -> bool + Sync + 'static) -> Self {
        Self::uneven(
            name,
            1000,
            move |index| if heavy(index) { 24_000 } else { 20 },
        )
    }

    fn with_pattern(self, pattern: CallPattern) -> Self {
        Self { pattern, ..self }
    }

    fn only_on(self, pools: &'static [&'static str]) -> Self {
        Self { pools, ..self }
    }

    fn too_short_to_share(self) -> Self {
        Self {
            too_short_to_share: true,
            ..self
        }
    }

    fn listing(&self) -> harness::Row {
        let mut listing = harness::Row {
            cpu_of: self.cpu_of,
            too_short_to_share: self.too_short_to_share,
            caller_sleeps: matches!(self.pattern, CallPattern::AfterSleep(_)),
            ..harness::Row::new(&self.name, self.pools)
        };
        listing
            .pools
            .extend(self.too_short_to_share.then_some(SERIAL_C));
        listing
    }
}

pub fn all_rows() -> impl Iterator<Item = Row> {
    SUITES.iter().flat_map(|(_, rows, _)| rows())
}

/// The suites, as the harness needs to know them.
pub fn listing() -> Vec<Suite> {
    let suite = |(name, rows, chart): (_, Rows, _)| Suite {
        name,
        rows: rows().iter().map(Row::listing).collect(),
        chart,
    };
    SUITES.map(suite).into()
}
