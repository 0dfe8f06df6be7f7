//! Sequences of different loops, as a real program runs them.
#![allow(unsafe_code)]

use super::{Job, Work};
use crate::pools::{Pool, Site};
use std::time::{Duration, Instant};

/// One loop of a [`Program`].
pub struct Step {
    site: usize,
    work: Work<0>,
}

impl Step {
    /// A loop of `items` items of `multiplies` each. Steps with the same `site` share their code.
    pub fn new(site: usize, items: usize, multiplies: u32) -> Self {
        Self::uneven(site, vec![multiplies; items])
    }

    /// A loop with an item for each number of `multiplies`.
    pub fn uneven(site: usize, multiplies: Vec<u32>) -> Self {
        assert!(site < SITES);
        let work = Work::new(multiplies);
        Self { site, work }
    }
}

/// The number of distinct call sites that a program can have.
pub const SITES: usize = 128;

/// A cycle of loops. One call runs the whole cycle.
pub struct Program {
    steps: Vec<Step>,
    serial_work: Duration,
    per_loop: bool,
}

impl Program {
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self {
            steps: steps.into_iter().collect(),
            serial_work: Duration::ZERO,
            per_loop: false,
        }
    }

    /// Has the caller compute for this long after each loop.
    pub fn with_serial_work(self, serial_work: Duration) -> Self {
        Self {
            serial_work,
            ..self
        }
    }

    /// Reports the mean time of a loop, in place of the time of the cycle.
    pub fn per_loop(self) -> Self {
        Self {
            per_loop: true,
            ..self
        }
    }
}

impl Job for Program {
    fn call(&mut self, pool: &mut Pool) {
        for step in &self.steps {
            run_at(step.site)(&step.work, pool, None);
            if !self.serial_work.is_zero() {
                let start = Instant::now();
                while start.elapsed() < self.serial_work {}
            }
        }
    }

    fn check(&mut self, pool: &mut Pool) -> bool {
        self.steps.iter().all(|Step { site, work }| {
            work.check_with(|results| run_at(*site)(work, pool, Some(results)))
        })
    }

    fn divisor(&self) -> usize {
        match self.per_loop {
            true => self.steps.len(),
            false => 1,
        }
    }
}

type Run = fn(&Work<0>, &mut Pool, Option<&mut [u64]>);

/// The copy of the loop that belongs to a call site.
fn run_at(site: usize) -> Run {
    fn run<const SITE: usize>(work: &Work<0>, pool: &mut Pool, results: Option<&mut [u64]>) {
        // SAFETY: the kernel's arrays are borrowed for the call.
        unsafe { pool.run_site(Site::<_, SITE>(work.kernel(results))) }
    }
    macro_rules! table {
        ($($row:literal)*) => { [$(table!($row; 0 1 2 3 4 5 6 7)),*] };
        ($row:literal; $($column:literal)*) => { [$(run::<{ 8 * $row + $column }>),*] };
    }
    static TABLE: [[Run; 8]; SITES / 8] = table!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    TABLE.as_flattened()[site]
}
