//! A panic waits for the running tasks, reaches the caller, and leaves the pool usable.

use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::Arc;

use forkpool::{join, scope, set_thread_count};

use crate::shapes::{assert_tasks_have_width, pause, stolen_join, Event, Meeting, Shape};
use crate::support::*;

/// Unwinds without running the panic hook.
fn fail(number: usize) {
    resume_unwind(Box::new(number))
}

/// The number that `body` fails with.
#[track_caller]
fn failure<R>(body: impl FnOnce() -> R) -> usize {
    let payload = catch_unwind(AssertUnwindSafe(body)).err().expect("a panic");
    *payload.downcast().expect("the task's own payload")
}

isolated! {
    fn the_panic_of_any_task_reaches_the_caller() {
        for threads in [1, 2, 4] {
            set_thread_count(threads).unwrap();
            for (shape, bad) in Shape::ALL
                .into_iter()
                .flat_map(|s| [(s, 0), (s, 7), (s, 19)])
            {
                assert_eq!(
                    failure(|| shape.run(20, &|i| if i == bad {
                        fail(i)
                    })),
                    bad
                );
            }
            assert_tasks_have_width(threads);
        }
    }

    fn a_panic_waits_for_the_running_tasks() {
        set_thread_count(4).unwrap();
        for (shape, bad) in Shape::ALL.into_iter().flat_map(|s| [(s, 0), (s, 3)]) {
            let (meeting, ended) = (Meeting::of(4), AtomicUsize::new(0));
            let leaf = |i| {
                meeting.attend(shape);
                if i == bad {
                    fail(i);
                }
                (0..20).for_each(|_| pause());
                ended.fetch_add(1, SeqCst);
            };
            assert_eq!(failure(|| shape.run(4, &leaf)), bad);
            assert_eq!(ended.load(SeqCst), 3, "{shape:?}");
        }
    }

    fn a_panic_in_the_body_of_a_scope_waits_for_its_tasks() {
        set_thread_count(2).unwrap();
        let (started, ended) = (Event::default(), Event::default());
        let run = || {
            scope(|s| {
                s.spawn(|_| {
                    started.set();
                    (0..20).for_each(|_| pause());
                    ended.set();
                });
                started.wait("the task starts");
                fail(5);
            });
        };
        assert_eq!((failure(run), ended.is_set()), (5, true));
    }

    fn of_several_panics_one_reaches_the_caller_and_the_rest_are_dropped() {
        set_thread_count(4).unwrap();
        let token = Arc::new(());
        for shape in Shape::ALL {
            let meeting = Meeting::of(4);
            let leaf = |_| {
                meeting.attend(shape);
                resume_unwind(Box::new(token.clone()));
            };
            let payload = catch_unwind(AssertUnwindSafe(|| shape.run(4, &leaf))).unwrap_err();
            assert!(payload.is::<Arc<()>>());
            assert_eq!(Arc::strong_count(&token), 2, "{shape:?}");
        }
        assert_eq!(failure(|| stolen_join(|| fail(1), || fail(2))), 1);
    }

    fn a_panic_drops_the_other_closures_and_results() {
        let token = Arc::new(());
        for threads in [1, 2] {
            set_thread_count(threads).unwrap();
            let holding = || {
                let held = token.clone();
                move || held
            };
            failure(|| join(|| fail(0), holding()));
            failure(|| join(holding(), || fail(0)));
            failure(|| {
                scope(|s| {
                    for (i, task) in (0..1000).map(|i| (i, holding())).collect::<Vec<_>>() {
                        s.spawn(move |_| if i % 100 == 50 { fail(i) } else { drop(task()) });
                    }
                    token.clone()
                })
            });
            assert_eq!(Arc::strong_count(&token), 1);
        }
        failure(|| stolen_join(|| fail(0), || token.clone()));
        failure(|| stolen_join(|| token.clone(), || fail(0)));
        assert_eq!(Arc::strong_count(&token), 1);
    }

    fn a_task_may_catch_the_panic_of_its_inner_work() {
        set_thread_count(4).unwrap();
        for shape in Shape::ALL {
            shape.run(8, &|i| {
                assert_eq!(
                    failure(|| shape.run(8, &|j| if j == i {
                        fail(j)
                    })),
                    i
                );
                shape.assert_each_once(50);
            });
        }
    }

    fn tasks_run_while_their_caller_unwinds() {
        struct RunsTasks;
        impl Drop for RunsTasks {
            fn drop(&mut self) {
                assert_tasks_have_width(2);
            }
        }
        set_thread_count(2).unwrap();
        let run = || {
            let _local = RunsTasks;
            fail(3);
        };
        assert_eq!(failure(run), 3);
        assert_eq!(failure(|| stolen_join(|| (), run)), 3);
    }
}
