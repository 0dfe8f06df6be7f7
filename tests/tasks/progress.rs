//! A task that is ready while a thread is idle gets run, even if its owner is blocked.

use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use forkpool::{join, over, scope, set_thread_count, Pool};

use crate::shapes::{assert_tasks_have_width, meet_at_depth, stolen_join, Event, Meeting, Shape};
use crate::support::*;

isolated! {
    fn eight_threads_take_part() {
        set_thread_count(8).unwrap();
        assert_tasks_have_width(8);
    }

    fn eight_threads_take_part_when_each_starts_asleep() {
        let builder = Pool::builder().threads(8).spin_time(Duration::ZERO);
        builder.build_global().unwrap();
        for shape in Shape::ALL.repeat(3) {
            std::thread::sleep(Duration::from_millis(3));
            shape.meet(8, || ());
        }
    }

    fn eight_threads_take_part_when_tasks_come_late_in_a_call() {
        set_thread_count(8).unwrap();
        for shape in Shape::ALL {
            let late = || {
                std::thread::sleep(Duration::from_millis(20));
                shape.meet(8, || ());
            };
            join(late, || ());
            stolen_join(|| (), late);
        }
    }

    fn eight_threads_take_part_in_code_that_has_only_ever_been_quick() {
        set_thread_count(8).unwrap();
        for shape in [Shape::JoinTree, Shape::FlatScope, Shape::SpawnChain] {
            (0..2000).for_each(|_| shape.run(8, &|_| ()));
            shape.meet(8, || ());
        }
    }

    fn the_halves_of_a_join_may_talk_to_each_other() {
        set_thread_count(2).unwrap();
        let ((ask, questions), (answer, answers)) = (sync_channel(0), sync_channel(0));
        let (total, ()) = join(
            move || {
                (0..100)
                    .map(|i| ask.send(i).map(|()| answers.recv().unwrap()))
                    .sum()
            },
            move || {
                questions
                    .iter()
                    .for_each(|i: u32| answer.send(2 * i).unwrap())
            },
        );
        assert_eq!(Ok(9900), total);
    }

    fn the_halves_of_a_join_meet_however_deep_it_lies() {
        set_thread_count(2).unwrap();
        (0..40).for_each(meet_at_depth);
    }

    fn a_scope_may_wait_for_its_own_task() {
        set_thread_count(2).unwrap();
        let ran = Event::default();
        scope(|s| {
            s.spawn(|_| ran.set());
            ran.wait("the task runs");
        });
    }

    fn a_worker_that_comes_free_finds_a_task_whose_owner_is_blocked() {
        set_thread_count(2).unwrap();
        let (pushed, ran) = (Event::default(), Event::default());
        let blocked = || {
            pushed.set();
            ran.wait("the worker comes back");
        };
        stolen_join(
            || join(blocked, || ran.set()),
            || pushed.wait("the task is pushed"),
        );
    }

    fn the_halves_of_each_of_many_callers_may_talk() {
        const CALLERS: usize = 12;
        set_thread_count(CALLERS + 1).unwrap();
        let meeting = Meeting::of(2 * CALLERS);
        std::thread::scope(|callers| {
            for _ in 0..CALLERS {
                callers.spawn(|| join(|| meeting.attend("a"), || meeting.attend("b")));
            }
        });
    }

    fn a_thread_that_waits_for_a_half_helps_with_it() {
        set_thread_count(2).unwrap();
        for shape in Shape::ALL {
            stolen_join(|| (), || shape.meet(2, || ()));
        }
    }

    fn a_thread_that_waits_for_a_scope_helps_with_its_tasks() {
        set_thread_count(2).unwrap();
        for shape in Shape::ALL {
            let taken = Event::default();
            scope(|s| {
                s.spawn(|_| {
                    taken.set();
                    shape.meet(2, || ());
                });
                taken.wait("a worker takes the task");
            });
        }
    }

    fn a_thread_that_waits_for_a_nested_loop_helps_with_its_items() {
        set_thread_count(2).unwrap();
        for shape in Shape::ALL {
            let (caller, both) = (thread_id(), Meeting::of(2));
            over(0..2).nested().for_each(|_| {
                both.attend("the outer loop");
                if thread_id() != caller {
                    shape.meet(2, || ());
                }
            });
        }
    }

    fn threads_that_wait_for_each_other_in_turn_all_help_the_last() {
        set_thread_count(3).unwrap();
        for shape in Shape::ALL {
            let started = Event::default();
            let last = || {
                started.set();
                shape.meet(3, || ());
            };
            stolen_join(
                || started.wait("the third thread starts"),
                || stolen_join(|| (), last),
            );
        }
    }

    /// Offers tasks at random moments around the one at which workers go to sleep. A wake-up that is
    /// lost leaves a meeting short of a thread.
    fn no_wake_up_is_lost() {
        let mut random = Random::new(12);
        for (threads, spin) in [(2, 0), (2, 20), (3, 0), (3, 20), (5, 5)] {
            let spin = Duration::from_micros(spin);
            let pool = Pool::builder()
                .threads(threads)
                .spin_time(spin)
                .build()
                .unwrap();
            let started = Instant::now();
            for shape in Shape::ALL.repeat(500) {
                let idle_until = Instant::now() + Duration::from_nanos(random.below(60_000) as u64);
                while Instant::now() < idle_until {}
                pool.install(|| shape.meet(2 + random.below(threads - 1), || ()));
                if started.elapsed() > Duration::from_millis(800) {
                    break;
                }
            }
        }
    }
}
