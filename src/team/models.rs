//! loom models of one team. loom reports a data race, a wrong count, or a deadlock.

use std::sync::atomic::AtomicU32;
use std::sync::Arc;

use loom::cell::UnsafeCell;

use super::{Config, Lifeline, Panic, Request, Spin, Staffing, Task, Team};
use crate::sync::{lock, model, spawn, Condvar, Mutex, Thread};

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

fn team_with(threads: usize, cores: usize, staffing: Staffing) -> Arc<Team> {
    static WORD: AtomicU32 = AtomicU32::new(0);
    Arc::new(Team::new(Config {
        threads,
        cores,
        spin: Spin {
            longest: 0,
            shortest: 0,
        },
        staffing,
        lifeline: Lifeline {
            word: &WORD,
            value: 0,
        },
    }))
}

fn team(threads: usize, cores: usize) -> Arc<Team> {
    let staffing = Staffing::Own {
        name: String::new(),
        stack_size: 0,
        prepare: Box::new(|_| ()),
    };
    team_with(threads, cores, staffing)
}

/// Each model gives each of its callers a slot of its own.
fn run(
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
    };
    // SAFETY: as above.
    unsafe { team.run(slot, request) }
}

fn count(team: &Team, slot: Option<usize>, items: usize) {
    let counters = Counters::new(items);
    run(team, slot, items, |index| _ = counters.bump(index)).unwrap();
    counters.check();
}

fn meet(team: &Team, slot: Option<usize>, threads: usize) {
    let meeting = Meeting::of(threads);
    run(team, slot, threads, |_| meeting.arrive()).unwrap();
}

#[test]
fn a_job_is_published_joined_and_finished() {
    model(3, || {
        let team = team(2, 2);
        // A worker that is late for the first job must take nothing of the second by its plan.
        count(&team, Some(0), 2);
        count(&team, Some(0), 4);
    });
}

#[test]
fn each_item_is_claimed_or_stolen_once() {
    model(3, || count(&team(2, 2), Some(0), 6));
    model(2, || count(&team(3, 3), Some(0), 4));
}

#[test]
fn a_worker_that_is_going_to_sleep_is_woken() {
    model(3, || {
        let team = team(2, 2);
        count(&team, Some(0), 2);
        meet(&team, Some(0), 2);
    });
}

#[test]
fn a_woken_worker_wakes_the_next() {
    model(1, || {
        let team = team(3, 3);
        count(&team, Some(0), 2);
        meet(&team, Some(0), 3);
    });
}

#[test]
fn surplus_workers_come_to_a_job_that_lasts() {
    model(1, || {
        let team = team(3, 1);
        count(&team, Some(0), 2);
        meet(&team, Some(0), 3);
    });
}

#[test]
fn each_of_two_callers_gets_a_worker() {
    for other_slot in [Some(1), None] {
        model(1, move || {
            let (team, meeting) = (team(3, 3), Arc::new(Meeting::of(4)));
            let call = |slot| {
                let (team, meeting) = (team.clone(), meeting.clone());
                move || run(&team, slot, 2, |_| meeting.arrive()).unwrap()
            };
            let other = in_thread(call(other_slot));
            call(Some(0))();
            other.join();
        });
    }
}

#[test]
fn overflowing_callers_do_not_hide_each_others_jobs() {
    model(2, || {
        let team = team(2, 2);
        let shared = team.clone();
        let other = in_thread(move || count(&shared, None, 2));
        meet(&team, None, 2);
        other.join();
    });
}

#[test]
fn a_panic_ends_the_job_and_not_the_next() {
    model(2, || {
        let team = team(2, 2);
        let panics = |index| assert!(index != 2 || std::panic::resume_unwind(Box::new(index)));
        let payload = run(&team, Some(0), 4, panics).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&2_usize));
        count(&team, Some(0), 2);
    });
}

#[test]
fn a_lent_worker_that_is_leaving_is_asked_for_again() {
    model(2, || {
        let team = team_with(
            2,
            2,
            Staffing::Lent(Arc::new(|errand| _ = in_thread(|| errand.run()))),
        );
        count(&team, Some(0), 2);
        meet(&team, Some(0), 2);
    });
}
