//! A waiter costs the pool no thread, and the spare that stands in for it breaks no other promise.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{mpsc, Arc, Barrier, Mutex};
use std::thread::{self, sleep};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::support::{
    address_space_in_use, isolated, set_limit, thread_ids, wait_until, wait_until_quiet,
};
use crate::{all_threads_meet, builder, pool};

/// Long enough for a spare to start, if one were going to.
const A_WHILE: Duration = Duration::from_millis(300);

/// Runs `task` on a second thread, while this one waits for it.
fn beside_a_waiter(task: impl FnOnce() + Send) {
    let stolen = Barrier::new(2);
    let second = || {
        stolen.wait();
        task();
    };
    rayon::join(|| stolen.wait(), second);
}

fn spawned<R: Send + 'static>(job: impl FnOnce() -> R + Send + 'static) -> mpsc::Receiver<R> {
    let (sender, receiver) = mpsc::channel();
    rayon::spawn(move || _ = sender.send(job()));
    receiver
}

fn await_a_job() {
    spawned(|| ()).recv().unwrap();
}

/// Whether a job starts while one thread of `pool` waits and the other is blocked.
fn has_a_spare(pool: &ThreadPool) -> bool {
    let mut has_run = false;
    pool.install(|| beside_a_waiter(|| has_run = spawned(|| ()).recv_timeout(A_WHILE).is_ok()));
    has_run
}

isolated! {
    fn an_item_may_block_on_any_kind_of_queued_work() {
        for caller_works in [false, true] {
            let pool = builder(2).caller_works(caller_works).build().unwrap();
            pool.install(|| beside_a_waiter(await_a_job));
            let await_a_call = || thread::scope(|scope| _ = scope.spawn(|| pool.install(|| ())));
            pool.install(|| beside_a_waiter(await_a_call));
            let (sender, receiver) = mpsc::channel();
            pool.scope(|outer| {
                beside_a_waiter(move || {
                    outer.spawn(move |_| sender.send(()).unwrap());
                    receiver.recv().unwrap();
                });
            });
            pool.install(|| all_threads_meet(2));
        }
    }

    fn an_item_may_spin_until_a_task_of_an_outer_scope_has_run() {
        let has_run = AtomicBool::new(false);
        pool(2).scope(|outer| {
            beside_a_waiter(|| {
                outer.spawn(|_| has_run.store(true, SeqCst));
                while !has_run.load(SeqCst) {
                    std::hint::spin_loop();
                }
            });
        });
    }

    fn a_spares_job_may_block_on_queued_work_too() {
        fn chain(links: usize) {
            if links > 0 {
                rayon::in_place_scope(|_| spawned(move || chain(links - 1)).recv().unwrap());
            }
        }
        let pool = pool(4);
        pool.install(|| beside_a_waiter(|| beside_a_waiter(|| chain(3))));
    }

    fn a_spare_ends_when_there_is_nothing_left_for_it() {
        let pool = pool(2);
        pool.install(|| all_threads_meet(2));
        let before = thread_ids();
        assert!(has_a_spare(&pool));
        wait_until("the spare has ended", || thread_ids() == before);
    }

    fn a_job_that_blocks_on_the_waiters_lock_does_not_stop_the_waiter() {
        let (pool, lock) = (pool(2), Arc::new(Mutex::new(())));
        for _ in 0..20 {
            let done = pool.install(|| {
                let (_held, started) = (lock.lock().unwrap(), Arc::new(Barrier::new(2)));
                let (mut done, theirs) = (None, (lock.clone(), started.clone()));
                beside_a_waiter(|| {
                    done = Some(spawned(move || {
                        rayon::current_thread_index().unwrap();
                        theirs.1.wait();
                        drop(theirs.0.lock());
                    }));
                    started.wait();
                });
                // It has a turn and an index again.
                (0..9).par_bridge().for_each(|_| assert!(rayon::current_thread_index() < Some(2)));
                done.unwrap()
            });
            done.recv().unwrap();
        }
    }

    fn no_more_tasks_than_the_count_run_at_once_and_each_has_its_own_index() {
        static HELD: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static IS_COUNTED: Cell<bool> = const { Cell::new(false) });
        let work = |micros: u64| {
            THREADS.fetch_add(usize::from(!IS_COUNTED.replace(true)), SeqCst);
            let held = &HELD[rayon::current_thread_index().unwrap()];
            assert!(!held.swap(true, SeqCst), "two threads have one index");
            sleep(Duration::from_micros(micros));
            held.store(false, SeqCst);
        };
        let pool = pool(3);
        let call = |round: u64| match round % 3 {
            0 => pool.spawn(move || work(900)),
            1 => pool.scope(|scope| (0..4).for_each(|task| scope.spawn(move |_| work(task * 1500)))),
            _ => pool.install(|| (0..6_u64).into_par_iter().for_each(|item| work(item / 5 * 8000 + 300))),
        };
        thread::scope(|scope| {
            for caller in 0..5 {
                scope.spawn(move || (caller..60).for_each(call));
            }
        });
        assert!(THREADS.load(SeqCst) > 3, "no spare has run");
    }

    fn a_waiter_keeps_the_index_that_it_was_told() {
        pool(2).install(|| {
            let (index, mut asked) = (rayon::current_thread_index(), None);
            beside_a_waiter(|| {
                await_a_job();
                let receiver = spawned(rayon::current_thread_index);
                assert!(receiver.recv_timeout(2 * A_WHILE).is_err(), "both indices are in use");
                asked = Some(receiver);
            });
            assert_eq!(rayon::current_thread_index(), index);
            assert_ne!(asked.unwrap().recv().unwrap(), index);
        });
    }

    fn a_job_gets_the_index_of_an_item_that_is_blocked_on_it_and_has_not_asked() {
        pool(2).install(|| {
            let index = rayon::current_thread_index();
            beside_a_waiter(|| {
                assert_ne!(spawned(rayon::current_thread_index).recv().unwrap(), index);
                assert_ne!(rayon::current_thread_index(), index);
            });
            assert_eq!(rayon::current_thread_index(), index);
        });
    }

    fn a_waiter_whose_helper_keeps_its_index_gets_that_of_a_spare_that_is_blocked_on_it() {
        let (pool, lock) = (pool(2), Arc::new(Mutex::new(())));
        pool.install(|| {
            let index = rayon::current_thread_index();
            beside_a_waiter(|| {
                let (_held, lock) = (lock.lock().unwrap(), lock.clone());
                beside_a_waiter(|| {
                    let (sender, receiver) = mpsc::channel();
                    rayon::spawn(move || drop((sender.send(()), lock.lock())));
                    receiver.recv().unwrap();
                });
                assert_ne!(rayon::current_thread_index(), index);
            });
        });
        pool.install(|| all_threads_meet(2));
    }

    fn an_index_that_only_finished_items_were_told_is_lent() {
        let stolen = Barrier::new(2);
        let ask = || (stolen.wait(), rayon::current_thread_index());
        let (_, (own, of_job)) = pool(2).join(ask, || (ask().1, spawned(rayon::current_thread_index).recv()));
        assert_ne!(own, of_job.unwrap());
    }

    fn a_pool_whose_threads_cannot_be_replaced_gets_no_spare_but_may_let_waiters_take_jobs() {
        let kinds: [fn(ThreadPoolBuilder) -> ThreadPool; 4] = [
            |builder| builder.start_handler(|_| ()).build().unwrap(),
            |builder| builder.exit_handler(|_| ()).build().unwrap(),
            |builder| {
                let spawn = |thread: rayon::ThreadBuilder| thread::Builder::new().spawn(|| thread.run()).map(drop);
                builder.spawn_handler(spawn).build().unwrap()
            },
            |builder| {
                let pool = builder.build().unwrap();
                pool.broadcast(|_| ());
                pool
            },
        ];
        for build in kinds {
            assert!(!has_a_spare(&build(builder(2))));
            build(builder(2).waiters_take_jobs(true)).install(|| beside_a_waiter(await_a_job));
        }
        assert!(!has_a_spare(&builder(2).use_current_thread().build().unwrap()));
        std::env::set_var("FORKPOOL_WAITERS_TAKE_JOBS", "1");
        kinds[0](builder(2)).install(|| beside_a_waiter(await_a_job));
    }

    fn a_busy_call_gets_no_spare_for_its_other_parts() {
        let (pool, threads) = (pool(2), Mutex::new(std::collections::HashSet::new()));
        let note = || _ = threads.lock().unwrap().insert(thread::current().id());
        pool.join(|| beside_a_waiter(|| (note(), sleep(A_WHILE / 6)).0), note);
        pool.broadcast(|_| note());
        assert_eq!(threads.into_inner().unwrap().len(), 2);
    }

    fn nor_does_a_scope_that_runs_outside_the_pool_unless_its_tasks_are_stalled() {
        let (pool, threads) = (pool(2), Mutex::new(std::collections::HashSet::new()));
        let note = || _ = threads.lock().unwrap().insert(thread::current().id());
        let (is_busy, has_run) = (Barrier::new(2), Barrier::new(2));
        pool.in_place_scope(|scope| {
            scope.spawn(|_| beside_a_waiter(|| (is_busy.wait(), note(), sleep(A_WHILE / 6)).2));
            is_busy.wait();
            scope.spawn(|_| note());
        });
        let lasting = Mutex::new(Vec::new());
        let pool_threads = thread_ids();
        pool.in_place_scope(|scope| {
            scope.spawn(|_| beside_a_waiter(|| _ = (is_busy.wait(), has_run.wait())));
            is_busy.wait();
            scope.spawn(|_| _ = has_run.wait());
        });
        wait_until("the spare has ended", || thread_ids().is_subset(&pool_threads));
        pool.broadcast(|_| lasting.lock().unwrap().push(thread::current().id()));
        let lasting = lasting.into_inner().unwrap();
        assert!(threads.into_inner().unwrap().iter().all(|it| lasting.contains(it)));
    }

    fn a_job_whose_spare_the_system_refuses_runs_later() {
        let pool = builder(2).stack_size(512 << 20).build().unwrap();
        pool.install(|| all_threads_meet(2));
        set_limit(libc::RLIMIT_AS as _, (address_space_in_use() + (256 << 20)) as _);
        let mut receiver = None;
        pool.install(|| {
            beside_a_waiter(|| {
                assert!(receiver.insert(spawned(|| ())).recv_timeout(A_WHILE).is_err());
            });
        });
        receiver.unwrap().recv().unwrap();
        pool.install(|| all_threads_meet(2));
    }

    fn waiters_and_workers_sleep_while_a_task_is_blocked() {
        let (wide, other) = (pool(8), pool(1));
        let quiet_and_then_busy = || (wait_until_quiet(), await_a_job()).0;
        wide.install(|| beside_a_waiter(|| beside_a_waiter(quiet_and_then_busy)));
        wide.install(|| beside_a_waiter(|| other.install(wait_until_quiet)));
        pool(2).install(|| beside_a_waiter(quiet_and_then_busy));
        wide.install(|| spawned(wait_until_quiet)).recv().unwrap();
    }
}
