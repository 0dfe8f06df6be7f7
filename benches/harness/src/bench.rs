//! How a comparison describes itself.

use crate::Request;
use std::process::Command;

/// The pool that is the system's pthreadpool. Each `--library` runs the rows that it runs.
pub const PTHREADPOOL: &str = "pthreadpool";
/// Its name for the dynamic loader.
pub const SYSTEM_PTHREADPOOL: &str = "libpthreadpool.so.0";

/// Ends the name of the control column.
const CONTROL_SUFFIX: &str = " again";

pub struct Bench {
    /// The first is the default.
    pub suites: Vec<Suite>,
    /// In the order of the columns. The first is the default subject.
    pub pools: Vec<Pool>,
    /// The default measuring time of a sample.
    pub millis: usize,
    /// Builds the program that takes a sample, and returns it with its environment set. The
    /// request is then added to its arguments.
    pub command: fn(&Request) -> Result<Command, String>,
}

/// The rows of one table.
pub struct Suite {
    pub name: &'static str,
    /// No two rows of any suites have the same name.
    pub rows: Vec<Row>,
    pub chart: Chart,
}

#[derive(Clone, Copy)]
pub enum Chart {
    /// A tile for each row and pool.
    Grid,
    /// A bar for each row and pool.
    Bars,
    /// The grid, and the speed-up on the rows whose names start with this.
    GridAndSpeedUp(&'static str),
}

#[derive(Clone, Default)]
pub struct Row {
    pub name: String,
    /// The pools that can run it.
    pub pools: Vec<&'static str>,
    /// If set, this row takes no samples, and shows the CPU use in those of the named row.
    pub cpu_of: Option<&'static str>,
    /// Whether it is judged by its difference from the serial loop, and not against peers.
    pub too_short_to_share: bool,
    /// Whether the caller sleeps between calls, so that a peer that spins meanwhile does not count.
    pub caller_sleeps: bool,
}

impl Row {
    pub fn new(name: &str, pools: &[&'static str]) -> Self {
        Self {
            name: name.into(),
            pools: pools.into(),
            ..Self::default()
        }
    }

    pub(crate) fn runs_on(&self, pool: &Pool) -> bool {
        let name = match pool.library {
            Some(_) => PTHREADPOOL,
            None => pool_of(&pool.name),
        };
        self.pools.contains(&name)
    }

    /// The name under which this row's samples are kept.
    pub(crate) fn sampled_as(&self) -> &str {
        self.cpu_of.unwrap_or(&self.name)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The pool that `--subject` names.
    Subject,
    /// The subject measured a second time, to estimate the noise.
    Control,
    /// One of the ways to use forkpool, each of which gets its ratios.
    Ours,
    /// forkpool's last release. It has a ratio of its own, and so is never the best peer.
    Release,
    Serial,
    /// Shown for reference, and never ranked.
    Reference,
    Peer,
    /// A peer that does not count on one row.
    Unranked,
}

/// A column.
#[derive(Clone)]
pub struct Pool {
    pub name: String,
    pub role: Role,
    /// A pool that makes its user choose a schedule runs with each, and shows the best.
    pub schedules: &'static [&'static str],
    /// The pools to which it gets a ratio, besides the best peer and each `--library`.
    pub baselines: &'static [&'static str],
    /// The serial loop that it is held against, on a row too short to share.
    pub serial: &'static str,
    /// Whether it runs only when `--pools` asks for it.
    pub is_optional: bool,
    /// The path of a pool that `--library` added.
    pub library: Option<String>,
}

impl Pool {
    pub fn new(name: &str, role: Role) -> Self {
        Self {
            name: name.into(),
            role,
            schedules: &[],
            baselines: &[],
            serial: "serial",
            is_optional: false,
            library: None,
        }
    }

    pub fn ours(name: &str, baselines: &'static [&'static str]) -> Self {
        Self {
            baselines,
            ..Self::new(name, Role::Ours)
        }
    }

    pub fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }

    pub(crate) fn control(&self) -> Self {
        Self {
            name: format!("{}{CONTROL_SUFFIX}", self.name),
            role: Role::Control,
            ..self.clone()
        }
    }

    /// The names under which its samples are kept: its own, or `NAME/SCHEDULE` for each schedule.
    pub(crate) fn variants(&self) -> Vec<String> {
        if self.schedules.is_empty() {
            return vec![self.name.clone()];
        }
        let variant = |schedule| format!("{}/{schedule}", self.name);
        self.schedules.iter().map(variant).collect()
    }
}

/// The pool behind a column, or behind one of its variants.
pub(crate) fn pool_of(name: &str) -> &str {
    let name = name.split_once('/').map_or(name, |(pool, _)| pool);
    name.strip_suffix(CONTROL_SUFFIX).unwrap_or(name)
}
