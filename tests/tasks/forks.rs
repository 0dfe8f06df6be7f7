//! A fork may come at any moment, and from inside a task.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use forkpool::{available_threads, join, no_pool, over, scope, set_thread_count, Pool};

use crate::shapes::{
    assert_tasks_have_width, meet_at_depth, pause, stolen_join, Event, Meeting, Shape,
};
use crate::support::*;

type Action<'a> = &'a (dyn Fn() + Sync);

/// A description, and a function that runs an action there.
type Place = (&'static str, fn(Action<'_>));

/// The places in parallel work from which a program can fork, on a pool of two threads.
const PLACES: [Place; 8] = [
    ("a first half, with the second stolen", |action| {
        let done = Event::default();
        stolen_join(|| then_set(action, &done), || done.wait("the action"));
    }),
    ("a stolen half", |action| _ = stolen_join(|| (), action)),
    ("a first half, with the second queued", |action| {
        with_the_worker_busy(&|| _ = join(action, || ()));
    }),
    ("a second half that was not stolen", |action| {
        with_the_worker_busy(&|| _ = join(|| (), action));
    }),
    ("the body of a scope whose task is running", |action| {
        let (started, done) = (Event::default(), Event::default());
        scope(|s| {
            s.spawn(|_| {
                started.set();
                done.wait("the action");
            });
            started.wait("the task starts");
            then_set(action, &done);
        });
    }),
    ("a spawned task on a worker", |action| {
        let done = Event::default();
        scope(|s| {
            s.spawn(|_| then_set(action, &done));
            done.wait("the action");
        });
    }),
    ("a spawned task on the caller", |action| {
        with_the_worker_busy(&|| scope(|s| s.spawn(|_| action())));
    }),
    ("a task that a waiting thread helps with", |action| {
        let (caller, both) = (thread_id(), Meeting::of(2));
        let inner = |_| {
            both.attend("the inner loop");
            (thread_id() == caller).then(action);
        };
        stolen_join(|| (), || over(0..2).for_each(inner));
    }),
];

fn then_set(action: Action<'_>, done: &Event) {
    action();
    done.set();
}

fn with_the_worker_busy(action: Action<'_>) {
    let done = Event::default();
    stolen_join(|| then_set(action, &done), || done.wait("the action"));
}

/// Forks, and returns in both processes. The parent first asserts that the child has aborted.
fn fork_and_leave(unwinds: bool, place: &str) {
    // SAFETY: the child only leaves the task, which is what is being tested. None of these calls
    // takes a pointer.
    unsafe {
        match libc::fork() {
            0 => {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                libc::alarm(20);
                unwinds.then(|| std::panic::resume_unwind(Box::new(())));
            }
            pid => assert_eq!(
                Child(pid).wait(),
                Ending::Signaled(libc::SIGABRT),
                "{place}"
            ),
        }
    }
}

isolated! {
    fn a_childs_thieves_reach_deep_joins() {
        set_thread_count(2).unwrap();
        meet_at_depth(30);
        in_child(|| meet_at_depth(30));
    }

    fn three_generations_have_the_full_width() {
        fn descend(generations: usize) {
            assert_tasks_have_width(8);
            if generations > 0 {
                in_child(|| descend(generations - 1));
            }
        }
        set_thread_count(8).unwrap();
        descend(3);
    }

    fn a_child_keeps_the_installed_pool_and_its_nesting() {
        set_thread_count(2).unwrap();
        let pool = Pool::builder().threads(4).nested(true).build().unwrap();
        pool.install(|| {
            assert_tasks_have_width(4);
            in_child(|| {
                assert_tasks_have_width(4);
                over(0..1).for_each(|_| assert_tasks_have_width(4));
            });
        });
    }

    fn a_child_runs_none_of_the_tasks_that_its_parent_had_queued() {
        static RAN: AtomicUsize = AtomicUsize::new(0);
        set_thread_count(2).unwrap();
        let (queued, forked) = (Event::default(), Event::default());
        let count = || _ = RAN.fetch_add(1, SeqCst);
        let hold = || {
            queued.set();
            forked.wait("the fork");
        };
        let queue = || {
            scope(|s| {
                (0..2000).for_each(|_| s.spawn(|_| count()));
                join(hold, count);
            });
        };
        std::thread::scope(|s| {
            s.spawn(|| with_the_worker_busy(&queue));
            queued.wait("the tasks are queued");
            in_child(|| {
                assert_tasks_have_width(2);
                forkpool::shutdown();
                assert_eq!(RAN.load(SeqCst), 0);
            });
            forked.set();
        });
        assert_eq!(RAN.load(SeqCst), 2001);
    }

    fn a_fork_at_any_moment_leaves_the_child_its_full_width() {
        static LEAVES: AtomicUsize = AtomicUsize::new(0);
        set_thread_count(3).unwrap();
        let done = Event::default();
        std::thread::scope(|s| {
            for _ in 0..2 {
                s.spawn(|| {
                    for shape in Shape::ALL.iter().cycle().take_while(|_| !done.is_set()) {
                        shape.run(300, &|_| _ = LEAVES.fetch_add(1, SeqCst));
                    }
                });
            }
            let check = |shape: Shape| {
                let inherited = LEAVES.load(SeqCst);
                shape.meet(3, || ());
                shape.assert_each_once(100);
                assert_eq!(LEAVES.load(SeqCst), inherited);
            };
            let shapes = Shape::ALL.repeat(10).into_iter();
            let mut endings = shapes.map(|shape| fork(|| check(shape)).wait());
            let failed = endings.find(|&ending| ending != Ending::Exited(0));
            done.set();
            assert_eq!(failed, None);
        });
    }

    fn the_child_of_a_task_runs_its_own_tasks_inline() {
        set_thread_count(2).unwrap();
        let other = Pool::new(3).unwrap();
        for (place, run) in PLACES {
            let check = || {
                assert_eq!(available_threads(), 1);
                Shape::each(Shape::assert_inline);
                other.install(|| Shape::each(Shape::assert_inline));
                assert_eq!(thread_ids().len(), 1);
            };
            run(&|| assert_eq!(fork(check).wait(), Ending::Exited(0), "{place}"));
        }
        assert_tasks_have_width(2);
    }

    fn the_child_of_a_task_aborts_with_one_line_if_it_leaves_the_task() {
        set_thread_count(2).unwrap();
        let line =
            "forkpool: a task forked and returned in the child; it must exec or _exit there\n";
        for (place, run) in PLACES {
            for unwinds in [false, true] {
                let (ending, printed) = fork_capturing(|| run(&|| fork_and_leave(unwinds, place)));
                assert_eq!((ending, &*printed), (Ending::Exited(0), line), "{place}");
            }
        }
    }

    fn the_child_of_a_first_half_does_not_run_the_second() {
        set_thread_count(2).unwrap();
        let (ending, printed) = fork_capturing(|| {
            // SAFETY: the bytes are readable.
            let say = || _ = unsafe { libc::write(1, b"ran\n".as_ptr().cast(), 4) };
            with_the_worker_busy(&|| _ = join(|| fork_and_leave(false, "the first half"), say));
        });
        assert_eq!(
            (ending, printed.matches("ran\n").count()),
            (Ending::Exited(0), 1)
        );
    }

    fn the_child_of_a_task_that_was_running_inline_carries_on() {
        set_thread_count(2).unwrap();
        for shape in Shape::ALL {
            let (guard, pid) = (no_pool(), AtomicUsize::new(usize::MAX));
            // SAFETY: the process has no other thread that the child could miss.
            let fork = || pid.store(unsafe { libc::fork() } as usize, SeqCst);
            shape.run(4, &|i| if i == 1 { fork() } else { pause() });
            drop(guard);
            match pid.into_inner() {
                0 => {
                    let whole = std::panic::catch_unwind(|| shape.meet(2, || ())).is_ok();
                    // SAFETY: `_exit` takes no pointers.
                    unsafe { libc::_exit((!whole).into()) }
                }
                pid => assert_eq!(Child(pid as _).wait(), Ending::Exited(0), "{shape:?}"),
            }
        }
    }

    fn after_a_fork_that_runs_no_hooks_a_join_runs_inline_and_allocates_nothing() {
        if gvisor_lacks("memory that a fork wipes") {
            return;
        }
        set_thread_count(3).unwrap();
        assert_tasks_have_width(3);
        // SAFETY: with only a signal as its flags, `clone` is `fork`. The child takes no lock.
        unsafe {
            match libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) {
                0 => {
                    let (before, caller, here) =
                        (Counting::calls(), thread_id(), AtomicUsize::new(0));
                    let count = |_| _ = here.fetch_add((thread_id() == caller).into(), SeqCst);
                    Shape::JoinTree.run(16, &count);
                    Shape::NestedLoops.run(16, &count);
                    libc::_exit(((here.into_inner(), Counting::calls()) != (32, before)).into());
                }
                pid => assert_eq!(Child(pid as _).wait(), Ending::Exited(0)),
            }
        }
    }
}
