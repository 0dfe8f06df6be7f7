//! Models of joins, scopes and nested loops.

use std::sync::Arc;

use super::fixtures::*;
use crate::runtime::context::Context;
use crate::sync::{end_timed_sleeps, let_others_run, lock, unexplored, Mutex};
use crate::{join, scope};

fn pair() -> Arc<ModelTeam> {
    team(2, 2)
}

/// Runs `body` as a task of `team`, so that the public functions use that.
fn in_task(team: &ModelTeam, body: impl FnOnce()) {
    let lease = team.first_lease();
    Context::with(|outer| lease.enter(|caller| caller.with_tasks(outer, |_| body())));
}

#[test]
fn each_half_runs_once_and_its_writes_reach_the_caller() {
    on_team(2, pair, 0, |team| {
        let counters = Counters::new(2);
        in_task(team, || _ = join(|| counters.bump(0), || counters.bump(1)));
        counters.check();
    });
}

#[test]
fn a_deque_grows_while_a_thief_searches_it() {
    on_team(2, pair, 0, |team| {
        let counters = Counters::new(3);
        let inner = || join(|| counters.bump(0), || counters.bump(1));
        in_task(team, || _ = join(inner, || counters.bump(2)));
        counters.check();
    });
}

#[test]
fn a_worker_that_is_going_to_sleep_takes_the_half_that_the_other_waits_for() {
    fn halves_meet(team: &Arc<ModelTeam>) {
        let meeting = Meeting::of(2);
        in_task(team, || _ = join(|| meeting.arrive(), || meeting.arrive()));
    }
    on_team_without_stale_loads(2, pair, 1, halves_meet);
    on_team_without_stale_loads(2, || asleep(pair()), 0, halves_meet);
    on_team_without_stale_loads(1, || asleep(team(2, 1)), 0, halves_meet);
    on_team_without_stale_loads(1, borrowing_team, 1, halves_meet);
}

#[test]
fn a_waiter_runs_the_descendants_of_its_stolen_half() {
    on_team_without_stale_loads(1, pair, 0, |team| {
        let [stolen, inner] = [(); 2].map(|()| Meeting::of(2));
        let second = || {
            stolen.arrive();
            join(|| inner.arrive(), || inner.arrive());
        };
        in_task(team, || _ = join(|| stolen.arrive(), second));
    });
}

#[test]
fn a_waiter_that_holds_a_lock_runs_no_other_task() {
    on_team_without_stale_loads(1, pair, 0, |team| {
        let (held, stolen) = (Mutex::new(()), Meeting::of(2));
        in_task(team, || {
            scope(|scope| {
                let _held = lock(&held);
                let second = || {
                    stolen.arrive();
                    scope.spawn(|_| drop(lock(&held)));
                    loom::thread::yield_now();
                };
                join(|| stolen.arrive(), second);
            });
        });
    });
}

#[test]
fn a_scope_ends_after_the_tasks_that_its_tasks_spawn() {
    on_team_without_stale_loads(2, pair, 0, |team| {
        let counters = Counters::new(2);
        in_task(team, || {
            scope(|scope| {
                scope.spawn(|scope| {
                    scope.spawn(|_| _ = counters.bump(1));
                    counters.bump(0);
                });
            });
        });
        counters.check();
    });
}

#[test]
fn a_task_is_found_in_a_scope_that_a_thief_has_passed_as_empty() {
    on_team_without_stale_loads(2, pair, 0, |team| {
        let meeting = Meeting::of(2);
        in_task(team, || {
            scope(|scope| {
                scope.spawn(|_| meeting.arrive());
                meeting.arrive();
            });
        });
    });
}

#[test]
fn the_caller_of_a_nested_loop_helps_with_a_workers_item() {
    on_team(1, pair, 0, |team| {
        let [outer, inner] = [(); 2].map(|()| Meeting::of(2));
        let item = |index| {
            outer.arrive();
            if index == 1 {
                crate::parallelize_1d(2, |_| inner.arrive());
            }
        };
        run(
            team,
            Form {
                nests: true,
                ..PARTITIONED
            },
            2,
            item,
        )
        .unwrap();
    });
}

#[test]
fn a_scope_waits_for_a_visitor_that_came_as_its_last_task_was_taken() {
    on_team_without_stale_loads(3, pair, 0, |team| {
        let counters = Counters::new(1);
        in_task(team, || {
            scope(|scope| scope.spawn(|_| _ = counters.bump(0)))
        });
        counters.check();
    });
}

#[test]
fn a_scope_counts_a_task_that_is_taken_from_a_lane_that_stays() {
    on_team_without_stale_loads(2, pair, 0, |team| {
        let counters = Counters::new(3);
        in_task(team, || {
            scope(|scope| {
                scope.spawn(|scope| {
                    scope.spawn(|_| _ = counters.bump(0));
                    counters.bump(1);
                });
                scope.spawn(|_| _ = counters.bump(2));
            });
            counters.check();
        });
    });
}

#[test]
fn a_scope_counts_the_task_of_a_thread_that_has_no_queue() {
    on_team_without_stale_loads(1, pair, 0, |team| {
        let counters = Counters::new(2);
        in_task(team, || {
            scope(|scope| {
                let spawn = |index: usize| {
                    let counters = &counters;
                    scope.spawn(move |_| _ = counters.bump(index));
                };
                in_parallel(|| spawn(0), || spawn(1));
            });
            counters.check();
        });
    });
}

/// Each of these ends only if a second thread takes its work.
const OFFERS: [fn(&Meeting); 2] = [
    |meeting| _ = join(|| meeting.arrive(), || meeting.arrive()),
    |meeting| {
        scope(|scope| {
            scope.spawn(|_| meeting.arrive());
            meeting.arrive();
        });
    },
];

#[test]
fn the_watch_ends_beside_a_blocked_task_and_that_tasks_next_work_is_taken() {
    for offer in OFFERS {
        on_team(2, pair, 0, move |team| {
            in_task(team, || {
                unexplored(|| await_quiet(team));
                offer(&Meeting::of(2));
            });
        });
    }
}

/// The worker has no core, so while there is a watcher, only that wakes it.
#[test]
fn work_that_is_offered_during_the_watchers_last_checks_is_taken() {
    for (offer, is_last) in OFFERS.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let oversubscribed = || team(2, 1);
        on_team(2, oversubscribed, 0, move |team| {
            in_task(team, || {
                unexplored(|| {
                    let_others_run();
                    if !is_last {
                        team.sleep.ensure_watcher();
                    }
                    assert!(team.sleep.is_watched());
                });
                end_timed_sleeps();
                offer(&Meeting::of(2));
            });
        });
    }
}
