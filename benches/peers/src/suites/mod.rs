//! The rows of the tables. A suite is a module with a `rows` function, and a line in [`SUITES`].

mod kernels;
mod nesting;
mod programs;
pub mod sweep;
mod workloads;

use crate::jobs::{Job, Work};
use crate::pools::{CHILI, FORKPOOL_INLINE, FORKPOOL_RAW, FORTE, SERIAL_C};
use std::time::Duration;

pub struct Suite {
    pub name: &'static str,
    /// No two rows of any suites have the same name.
    pub rows: fn() -> Vec<Row>,
    /// Pools that each get a column with the subject's ratio to them, besides the best peer.
    pub baselines: &'static [&'static str],
}

/// The first is the default.
pub static SUITES: [Suite; 5] = [
    Suite {
        name: "programs",
        rows: programs::rows,
        baselines: &[],
    },
    Suite {
        name: "workloads",
        rows: workloads::rows,
        baselines: &[],
    },
    Suite {
        name: "nesting",
        rows: nesting::rows,
        baselines: &[FORKPOOL_INLINE],
    },
    Suite {
        name: "sweep",
        rows: sweep::rows,
        baselines: &[],
    },
    Suite {
        name: "kernels",
        rows: kernels::rows,
        baselines: &["rayon", FORKPOOL_RAW],
    },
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
    /// The pools that can run the job, if they are not the usual ones.
    pub pools: Option<&'static [&'static str]>,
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
            pools: None,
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
        Self {
            pools: Some(pools),
            ..self
        }
    }

    fn too_short_to_share(self) -> Self {
        Self {
            too_short_to_share: true,
            ..self
        }
    }

    pub fn runs_on(&self, pool: &str) -> bool {
        match self.pools {
            Some(pools) => pools.contains(&pool),
            None if pool == SERIAL_C => self.too_short_to_share,
            None => ![FORKPOOL_RAW, FORKPOOL_INLINE, CHILI, FORTE].contains(&pool),
        }
    }

    /// The name under which this row's samples are kept.
    pub fn sampled_as(&self) -> &str {
        self.cpu_of.unwrap_or(&self.name)
    }
}

pub fn all_rows() -> impl Iterator<Item = Row> {
    SUITES.iter().flat_map(|suite| (suite.rows)())
}
