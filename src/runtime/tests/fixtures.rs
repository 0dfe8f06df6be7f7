//! What the models have in common: teams, calls on them, and memory that loom watches.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::time::Duration;

use loom::cell::UnsafeCell;

use crate::fork::ForkGuard;
use crate::runtime::context::Context;
use crate::runtime::panic::Panic;
use crate::runtime::{
    join_threads, run_as_caller, Config, Lease, LoopBody, LoopOptions, LoopRequest, SpinTime, Team,
    ThreadConfig, ThreadSource, FIXED_SLOTS,
};
use crate::schedule::tuning::LONGEST_NAP;
use crate::schedule::Cost;
use crate::sync::atomic::Ordering::AcqRel;
use crate::sync::{
    allow_stale_loads, block_on, model, sleep, spawn, unexplored, wake_all, AtomicUsize, Thread,
};
use crate::sys::thread::{Options, SignalMask};

/// Plain memory, which loom watches for unordered accesses.
pub(crate) struct Counters(Vec<UnsafeCell<usize>>);

// SAFETY: loom stops the model at an access that races.
unsafe impl Sync for Counters {}

impl Counters {
    pub(crate) fn new(count: usize) -> Self {
        Self((0..count).map(|_| UnsafeCell::new(0)).collect())
    }

    pub(crate) fn bump(&self, index: usize) -> usize {
        // SAFETY: as above.
        self.0[index].with_mut(|counter| unsafe { counter.replace(*counter + 1) })
    }

    /// Checks that each was bumped once.
    pub(crate) fn check(&self) {
        (0..self.0.len()).for_each(|index| assert_eq!(self.bump(index), 1));
    }
}

/// Blocks each arrival until all have come, so a worker that is never woken is a deadlock.
pub(crate) struct Meeting(AtomicUsize);

impl Meeting {
    pub(crate) fn of(threads: usize) -> Self {
        Self(AtomicUsize::new(threads))
    }

    pub(crate) fn arrive(&self) {
        match self.0.fetch_sub(1, AcqRel) {
            1 => wake_all(self),
            _ => block_on(self, None),
        }
    }
}

pub(crate) fn in_thread(body: impl FnOnce() + Send + 'static) -> Thread {
    spawn(Box::new(body)).unwrap()
}

/// Runs `here` on this thread, and `there` on a new one.
pub(crate) fn in_parallel<A, B: Send>(
    here: impl FnOnce() -> A,
    there: impl FnOnce() -> B + Send,
) -> (A, B) {
    let mut result = None;
    let body: Box<dyn FnOnce() + Send + '_> = Box::new(|| result = Some(there()));
    // SAFETY: only the lifetime changes. The thread is joined below, and a panic ends the execution.
    let body: Box<dyn FnOnce() + Send> = unsafe { std::mem::transmute(body) };
    let other = in_thread(body);
    let first = here();
    other.join();
    (first, result.unwrap())
}

/// Runs `first` and `second` on two threads, and then `check` with what they returned.
pub(crate) fn race<T: Sync + 'static, A: 'static, B: Send + 'static>(
    build: fn() -> T,
    first: fn(&T) -> A,
    second: fn(&T) -> B,
    check: fn(&T, A, B),
) {
    model(3, move || {
        let shared = build();
        let (first, second) = in_parallel(|| first(&shared), || second(&shared));
        check(&shared, first, second);
    });
}

/// One thread writes and then calls `give`. Another reads if `took` says so.
pub(crate) fn hands_over<T: Sync + 'static>(build: fn() -> T, give: fn(&T), took: fn(&T) -> bool) {
    model(3, move || {
        let (shared, written) = (build(), Counters::new(1));
        in_parallel(
            || (written.bump(0), give(&shared)),
            || took(&shared).then(|| written.check()),
        );
    });
}

/// A team, with the leases that a pool would keep between calls.
pub(super) struct ModelTeam {
    team: Arc<Team>,
    leases: Vec<Lease>,
}

impl ModelTeam {
    /// The lease of slot 0.
    pub(super) fn first_lease(&self) -> &Lease {
        &self.leases[0]
    }

    pub(super) fn new_lease(&self) -> Lease {
        Lease::new(self.team.clone())
    }
}

impl Deref for ModelTeam {
    type Target = Team;

    fn deref(&self) -> &Team {
        &self.team
    }
}

pub(super) fn team_with(threads: usize, cores: usize, source: ThreadSource) -> Arc<ModelTeam> {
    let team = Team::new(Config {
        threads,
        workers: threads - 1,
        cores,
        spin: SpinTime::DEFAULT.fixed(0),
        thread_source: source,
        work_source: None,
        guard: ForkGuard::inert(),
    });
    let leases = vec![Lease::new(team.clone())];
    Arc::new(ModelTeam { team, leases })
}

/// Takes all the fixed slots, so that each new lease is of an extra one.
pub(super) fn crowded(mut team: Arc<ModelTeam>) -> Arc<ModelTeam> {
    let leases = Vec::from_iter((1..FIXED_SLOTS).map(|_| team.new_lease()));
    Arc::get_mut(&mut team).unwrap().leases.extend(leases);
    team
}

pub(super) fn named_team(name: &'static str, threads: usize, cores: usize) -> Arc<ModelTeam> {
    let config = ThreadConfig {
        name: name.into(),
        options: Options {
            stack_size: 0,
            cpus: Default::default(),
            signal_mask: SignalMask::of_this_thread(),
            is_joined: true,
        },
        prepare: Box::new(|_| ()),
    };
    team_with(threads, cores, ThreadSource::Own(config))
}

pub(super) fn team(threads: usize, cores: usize) -> Arc<ModelTeam> {
    named_team("", threads, cores)
}

/// A team whose executor runs each closure on a new thread.
pub(super) fn borrowing_team() -> Arc<ModelTeam> {
    team_with(
        2,
        2,
        ThreadSource::Executor(Arc::new(|work| _ = in_thread(work))),
    )
}

pub(super) fn stop(team: &Team) {
    team.stop();
    join_threads(team);
}

/// How a loop is run.
#[derive(Clone, Copy)]
pub(super) struct Form {
    /// Whether its caller leases another slot than the first.
    pub is_second: bool,
    pub cost: Option<Cost>,
    pub nests: bool,
}

/// A loop that has not run before takes every thread.
pub(super) const PARTITIONED: Form = Form {
    is_second: false,
    cost: None,
    nests: false,
};
pub(super) const SHORT: Form = Form {
    cost: Some(Cost::LEAST),
    ..PARTITIONED
};

pub(super) fn run(
    team: &ModelTeam,
    form: Form,
    items: usize,
    task: impl Fn(usize) + Sync,
) -> Result<(), Panic> {
    let width = items.min(team.size());
    let indices = Counters::new(width);
    let body = |run: Range<usize>, thread: crate::Thread| {
        // Two threads with one index would race here.
        indices.bump(thread.index());
        run.for_each(&task);
    };
    let request = LoopRequest {
        body: LoopBody::new(&body),
        items,
        width,
        cost: form.cost,
        nests: form.nests,
        options: &LoopOptions::DEFAULT,
    };
    let second = form.is_second.then(|| team.new_lease());
    let lease = second.as_ref().unwrap_or(team.first_lease());
    Context::with(|outer| {
        let run = || lease.enter(|caller| run_as_caller(caller, &request, outer));
        outer.serial().run(run).map(drop)
    })
}

/// Runs a loop, and checks that each item ran once.
pub(super) fn count(team: &ModelTeam, form: Form, items: usize) {
    let counters = Counters::new(items);
    run(team, form, items, |index| _ = counters.bump(index)).unwrap();
    counters.check();
}

/// Runs a loop that ends only if `threads` threads are in it at once.
pub(super) fn meet(team: &ModelTeam, form: Form, threads: usize) {
    let meeting = Meeting::of(threads);
    run(team, form, threads, |_| meeting.arrive()).unwrap();
}

/// Explores `body`, on a team that has run `warm_up` loops of two items. Its workers are then at
/// their start or in the middle of a job, so `body` races with their going to sleep.
pub(super) fn on_team(
    preemptions: usize,
    build: fn() -> Arc<ModelTeam>,
    warm_up: usize,
    body: impl Fn(&Arc<ModelTeam>) + Send + Sync + 'static,
) {
    model(preemptions, move || {
        let team = unexplored(|| {
            let team = build();
            (0..warm_up).for_each(|_| count(&team, PARTITIONED, 2));
            team
        });
        body(&team);
        unexplored(|| stop(&team));
    });
}

/// The same, for a model that would be too large if loads could see stale values.
pub(super) fn on_team_without_stale_loads(
    preemptions: usize,
    build: fn() -> Arc<ModelTeam>,
    warm_up: usize,
    body: fn(&Arc<ModelTeam>),
) {
    on_team(preemptions, build, warm_up, move |team| {
        allow_stale_loads(false);
        body(team);
    });
}

/// Starts the team's workers, and lets them all fall asleep, with none left watching.
pub(super) fn asleep(team: Arc<ModelTeam>) -> Arc<ModelTeam> {
    count(&team, PARTITIONED, 2);
    await_quiet(&team);
    team
}

/// Returns when no worker is watching, and all the others have blocked.
pub(super) fn await_quiet(team: &Team) {
    loop {
        sleep(Duration::from_nanos(LONGEST_NAP));
        if !team.sleep.is_watched() {
            return;
        }
    }
}
