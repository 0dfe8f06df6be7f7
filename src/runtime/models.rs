//! loom models of one team. loom reports a data race, a wrong count, or a deadlock.

mod orderings;

use std::sync::Arc;

use loom::cell::UnsafeCell;

use super::fixtures::{dismiss, new_team, own_threads};
use super::forecast_tests::plant;
use super::{Panic, Request, Task, Team, ThreadSource};
use crate::schedule::Outlook;
use crate::sync::{lock, model, spawn, unexplored, Condvar, Mutex, Thread};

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
pub(crate) struct Meeting(Mutex<usize>, Condvar);

impl Meeting {
    pub(crate) fn of(threads: usize) -> Self {
        Self(Mutex::new(threads), Condvar::new())
    }

    pub(crate) fn arrive(&self) {
        let mut missing = lock(&self.0);
        *missing -= 1;
        self.1.notify_all();
        while *missing > 0 {
            missing = self.1.wait(missing).unwrap();
        }
    }
}

pub(crate) fn in_thread(body: impl FnOnce() + Send + 'static) -> Thread {
    spawn("", 0, Box::new(body)).unwrap()
}

fn team_with(threads: usize, cores: usize, staffing: ThreadSource) -> Arc<Team> {
    Arc::new(new_team(threads, cores, 0, staffing))
}

fn team(threads: usize, cores: usize) -> Arc<Team> {
    named_team("", threads, cores)
}

fn named_team(name: &'static str, threads: usize, cores: usize) -> Arc<Team> {
    team_with(threads, cores, own_threads(name))
}

/// Each model gives each of its callers a slot of its own.
fn run(
    team: &Team,
    slot: Option<usize>,
    items: usize,
    task: impl Fn(usize) + Sync,
) -> Result<(), Panic> {
    run_as(Outlook::Unknown, team, slot, items, task)
}

fn run_as(
    outlook: Outlook,
    team: &Team,
    slot: Option<usize>,
    items: usize,
    task: impl Fn(usize) + Sync,
) -> Result<(), Panic> {
    let width = items.min(team.size());
    let seats = Counters::new(width);
    let body = |run: std::ops::Range<usize>, thread: super::Thread| {
        // Two threads with one index would race here.
        seats.bump(thread.index());
        run.for_each(&task);
    };
    let request = Request {
        task: Task::new(&body),
        items,
        width,
        spin_after: true,
        merges: false,
    };
    if outlook != Outlook::Unknown {
        plant(team, &request, outlook);
    }
    // SAFETY: as above.
    unsafe { team.run(slot, request) }
}

fn count(team: &Team, slot: Option<usize>, items: usize) {
    count_as(Outlook::Unknown, team, slot, items);
}

fn count_as(outlook: Outlook, team: &Team, slot: Option<usize>, items: usize) {
    let counters = Counters::new(items);
    run_as(outlook, team, slot, items, |index| _ = counters.bump(index)).unwrap();
    counters.check();
}

fn meet(team: &Team, slot: Option<usize>, threads: usize) {
    let meeting = Meeting::of(threads);
    run(team, slot, threads, |_| meeting.arrive()).unwrap();
}

/// Explores `body`, on a team that has run `warm_up` jobs of two items. Its workers are then at
/// their start or in the middle of a job, so `body` races with their going to sleep.
fn on_team(preemptions: usize, build: fn() -> Arc<Team>, warm_up: usize, body: fn(&Arc<Team>)) {
    model(preemptions, move || {
        let team = unexplored(|| {
            let team = build();
            (0..warm_up).for_each(|_| count(&team, Some(0), 2));
            team
        });
        body(&team);
        unexplored(|| dismiss(team));
    });
}

/// Starts the team's workers, and lets them all fall asleep.
fn asleep(team: Arc<Team>) -> Arc<Team> {
    count(&team, Some(0), 2);
    while !(1..team.size()).all(|worker| team.0.sleepers.contains(worker)) {
        loom::thread::yield_now();
    }
    team
}

#[test]
fn a_job_is_published_joined_and_finished() {
    on_team(3, || team(2, 2), 0, |team| count(team, Some(0), 2));
}

#[test]
fn a_worker_that_is_late_for_one_job_takes_nothing_of_the_next_by_its_plan() {
    on_team(
        1,
        || team(2, 2),
        0,
        |team| {
            [2, 4]
                .into_iter()
                .for_each(|items| count(team, Some(0), items))
        },
    );
}

#[test]
fn each_item_is_claimed_or_stolen_once() {
    on_team(2, || team(2, 2), 0, |team| count(team, Some(0), 6));
}

#[test]
fn a_worker_that_is_going_to_sleep_is_woken() {
    on_team(2, || team(2, 2), 1, |team| meet(team, Some(0), 2));
}

#[test]
fn a_worker_that_is_going_to_sleep_is_dismissed() {
    model(3, || {
        let team = team(2, 2);
        unexplored(|| count(&team, Some(0), 2));
        dismiss(team);
    });
}

#[test]
fn a_woken_worker_wakes_the_next() {
    on_team(2, || asleep(team(3, 3)), 0, |team| meet(team, Some(0), 3));
}

#[test]
fn surplus_workers_come_to_a_job_that_lasts() {
    on_team(2, || asleep(team(3, 1)), 0, |team| meet(team, Some(0), 3));
}

#[test]
fn a_second_caller_gets_a_second_worker() {
    fn beside_a_long_job(team: &Arc<Team>, slot: Option<usize>) {
        let [started, ending] = [3, 3].map(|threads| Arc::new(Meeting::of(threads)));
        let (shared, meetings) = (team.clone(), [started.clone(), ending.clone()]);
        let block = move |_| meetings.iter().for_each(|meeting| meeting.arrive());
        let other = unexplored(|| {
            let other = in_thread(move || run(&shared, Some(0), 2, block).unwrap());
            started.arrive();
            other
        });
        meet(team, slot, 2);
        unexplored(|| (ending.arrive(), other.join()));
    }
    on_team(1, || team(3, 3), 0, |team| beside_a_long_job(team, Some(1)));
    on_team(1, || team(3, 3), 0, |team| beside_a_long_job(team, None));
}

#[test]
fn overflowing_callers_do_not_hide_each_others_jobs() {
    on_team(
        1,
        || asleep(team(2, 2)),
        0,
        |team| {
            let shared = team.clone();
            let other = in_thread(move || count(&shared, None, 2));
            meet(team, None, 2);
            other.join();
        },
    );
}

#[test]
fn a_panic_ends_the_job_and_not_the_next() {
    on_team(
        2,
        || team(2, 2),
        0,
        |team| {
            let panics = |index| {
                if index == 2 {
                    std::panic::resume_unwind(Box::new(index));
                }
            };
            let payload = run(team, Some(0), 4, panics).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&2_usize));
            unexplored(|| count(team, Some(0), 2));
        },
    );
}

#[test]
fn a_lent_worker_that_is_leaving_is_asked_for_again() {
    let lent = || {
        team_with(
            2,
            2,
            ThreadSource::Lent(Arc::new(|errand| _ = in_thread(|| errand.run()))),
        )
    };
    on_team(1, lent, 1, |team| meet(team, Some(0), 2));
}

#[test]
fn a_worker_that_joins_a_brief_job_takes_none_of_the_callers_items() {
    on_team(
        2,
        || team(2, 2),
        0,
        |team| count_as(Outlook::Brief, team, Some(0), 3),
    );
}

#[test]
fn the_long_runs_of_an_even_job_are_claimed_once() {
    on_team(
        2,
        || team(2, 2),
        0,
        |team| count_as(Outlook::Even(0), team, Some(0), 6),
    );
}

#[test]
fn a_worker_that_is_going_to_sleep_comes_to_a_brief_job_that_lasts() {
    on_team(
        1,
        || team(2, 2),
        1,
        |team| {
            let meeting = Meeting::of(2);
            run_as(Outlook::Brief, team, Some(0), 2, |_| meeting.arrive()).unwrap();
        },
    );
}

#[test]
fn the_next_worker_stands_in_for_one_that_was_refused() {
    on_team(
        1,
        || named_team("refused", 3, 3),
        1,
        |team| {
            meet(team, Some(0), 2);
            assert_eq!(team.strength(), 2);
        },
    );
}

#[test]
fn a_brief_job_ends_though_no_worker_comes() {
    let unstaffed = || team_with(2, 2, ThreadSource::Lent(Arc::new(std::mem::forget)));
    on_team(1, unstaffed, 1, |team| {
        count_as(Outlook::Brief, team, Some(0), 4);
    });
}
