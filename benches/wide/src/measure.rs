//! Running one scenario on one machine, and summing up its calls.

use std::cell::Cell;
use std::rc::Rc;

use forkpool::__instrumented::Machine;

use crate::scenarios::{Program, Scenario};
use crate::simulation::{Counts, Simulation, ThreadCounts};
use crate::times::MISS;

/// Calls are counted only after this many, and this many nanoseconds. By then the threads have started,
/// the cost of an item is known, and the workers that are not needed have gone to sleep.
const WARM_UP_CALLS: usize = 6;
const WARM_UP_TIME: u64 = 1_200_000;
const COUNTED_CALLS: usize = 9;

/// The median and the maximum of a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    pub median: usize,
    pub most: usize,
}

impl Spread {
    fn of(values: impl Iterator<Item = usize>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_unstable();
        Self {
            median: values.get(values.len() / 2).copied().unwrap_or(0),
            most: values.last().copied().unwrap_or(0),
        }
    }
}

/// One scenario on one machine. Each figure is for one call and the gap after it.
#[derive(Debug, PartialEq, Eq)]
pub struct Row {
    pub scenario: &'static str,
    pub cores: usize,
    /// The shared 64-byte lines that one thread uses. A line is shared if a second thread has ever used it.
    pub caller_touches: Spread,
    /// How many of those it writes.
    pub caller_writes: Spread,
    /// The same two, for the workers that touch any.
    pub worker_touches: Spread,
    pub worker_writes: Spread,
    /// The most threads that write any one line.
    pub writers: Spread,
    /// The threads, callers included, that run an item or a task.
    pub taking_part: Spread,
    /// The workers that are not asleep when the gap ends.
    pub awake: Spread,
    /// The workers that another thread wakes with a system call.
    pub woken: Spread,
    /// The longest chain of such wake-ups.
    pub wake_depth: Spread,
    /// The call's length in virtual time.
    pub nanos: Spread,
}

struct Call {
    counts: Counts,
    nanos: u64,
}

/// Starts the callers' calls together, and tells the first caller when all have returned.
#[derive(Default)]
struct Rounds {
    started: Cell<usize>,
    running: Cell<usize>,
    is_over: Cell<bool>,
}

impl Rounds {
    fn lead(&self, scenario: &Scenario, program: Program) -> Call {
        let machine = Simulation::current();
        (scenario.before)(program);
        machine.idle(0);
        machine.reset_counts();
        let start = machine.now();
        self.running.set(scenario.callers - 1);
        self.started.set(self.started.get() + 1);
        (scenario.call)(program);
        while self.running.get() > 0 {
            machine.idle(MISS);
        }
        let nanos = machine.now() - start;
        machine.idle(scenario.gap);
        let counts = machine.counts();
        Call { counts, nanos }
    }

    fn follow(&self, scenario: &Scenario, program: Program) {
        let mut done = 0;
        while !self.is_over.get() {
            if self.started.get() > done {
                (scenario.call)(program);
                Simulation::current().idle(0);
                self.running.set(self.running.get() - 1);
                done += 1;
            }
            Simulation::current().idle(MISS);
        }
    }
}

/// The life of the machine's first thread. The other callers get the next numbers, before any worker.
fn run_calls(scenario: &'static Scenario) -> Vec<Call> {
    let (machine, program) = (Simulation::current(), Program::new());
    forkpool::set_thread_count(machine.cores()).expect("the count is within the limit");
    let rounds = Rc::new(Rounds::default());
    for _ in 1..scenario.callers {
        let rounds = rounds.clone();
        machine.spawn(Box::new(move || rounds.follow(scenario, program)));
    }
    while rounds.started.get() < WARM_UP_CALLS || machine.now() < WARM_UP_TIME {
        rounds.lead(scenario, program);
    }
    let calls = (0..COUNTED_CALLS).map(|_| rounds.lead(scenario, program));
    let calls = calls.collect();
    rounds.is_over.set(true);
    forkpool::shutdown();
    calls
}

/// # Panics
///
/// If the simulated program panics or hangs.
pub fn measure(scenario: &'static Scenario, cores: usize) -> Row {
    let calls = Simulation::run(cores, move || run_calls(scenario));
    let calls = calls.unwrap_or_else(|_| panic!("'{}' failed on {cores} cores", scenario.name));
    let threads = || calls.iter().map(|call| &call.counts.threads);
    let callers = || threads().flat_map(|all| &all[..scenario.callers]);
    // Workers that sleep through a call would only bring the median down.
    let workers = || {
        let all = threads().flat_map(|all| &all[scenario.callers..]);
        all.filter(|worker| worker.lines.touched > 0)
    };
    let how_many = |first: usize, test: fn(&&ThreadCounts) -> bool| {
        Spread::of(threads().map(|all| all[first..].iter().filter(test).count()))
    };
    let deepest = |all: &Vec<ThreadCounts>| all.iter().map(|thread| thread.wake_depth).max();
    Row {
        scenario: scenario.name,
        cores,
        caller_touches: Spread::of(callers().map(|thread| thread.lines.touched)),
        caller_writes: Spread::of(callers().map(|thread| thread.lines.written)),
        worker_touches: Spread::of(workers().map(|thread| thread.lines.touched)),
        worker_writes: Spread::of(workers().map(|thread| thread.lines.written)),
        writers: Spread::of(calls.iter().map(|call| call.counts.most_writers)),
        taking_part: how_many(0, |thread| thread.has_worked),
        awake: how_many(scenario.callers, |thread| thread.is_awake),
        woken: how_many(scenario.callers, |thread| thread.wake_depth > 0),
        wake_depth: Spread::of(threads().filter_map(deepest)),
        nanos: Spread::of(calls.iter().map(|call| call.nanos as usize)),
    }
}
