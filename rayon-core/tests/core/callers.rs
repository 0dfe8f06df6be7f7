//! When an outside caller works as one of the global pool's threads, and when it does not.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;

use rayon::prelude::*;
use rayon::ThreadPoolBuilder;

use crate::support::{in_child, isolated, wait_until};
use crate::{all_threads_meet, builder, pool};

/// Builds a global pool whose callers work.
fn global(threads: usize) {
    std::env::set_var("FORKPOOL_CALLER_WORKS", "1");
    crate::global(threads);
}

fn runs_on_the_caller() -> bool {
    let caller = thread::current().id();
    rayon::join(|| thread::current().id() == caller, || ()).0
}

fn never_runs_on_the_caller() {
    assert!((0..100).all(|_| !runs_on_the_caller()));
    all_threads_meet(rayon::current_num_threads());
}

isolated! {
    fn the_caller_works_and_has_an_index_only_meanwhile() {
        global(3);
        assert_eq!(rayon::current_thread_index(), None);
        assert!(runs_on_the_caller());
        rayon::scope(|_| {
            assert_eq!(rayon::current_thread_index(), Some(0));
            assert!(rayon::yield_now().is_some() && rayon::yield_local().is_some());
        });
        assert!(std::panic::catch_unwind(|| rayon::scope(|_| panic!())).is_err());
        assert_eq!((rayon::current_thread_index(), rayon::yield_now()), (None, None));
        assert!(runs_on_the_caller());
    }

    fn the_caller_works_again_after_a_thread_has_had_its_place() {
        global(2);
        for _ in 0..10 {
            let (sender, receiver) = mpsc::channel();
            rayon::spawn(move || {
                all_threads_meet(2);
                sender.send(()).unwrap();
            });
            receiver.recv().unwrap();
            wait_until("the place is free", runs_on_the_caller);
        }
    }

    fn no_task_runs_on_the_caller_unless_that_is_asked_for() {
        never_runs_on_the_caller();
    }

    fn the_builder_asks_for_the_callers_part_in_any_pool() {
        let caller = thread::current().id();
        let is_on_caller = |pool: &rayon::ThreadPool| pool.install(|| thread::current().id()) == caller;
        let named = builder(2).thread_name(|index| index.to_string()).start_handler(|_| ());
        let named = named.caller_works(true).build().unwrap();
        wait_until("the start handler has ended", || is_on_caller(&named));
        builder(2).caller_works(true).build_global().unwrap();
        assert!(runs_on_the_caller());
        in_child(|| assert!(runs_on_the_caller()));
        std::env::set_var("FORKPOOL_CALLER_WORKS", "0");
        assert!(!is_on_caller(&builder(2).caller_works(true).build().unwrap()));
    }

    fn a_broadcast_never_runs_on_the_caller_and_ends_its_part_for_good() {
        for is_from_inside in [false, true] {
            in_child(|| {
                global(3);
                let caller = thread::current().id();
                let broadcast = || rayon::broadcast(|it| (rayon::current_thread_index() == Some(it.index()), thread::current().id()));
                assert!(runs_on_the_caller());
                let first = if is_from_inside { rayon::scope(|_| broadcast()) } else { broadcast() };
                assert!(first.iter().all(|&(has_its_index, thread)| has_its_index && thread != caller));
                never_runs_on_the_caller();
                assert_eq!(broadcast(), first);
            });
        }
    }

    fn an_index_has_one_holder_however_many_callers_there_are() {
        static HELD: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
        global(3);
        let hold = || {
            let held = &HELD[rayon::current_thread_index().unwrap()];
            assert!(!held.swap(true, SeqCst), "two threads have one index");
            thread::sleep(std::time::Duration::from_micros(1));
            held.store(false, SeqCst);
        };
        let call = move |round: usize| match round % 8 {
            0 => _ = rayon::broadcast(|_| hold()),
            1 => rayon::in_place_scope(|scope| scope.spawn(|_| hold())),
            2 => rayon::spawn(hold),
            _ => (0..8).into_par_iter().for_each(|_| hold()),
        };
        thread::scope(|scope| {
            for caller in 0..8 {
                scope.spawn(move || (caller..150).for_each(call));
            }
        });
    }

    fn a_second_caller_is_served_while_the_first_holds_the_place() {
        global(2);
        rayon::scope(|_| {
            let second = thread::spawn(|| rayon::join(rayon::current_thread_index, || ()).0);
            assert_eq!(second.join().unwrap(), Some(1));
        });
    }

    fn a_job_that_the_caller_leaves_behind_runs_on_a_pool_of_one() {
        global(1);
        for _ in 0..200 {
            let (sender, receiver) = mpsc::channel();
            rayon::scope(|_| rayon::spawn(move || sender.send(()).unwrap()));
            receiver.recv().unwrap();
        }
    }

    fn a_call_never_overtakes_a_job_that_was_spawned_before_it() {
        global(1);
        let pool = pool(1);
        for round in 0..200 {
            // Sometimes the threads are asleep.
            thread::sleep(std::time::Duration::from_micros(round % 4 * 200));
            let (sender, receiver) = mpsc::channel();
            rayon::spawn(move || (0..9).for_each(|item| sender.send(item).unwrap()));
            assert_eq!(receiver.into_iter().par_bridge().sum::<u32>(), 36);

            let (sender, receiver) = mpsc::channel();
            pool.spawn(move || sender.send(()).unwrap());
            assert_eq!(pool.install(move || receiver.try_recv()), Ok(()));
        }
    }

    fn a_thread_that_waits_for_another_pool_runs_a_job_before_a_later_call() {
        let (first, second) = (pool(1), pool(1));
        // The thread is busy until both the job and the call are queued.
        let busy = || thread::sleep(std::time::Duration::from_millis(20));
        let spawn = || {
            let (sender, receiver) = mpsc::channel();
            first.spawn(move || sender.send(()).unwrap());
            first.spawn_broadcast(move |_| busy());
            receiver
        };
        let call = |receiver: mpsc::Receiver<()>| first.install(move || receiver.try_recv());
        let from_outside = || {
            first.spawn_broadcast(move |_| busy());
            call(spawn())
        };
        assert_eq!(first.install(|| second.install(from_outside)), Ok(()));
        let from_inside = || {
            let receiver = spawn();
            second.install(|| call(receiver))
        };
        assert_eq!(first.install(from_inside), Ok(()));
        let deeper = || first.install(|| second.install(from_outside));
        assert_eq!(first.install(|| second.install(deeper)), Ok(()));
    }

    fn a_caller_leaves_index_0_to_a_broadcast_that_waits_for_it() {
        static RAN: AtomicUsize = AtomicUsize::new(0);
        global(2);
        for round in 1..=200 {
            rayon::spawn_broadcast(|thread| _ = RAN.fetch_add(1 - thread.index(), SeqCst));
            rayon::scope(|_| {
                assert!(rayon::current_thread_index() == Some(1) || RAN.load(SeqCst) == round);
            });
            wait_until("the broadcast ran", || RAN.load(SeqCst) == round);
        }
    }

    fn detached_jobs_use_every_thread() {
        static ARRIVED: AtomicUsize = AtomicUsize::new(0);
        global(4);
        for _ in 0..4 {
            rayon::spawn(|| {
                ARRIVED.fetch_add(1, SeqCst);
                wait_until("all arrived", || ARRIVED.load(SeqCst) == 4);
            });
        }
        wait_until("all arrived", || ARRIVED.load(SeqCst) == 4);
    }

    fn install_runs_on_a_thread_of_the_pool() {
        let caller = thread::current().id();
        for pool in [pool(1), pool(3)] {
            assert_ne!(pool.install(|| thread::current().id()), caller);
            assert_ne!(pool.join(|| thread::current().id(), || ()).0, caller);
        }
    }

    fn a_pool_whose_threads_are_special_never_uses_the_caller() {
        let settings: [fn(ThreadPoolBuilder) -> _; 5] = [
            |builder| builder.thread_name(|index| index.to_string()).build_global(),
            |builder| builder.stack_size(1 << 20).build_global(),
            |builder| builder.start_handler(|_| ()).build_global(),
            |builder| builder.exit_handler(|_| ()).build_global(),
            |builder| {
                let spawn = |thread: rayon::ThreadBuilder| thread::Builder::new().spawn(|| thread.run()).map(drop);
                builder.spawn_handler(spawn).build_global()
            },
        ];
        for build in settings {
            in_child(|| {
                std::env::set_var("FORKPOOL_CALLER_WORKS", "1");
                build(builder(2)).unwrap();
                never_runs_on_the_caller();
                in_child(never_runs_on_the_caller);
            });
        }
    }

    fn the_environment_turns_off_the_callers_part() {
        for (name, value) in [("FORKPOOL_CALLER_WORKS", "0"), ("RUST_MIN_STACK", "4194304")] {
            in_child(|| {
                std::env::set_var("FORKPOOL_CALLER_WORKS", "1");
                std::env::set_var(name, value);
                never_runs_on_the_caller();
            });
        }
    }
}
