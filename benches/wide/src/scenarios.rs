//! The programs that are counted. Times are in nanoseconds.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use forkpool::__instrumented::Machine;
use forkpool::{indices, join, over, scope, Scope};

use crate::simulation::Simulation;

/// One call that a program makes again and again.
pub struct Scenario {
    pub name: &'static str,
    /// How many threads make the call at the same time.
    pub callers: usize,
    /// What each caller does before it, uncounted.
    pub before: fn(Program),
    pub call: fn(Program),
    /// The time between its end and what follows. The workers' doings in it count as the call's.
    pub gap: u64,
}

/// A scenario's view of its run.
#[derive(Clone, Copy)]
pub struct Program {
    /// The cost of an item is remembered for the whole process, so each run names its own call sites.
    site: usize,
}

impl Program {
    /// One whose loops have never run.
    pub fn new() -> Self {
        static NEXT_SITE: AtomicUsize = AtomicUsize::new(1);
        let site = NEXT_SITE.fetch_add(2, Relaxed);
        Self { site }
    }

    fn threads(self) -> usize {
        Simulation::current().cores()
    }

    fn run_loop(self, items: usize, nanos: impl Fn(usize) -> u64 + Sync) {
        let items = over(indices(items)).__foreign_task(self.site);
        items.for_each(|item| work(nanos(item)));
    }

    /// 20 µs for each thread.
    fn balanced(self) {
        self.run_loop(20 * self.threads(), |_| 1_000);
    }

    /// A balanced loop at another call site, which leaves every worker awake.
    fn wake_all(self) {
        let site = self.site + 1;
        Self { site }.balanced();
        Simulation::current().idle(SHORT_GAP);
    }

    /// 40 µs for each thread, half of it in the last sixteenth of the items.
    fn unbalanced(self) {
        let items = 32 * self.threads();
        self.run_loop(items, |item| match item < items / 16 * 15 {
            true => 667,
            false => 10_000,
        });
    }

    /// 500 items, which take 5 µs at 10 ns each.
    fn short(self, nanos: u64) {
        self.run_loop(500, |_| nanos);
    }

    fn tiny(self) {
        self.run_loop(100, |_| 3);
    }
}

fn work(nanos: u64) {
    Simulation::current().work(nanos);
}

/// A tree of joins whose leaves take 5 µs.
fn recurse(leaves: usize) {
    match leaves {
        1 => work(5_000),
        _ => _ = join(|| recurse(leaves / 2), || recurse(leaves - leaves / 2)),
    }
}

/// The same tree, in one scope: each task spawns its two halves.
fn spawn_halves(scope: &Scope<'_>, leaves: usize) {
    if leaves == 1 {
        return work(5_000);
    }
    for half in [leaves / 2, leaves - leaves / 2] {
        scope.spawn(move |scope| spawn_halves(scope, half));
    }
}

/// Workers spin through this gap.
const SHORT_GAP: u64 = 50_000;
/// After this one they are all asleep, and none is watching.
const LONG_GAP: u64 = 3_000_000;

const fn scenario(name: &'static str, gap: u64, call: fn(Program)) -> Scenario {
    Scenario {
        name,
        callers: 1,
        before: |_| (),
        call,
        gap,
    }
}

pub const BALANCED: &str = "balanced, then a gap";
pub const BALANCED_ASLEEP: &str = "balanced, from sleep";
pub const SHORT: &str = "5 µs, back to back";
pub const SHORT_AWAKE: &str = "5 µs, all awake";
pub const SHORT_ASLEEP: &str = "5 µs, from sleep";
pub const TINY: &str = "0.3 µs, back to back";
pub const TINY_ASLEEP: &str = "0.3 µs, from sleep";
pub const DEAR_AFTER_CHEAP: &str = "500 µs after 5 µs";
pub const DEAR_AND_CHEAP: &str = "500 µs and 5 µs in turn";
pub const FOUR_CALLERS: &str = "four callers, balanced";
pub const RECURSIVE_SCOPE: &str = "recursive scope";
pub const JOIN_STREAM: &str = "two-way joins, back to back";

pub static SCENARIOS: &[Scenario] = &[
    scenario(BALANCED, SHORT_GAP, Program::balanced),
    scenario("balanced, back to back", 0, Program::balanced),
    scenario(BALANCED_ASLEEP, LONG_GAP, Program::balanced),
    scenario(SHORT, 0, |program| program.short(10)),
    Scenario {
        before: Program::wake_all,
        ..scenario(SHORT_AWAKE, 0, |program| program.short(10))
    },
    scenario(SHORT_ASLEEP, LONG_GAP, |program| program.short(10)),
    scenario("5 µs, first call, from sleep", LONG_GAP, |_| {
        Program::new().short(10)
    }),
    scenario(TINY, 0, Program::tiny),
    scenario(TINY_ASLEEP, LONG_GAP, Program::tiny),
    scenario("unbalanced", SHORT_GAP, Program::unbalanced),
    Scenario {
        before: |program| (0..200).for_each(|_| program.short(10)),
        ..scenario(DEAR_AFTER_CHEAP, 0, |program| program.short(1_000))
    },
    Scenario {
        before: |program| program.short(10),
        ..scenario(DEAR_AND_CHEAP, 0, |program| program.short(1_000))
    },
    Scenario {
        callers: 4,
        ..scenario(FOUR_CALLERS, SHORT_GAP, Program::balanced)
    },
    Scenario {
        callers: 4,
        ..scenario("four callers, 5 µs", 0, |program| program.short(10))
    },
    scenario("recursive join", SHORT_GAP, |program| {
        recurse(8 * program.threads());
    }),
    scenario(RECURSIVE_SCOPE, SHORT_GAP, |program| {
        scope(|scope| spawn_halves(scope, 8 * program.threads()));
    }),
    scenario(JOIN_STREAM, 0, |_| recurse(2)),
];
