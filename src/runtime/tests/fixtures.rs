//! What the models have in common: teams, calls on them, and memory that loom watches.

use std::ops::Range;
use std::sync::Arc;

use loom::cell::UnsafeCell;

use crate::fork::ForkGuard;
use crate::runtime::context::{run_serially, Context};
use crate::runtime::panic::Panic;
use crate::runtime::{
    Config, LoopBody, LoopOptions, LoopRequest, SpinTime, Team, ThreadConfig, ThreadSource,
};
use crate::schedule::Cost;
use crate::sync::atomic::Ordering::AcqRel;
use crate::sync::{
    allow_stale_loads, block_on, let_others_run, model, spawn, unexplored, wake_all, AtomicUsize,
    Thread,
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
            _ => block_on(self, false),
        }
    }
}

pub(crate) fn in_thread(body: impl FnOnce() + Send + 'static) -> Thread {
    spawn(Box::new(body)).unwrap()
}

pub(super) fn team_with(threads: usize, cores: usize, source: ThreadSource) -> Arc<Team> {
    Arc::new(Team::new(Config {
        threads,
        cores,
        spin: SpinTime {
            longest: 0,
            shortest: 0,
        },
        source,
        guard: ForkGuard::inert(),
    }))
}

pub(super) fn named_team(name: &'static str, threads: usize, cores: usize) -> Arc<Team> {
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

pub(super) fn team(threads: usize, cores: usize) -> Arc<Team> {
    named_team("", threads, cores)
}

/// A team whose executor runs each closure on a new thread.
pub(super) fn borrowing_team() -> Arc<Team> {
    team_with(
        2,
        2,
        ThreadSource::Executor(Arc::new(|work| _ = in_thread(work))),
    )
}

/// `team` is its last handle.
pub(super) fn stop(team: Arc<Team>) {
    let threads = team.threads();
    drop(team);
    threads.join();
}

/// How a loop is run.
#[derive(Clone, Copy)]
pub(super) struct Form {
    /// `None` for an extra slot. Each model gives each of its callers a slot of its own.
    pub slot: Option<usize>,
    pub cost: Option<Cost>,
    pub nests: bool,
}

/// A loop that has not run before takes every thread.
pub(super) const PARTITIONED: Form = Form {
    slot: Some(0),
    cost: None,
    nests: false,
};
pub(super) const SHORT: Form = Form {
    cost: Some(Cost::LEAST),
    ..PARTITIONED
};

pub(super) fn run(
    team: &Team,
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
        is_steady: false,
        nests: form.nests,
        options: &LoopOptions::DEFAULT,
    };
    let (slot, outer) = (
        form.slot.unwrap_or_else(|| team.lease_extra_slot()),
        Context::current(),
    );
    // SAFETY: the slot is this caller's.
    let result = run_serially(|| unsafe { team.run_loop(slot, &request, &outer) });
    if form.slot.is_none() {
        team.release_extra_slot(slot);
    }
    result.map(drop)
}

/// Runs a loop, and checks that each item ran once.
pub(super) fn count(team: &Team, form: Form, items: usize) {
    let counters = Counters::new(items);
    run(team, form, items, |index| _ = counters.bump(index)).unwrap();
    counters.check();
}

/// Runs a loop that ends only if `threads` threads are in it at once.
pub(super) fn meet(team: &Team, form: Form, threads: usize) {
    let meeting = Meeting::of(threads);
    run(team, form, threads, |_| meeting.arrive()).unwrap();
}

/// Explores `body`, on a team that has run `warm_up` loops of two items. Its workers are then at
/// their start or in the middle of a job, so `body` races with their going to sleep.
pub(super) fn on_team(
    preemptions: usize,
    build: fn() -> Arc<Team>,
    warm_up: usize,
    body: impl Fn(&Arc<Team>) + Send + Sync + 'static,
) {
    model(preemptions, move || {
        let team = unexplored(|| {
            let team = build();
            (0..warm_up).for_each(|_| count(&team, PARTITIONED, 2));
            team
        });
        body(&team);
        unexplored(|| stop(team));
    });
}

/// The same, for a model that would be too large if loads could see stale values.
pub(super) fn on_team_without_stale_loads(
    preemptions: usize,
    build: fn() -> Arc<Team>,
    warm_up: usize,
    body: fn(&Arc<Team>),
) {
    on_team(preemptions, build, warm_up, move |team| {
        allow_stale_loads(false);
        body(team);
    });
}

/// Starts the team's workers, and lets them all fall asleep, with none left watching.
pub(super) fn asleep(team: Arc<Team>) -> Arc<Team> {
    count(&team, PARTITIONED, 2);
    let sleep = &team.0.sleep;
    while sleep.sleepers(sleep.workers()).count() < sleep.workers().len() || !sleep.begin_watch() {
        let_others_run();
    }
    sleep.end_watch();
    team
}
