//! Pools work in a forked child.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{mpsc, Arc, LazyLock};

use rayon::prelude::*;
use rayon::ThreadPool;

use crate::support::{
    address_space_in_use, fork, fork_capturing, in_child, isolated, set_limit, thread_ids,
    wait_until, Child, Ending,
};
use crate::{all_threads_meet, builder, global, pool};

/// The kernel's name for this thread. In a child, std has none for a pool's threads.
fn thread_name() -> String {
    let name = std::fs::read_to_string("/proc/thread-self/comm").unwrap();
    name.trim().into()
}

/// Every way to give the current pool work.
fn use_everything(width: usize) {
    all_threads_meet(width);
    assert_eq!((0..1000).into_par_iter().sum::<u32>(), 499_500);
    assert!(rayon::broadcast(|thread| thread.index())
        .into_iter()
        .eq(0..width));
    let count = AtomicUsize::new(0);
    rayon::in_place_scope_fifo(|scope| {
        scope.spawn_fifo(|_| _ = count.fetch_add(1, SeqCst));
        scope.spawn_broadcast(|_, _| _ = count.fetch_add(1, SeqCst));
    });
    assert_eq!(count.into_inner(), 1 + width);
}

fn for_generations(generations: usize, check: &impl Fn()) {
    check();
    if generations > 0 {
        in_child(|| for_generations(generations - 1, check));
        check();
    }
}

const LARGE_STACK: usize = 512 << 20;

fn leave_room_for_large_stacks(count: usize) {
    let room = count * LARGE_STACK + LARGE_STACK * 3 / 4;
    set_limit(libc::RLIMIT_AS as _, (address_space_in_use() + room) as _);
}

isolated! {
    fn the_global_pool_has_its_full_width_in_every_generation() {
        global(5);
        for_generations(4, &|| {
            use_everything(5);
            let (sender, receiver) = mpsc::channel();
            rayon::spawn(move || sender.send(rayon::current_num_threads()).unwrap());
            assert_eq!(receiver.recv(), Ok(5));
            assert!(builder(2).build_global().is_err());
        });
    }

    fn a_static_pool_has_its_full_width_in_every_generation() {
        static POOL: LazyLock<ThreadPool> = LazyLock::new(|| pool(3));
        for_generations(4, &|| POOL.install(|| use_everything(3)));
    }

    fn a_child_builds_pools_of_its_own() {
        in_child(|| {
            global(3);
            use_everything(3);
            pool(2).install(|| use_everything(2));
        });
    }

    fn a_child_keeps_names_stack_size_and_handlers() {
        static CALLS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];
        let calls = || CALLS.each_ref().map(|calls| calls.load(SeqCst));
        let pool = builder(3)
            .thread_name(|index| format!("kept-{index}"))
            .stack_size(64 << 20)
            .start_handler(|_| _ = CALLS[0].fetch_add(1, SeqCst))
            .panic_handler(|_| _ = CALLS[1].fetch_add(1, SeqCst))
            .exit_handler(|_| _ = CALLS[2].fetch_add(1, SeqCst))
            .build()
            .unwrap();
        pool.broadcast(|_| ());
        in_child(move || {
            assert_eq!(pool.broadcast(|_| thread_name()), ["kept-0", "kept-1", "kept-2"]);
            pool.install(|| _ = std::hint::black_box(&[std::hint::black_box(0_u8); 16 << 20]));
            pool.spawn(|| std::panic::resume_unwind(Box::new(())));
            drop(pool);
            wait_until("the handlers ran", || calls() == [6, 1, 3]);
        });
    }

    fn every_pool_obeys_the_cap_for_children() {
        global(6);
        let (wide, narrow) = (pool(5), pool(2));
        forkpool::set_child_thread_count(3).unwrap();
        let check = |widths: [usize; 3]| {
            use_everything(widths[0]);
            wide.install(|| use_everything(widths[1]));
            narrow.install(|| use_everything(widths[2]));
        };
        in_child(|| {
            forkpool::set_child_thread_count(1).unwrap();
            check([3, 3, 2]);
            in_child(|| check([1, 1, 1]));
        });
        check([6, 5, 2]);
    }

    fn a_child_keeps_the_threads_that_the_system_gives_it() {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let pool = builder(6)
            .stack_size(LARGE_STACK)
            .start_handler(|_| _ = STARTED.fetch_add(1, SeqCst))
            .build()
            .unwrap();
        pool.broadcast(|_| ());
        in_child(|| {
            leave_room_for_large_stacks(2);
            pool.install(|| use_everything(2));
            assert_eq!(STARTED.load(SeqCst), 6 + 2);
        });
    }

    fn pools_that_a_child_can_give_no_thread_may_call_each_other() {
        let [a, b] = [(); 2].map(|()| builder(1).stack_size(LARGE_STACK).build().unwrap());
        in_child(|| {
            leave_room_for_large_stacks(0);
            assert_eq!(a.install(|| b.install(|| a.install(rayon::current_thread_index))), Some(0));
        });
    }

    fn a_child_runs_none_of_its_parents_queued_jobs() {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let count = || _ = RUNS.fetch_add(1, SeqCst);
        let pool = pool(1);
        let ((release, released), (queue, queued)) = (mpsc::channel(), mpsc::channel());
        pool.spawn(move || {
            rayon::spawn(count);
            queue.send(()).unwrap();
            released.recv().unwrap()
        });
        queued.recv().unwrap();
        pool.spawn_fifo(count);
        pool.spawn_broadcast(move |_| count());
        in_child(|| {
            pool.install(|| while rayon::yield_now() == Some(rayon::Yield::Executed) {});
            assert_eq!(RUNS.load(SeqCst), 0);
        });
        release.send(()).unwrap();
        wait_until("the parent ran them", || RUNS.load(SeqCst) == 3);
    }

    fn a_child_starts_its_own_threads_in_place_of_a_spawn_handlers() {
        let scoped = |pool: &ThreadPool| for_generations(2, &|| pool.install(|| use_everything(3)));
        builder(3).build_scoped(|thread| thread.run(), scoped).unwrap();
    }

    fn a_child_of_the_thread_that_joined_a_pool_starts_a_thread_in_its_place() {
        builder(3).use_current_thread().build_global().unwrap();
        for_generations(2, &|| use_everything(3));
        in_child(|| assert_eq!(rayon::current_thread_index(), None));
        assert_eq!(rayon::current_thread_index(), Some(0));
    }

    fn a_child_of_another_thread_fills_the_place_of_the_one_that_joined() {
        let pool = builder(3).use_current_thread().build().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| in_child(|| pool.install(|| use_everything(3))));
        });
    }

    fn a_child_may_drop_a_pool_that_it_has_not_used() {
        let pool = pool(3);
        pool.broadcast(|_| ());
        in_child(move || drop(pool));
    }

    fn a_child_forked_inside_a_task_finishes_parallel_calls() {
        global(3);
        let task = || {
            let child = fork(|| {
                assert_eq!((0..1000).into_par_iter().sum::<u32>(), 499_500);
                assert_eq!((0..1000).par_bridge().sum::<u32>(), 499_500);
                let ran = AtomicBool::new(false);
                rayon::scope(|scope| scope.spawn(|_| ran.store(true, SeqCst)));
                assert!(ran.into_inner());
                assert!(!rayon::broadcast(|_| ()).is_empty());
            });
            assert_eq!(child.wait(), Ending::Exited(0));
        };
        rayon::join(task, task);
        pool(2).install(task);
    }

    #[allow(unsafe_code)]
    fn the_child_of_a_panic_handler_aborts_if_it_returns() {
        let (ending, printed) = fork_capturing(|| {
            // SAFETY: `prctl` takes no pointers here. It stops the core dump.
            unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
            let (sender, receiver) = mpsc::channel();
            // SAFETY: the child only leaves the handler, which is what is being tested.
            let forks = move |_| match unsafe { libc::fork() } {
                // SAFETY: `alarm` takes no pointers.
                0 => _ = unsafe { libc::alarm(10) },
                child => sender.send(child).unwrap(),
            };
            let pool = builder(1).panic_handler(forks).build().unwrap();
            pool.spawn(|| std::panic::resume_unwind(Box::new(())));
            assert_eq!(Child(receiver.recv().unwrap()).wait(), Ending::Signaled(libc::SIGABRT));
        });
        assert_eq!((ending, printed.lines().count()), (Ending::Exited(0), 1));
    }

    fn a_child_forked_inside_any_of_forkpools_tasks_starts_no_thread() {
        global(2);
        let owned = pool(2);
        let forkpool = forkpool::Pool::new(2).unwrap();
        let both = std::sync::Barrier::new(2);
        let task = || {
            both.wait();
            let child = fork(|| {
                assert_eq!((0..1000).into_par_iter().sum::<u32>(), 499_500);
                owned.broadcast(|_| ());
                pool(2).install(|| forkpool::parallelize_1d(9, |_| ()));
                assert_eq!(thread_ids().len(), 1);
            });
            assert_eq!(child.wait(), Ending::Exited(0));
        };
        forkpool.parallelize_1d(2, |_| task());
        forkpool.over(0..2).nested().for_each(|_| task());
        forkpool.install(|| forkpool::parallelize_1d(2, |_| forkpool::global().install(task)));
        forkpool.join(task, task);
        forkpool.scope(|scope| (0..2).for_each(|_| scope.spawn(|_| task())));
    }

    fn a_child_has_the_thread_locals_of_a_start_handler_and_not_those_of_a_broadcast() {
        thread_local!(static MARKS: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
        let pool = builder(2).start_handler(|_| MARKS.set(1)).build().unwrap();
        pool.broadcast(|_| MARKS.set(MARKS.get() + 2));
        in_child(|| assert_eq!(pool.broadcast(|_| MARKS.get()), [1, 1]));
    }

    fn a_fork_while_the_global_pool_is_being_built_leaves_it_usable() {
        let (entered, done) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        let flags = (entered.clone(), done.clone());
        let building = std::thread::spawn(move || {
            let name = move |_| {
                flags.0.store(true, SeqCst);
                wait_until("the child ended", || flags.1.load(SeqCst));
                "slow".to_string()
            };
            builder(2).thread_name(name).build_global().unwrap();
        });
        wait_until("the build began", || entered.load(SeqCst));
        in_child(|| use_everything(rayon::current_num_threads()));
        done.store(true, SeqCst);
        building.join().unwrap();
    }
}
