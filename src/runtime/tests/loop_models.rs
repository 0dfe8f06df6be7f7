//! Models of whole loops.

use std::sync::Arc;

use super::fixtures::*;
use crate::runtime::ThreadSource;
use crate::schedule::Cost;
use crate::sync::{end_timed_sleeps, let_others_run, model, unexplored};

fn pair() -> Arc<ModelTeam> {
    team(2, 2)
}

const SECOND: Form = Form {
    is_second: true,
    ..PARTITIONED
};

#[test]
fn a_job_is_published_joined_and_finished() {
    on_team(3, pair, 0, |team| count(team, PARTITIONED, 2));
}

#[test]
fn a_worker_that_is_late_for_one_job_takes_nothing_of_the_next_by_its_partition() {
    on_team_without_stale_loads(3, pair, 0, |team| {
        count(team, PARTITIONED, 2);
        count(team, PARTITIONED, 4);
    });
}

#[test]
fn each_item_is_claimed_or_stolen_once() {
    on_team(2, pair, 0, |team| count(team, PARTITIONED, 6));
}

#[test]
fn a_worker_that_is_going_to_sleep_is_woken() {
    on_team_without_stale_loads(3, pair, 1, |team| meet(team, PARTITIONED, 2));
}

#[test]
fn a_short_loop_that_starts_as_the_watch_ends_gets_a_worker() {
    fn watched() -> Arc<ModelTeam> {
        let team = asleep(team(2, 1));
        count(&team, SHORT, 2);
        let_others_run();
        team
    }
    on_team(2, watched, 0, |team| {
        end_timed_sleeps();
        meet(team, SHORT, 2);
    });
}

#[test]
fn a_worker_that_is_going_to_sleep_is_stopped() {
    model(3, || {
        let team = pair();
        unexplored(|| count(&team, PARTITIONED, 2));
        stop(&team);
    });
}

#[test]
fn a_woken_worker_wakes_the_next() {
    on_team(
        1,
        || asleep(team(3, 3)),
        0,
        |team| meet(team, PARTITIONED, 3),
    );
}

#[test]
fn oversubscribed_workers_come_to_a_job_that_lasts() {
    on_team_without_stale_loads(
        1,
        || asleep(team(3, 1)),
        0,
        |team| meet(team, PARTITIONED, 3),
    );
}

#[test]
fn uninvited_workers_come_to_a_job_that_outlasts_its_estimate() {
    on_team(
        1,
        || asleep(team(3, 3)),
        0,
        |team| {
            let cost = Some(Cost::of(3, 2_000));
            meet(
                team,
                Form {
                    cost,
                    ..PARTITIONED
                },
                3,
            );
        },
    );
}

#[test]
fn a_second_caller_gets_a_second_worker() {
    fn beside_a_long_job(team: &Arc<ModelTeam>) {
        let [started, ending] = [3, 3].map(|threads| Arc::new(Meeting::of(threads)));
        let (shared, meetings) = (team.clone(), [started.clone(), ending.clone()]);
        let block = move |_| meetings.iter().for_each(|meeting| meeting.arrive());
        let other = unexplored(|| {
            let other = in_thread(move || run(&shared, PARTITIONED, 2, block).unwrap());
            started.arrive();
            other
        });
        meet(team, SECOND, 2);
        unexplored(|| (ending.arrive(), other.join()));
    }
    on_team_without_stale_loads(1, || team(3, 3), 0, beside_a_long_job);
    on_team_without_stale_loads(1, || crowded(team(3, 3)), 0, beside_a_long_job);
}

#[test]
fn callers_in_extra_slots_do_not_hide_each_others_loops() {
    on_team_without_stale_loads(
        1,
        || asleep(crowded(pair())),
        0,
        |team| {
            let shared = team.clone();
            let other = in_thread(move || count(&shared, SECOND, 2));
            meet(team, SECOND, 2);
            other.join();
        },
    );
}

#[test]
fn a_panic_ends_the_job_and_not_the_next() {
    fn panic_in(team: &ModelTeam, form: Form) {
        let panics = |index| {
            if index == 2 {
                std::panic::resume_unwind(Box::new(index));
            }
        };
        let payload = run(team, form, 4, panics).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&2_usize));
        unexplored(|| count(team, form, 2));
    }
    on_team_without_stale_loads(2, pair, 0, |team| panic_in(team, PARTITIONED));
    on_team_without_stale_loads(2, pair, 0, |team| panic_in(team, SHORT));
}

#[test]
fn a_borrowed_worker_that_is_leaving_is_asked_for_again() {
    on_team_without_stale_loads(2, borrowing_team, 1, |team| meet(team, PARTITIONED, 2));
    on_team_without_stale_loads(2, borrowing_team, 1, |team| meet(team, SHORT, 2));
}

#[test]
fn a_worker_that_joins_a_short_loop_takes_none_of_the_callers_items() {
    on_team(2, pair, 0, |team| count(team, SHORT, 3));
}

#[test]
fn the_long_runs_of_cheap_items_are_claimed_once() {
    on_team(2, pair, 0, |team| {
        let cost = Some(Cost::of(6, 1_200));
        count(
            team,
            Form {
                cost,
                ..PARTITIONED
            },
            6,
        );
    });
}

#[test]
fn a_worker_that_is_going_to_sleep_comes_to_a_short_loop_that_lasts() {
    on_team(2, pair, 1, |team| meet(team, SHORT, 2));
}

#[test]
fn the_next_worker_stands_in_for_one_that_was_refused() {
    on_team_without_stale_loads(
        1,
        || named_team("refused", 3, 3),
        1,
        |team| {
            meet(team, PARTITIONED, 2);
            assert_eq!(team.live_threads(), 2);
        },
    );
}

#[test]
fn a_loop_ends_though_no_worker_comes() {
    let alone = || team_with(2, 2, ThreadSource::Executor(Arc::new(std::mem::forget)));
    on_team(1, alone, 1, |team| {
        count(team, SHORT, 4);
        count(team, PARTITIONED, 4);
    });
}
