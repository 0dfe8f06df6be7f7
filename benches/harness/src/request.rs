//! How a process is asked for one sample, and how it answers.

use crate::samples::{self, Outcome};
use crate::sys;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

const FLAG: &str = "--sample";
/// Starts the line with the digest of a row's output, which every sample of that row must repeat.
pub(crate) const OUTPUT: &str = "output ";

pub struct Request {
    pub row: String,
    pub pool: String,
    /// One of the pool's schedules, or nothing.
    pub schedule: String,
    pub threads: usize,
    /// The measuring time.
    pub span: Duration,
    /// The path of a pool that `--library` added.
    pub library: Option<String>,
}

impl Request {
    /// The request of a program that was run with `--sample ROW POOL[/SCHEDULE] THREADS MILLIS`.
    ///
    /// # Panics
    ///
    /// If something else follows `--sample`.
    pub fn from_arguments() -> Option<Self> {
        let mut arguments = std::env::args_os().skip(1);
        arguments.next().filter(|first| first == FLAG)?;
        let request = Self::parse(arguments.map_while(|argument| argument.into_string().ok()));
        Some(request.expect("--sample takes ROW POOL[/SCHEDULE] THREADS MILLIS"))
    }

    fn parse(mut arguments: impl Iterator<Item = String>) -> Option<Self> {
        let (row, variant) = (arguments.next()?, arguments.next()?);
        let (pool, schedule) = variant.split_once('/').unwrap_or((&variant, ""));
        Some(Self {
            row,
            pool: pool.into(),
            schedule: schedule.into(),
            threads: arguments.next()?.parse().ok()?,
            span: Duration::from_millis(arguments.next()?.parse().ok()?),
            library: None,
        })
    }

    pub(crate) fn arguments(&self) -> [String; 5] {
        [
            FLAG.into(),
            self.row.clone(),
            format!("{}/{}", self.pool, self.schedule),
            self.threads.to_string(),
            self.span.as_millis().to_string(),
        ]
    }

    /// A process that has not finished by now hangs.
    pub fn limit(&self) -> Duration {
        Duration::from_secs(10) + self.span * 5
    }

    /// Has the row's output compared with that of its other samples. It precedes the answer.
    pub fn report_output(&self, output: impl Hash) {
        let mut hasher = DefaultHasher::new();
        output.hash(&mut hasher);
        println!("{OUTPUT}{:x}", hasher.finish());
    }

    /// Takes the sample under a watchdog, and prints it.
    pub fn answer(&self, measure: impl FnOnce() -> Outcome) {
        sys::watchdog(self.limit());
        println!("{}", samples::encode(&measure()));
    }
}
