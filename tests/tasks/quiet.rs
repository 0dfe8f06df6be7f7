//! A pool whose tasks are all blocked sleeps, and takes up the work that comes then.

use std::sync::Barrier;

use forkpool::Pool;

use crate::support::{isolated, wait_until_quiet};

/// Blocks until the whole process is quiet, and then needs all the `free` threads at once.
fn block_and_then_meet(free: usize) {
    wait_until_quiet();
    let all = Barrier::new(free);
    forkpool::scope(|scope| (0..free).for_each(|_| scope.spawn(|_| _ = all.wait())));
}

/// Runs `leaf` beneath `waiters` threads, each of which waits for a half that the next has stolen.
fn beneath_waiters(waiters: usize, leaf: &(dyn Fn() + Sync), all_are_in: &Barrier) {
    if waiters == 0 {
        all_are_in.wait();
        return leaf();
    }
    forkpool::join(
        || all_are_in.wait(),
        || beneath_waiters(waiters - 1, leaf, all_are_in),
    );
}

isolated! {
    fn workers_sleep_while_the_only_task_is_blocked() {
        let pool = Pool::new(6).unwrap();
        pool.join(|| (), || block_and_then_meet(6));
        pool.scope(|_| block_and_then_meet(6));
    }

    fn workers_sleep_while_the_last_item_of_a_loop_is_blocked() {
        let pool = Pool::new(6).unwrap();
        for blocked in [0, 99] {
            pool.parallelize_1d(100, |item| if item == blocked { wait_until_quiet() });
            pool.over(0..100).nested().for_each(|item| if item == blocked { block_and_then_meet(6) });
        }
    }

    fn waiters_sleep_while_the_task_that_they_wait_for_is_blocked() {
        let pool = Pool::new(12).unwrap();
        pool.install(|| beneath_waiters(11, &|| block_and_then_meet(12), &Barrier::new(12)));
    }

    fn workers_sleep_beside_work_that_a_cap_keeps_from_them() {
        let (pool, done) = (Pool::new(6).unwrap(), Barrier::new(2));
        let first = || (wait_until_quiet(), done.wait());
        let second = || forkpool::join(|| done.wait(), || ());
        forkpool::with_max_threads(2, || pool.join(first, second));
    }

    fn borrowed_threads_sleep_while_a_task_is_blocked() {
        let pool = Pool::builder().threads(3).executor(|work| drop(std::thread::spawn(work)));
        pool.build().unwrap().scope(|_| block_and_then_meet(3));
    }
}
