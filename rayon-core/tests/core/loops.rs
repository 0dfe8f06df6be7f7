//! forkpool's own loops, called inside a rayon task, use that pool's threads.

use std::collections::BTreeSet;
use std::sync::{Barrier, Mutex};

use crate::support::isolated;
use crate::{global, pool};

/// Returns only if the current rayon pool's `width` threads are all in one forkpool loop.
fn all_threads_meet_in_a_loop(width: usize) {
    assert_eq!(forkpool::available_threads(), width);
    let (barrier, indices) = (Barrier::new(width), Mutex::new(BTreeSet::new()));
    forkpool::parallelize_1d(width, |_| {
        assert_eq!(rayon::current_num_threads(), width);
        let index = rayon::current_thread_index().unwrap();
        indices.lock().unwrap().insert(index);
        barrier.wait();
    });
    assert!(indices.into_inner().unwrap().into_iter().eq(0..width));
}

isolated! {
    fn a_loop_in_a_rayon_task_uses_that_pool() {
        forkpool::set_thread_count(1).unwrap();
        global(3);
        rayon::scope(|_| all_threads_meet_in_a_loop(3));
        pool(5).install(|| all_threads_meet_in_a_loop(5));
        assert_eq!(forkpool::available_threads(), 1);
    }

    fn a_rayon_pool_lends_its_threads_as_an_executor() {
        global(3);
        let owned = pool(3);
        let builder = || forkpool::Pool::builder().threads(4);
        let on_owned = builder().executor(move |work| owned.spawn(work));
        for pool in [on_owned, builder().executor(rayon::spawn)] {
            let (pool, all, two) = (pool.build().unwrap(), Barrier::new(4), Barrier::new(2));
            pool.parallelize_1d(4, |_| _ = all.wait());
            pool.join(|| two.wait(), || two.wait());
        }
    }

    fn an_executor_that_yields_to_its_work_inside_a_call_does_not_hang() {
        let builder = forkpool::Pool::builder().threads(2);
        let lent = builder.executor(rayon::spawn).build().unwrap();
        pool(1).install(|| lent.join(|| while rayon::yield_now() == Some(rayon::Yield::Executed) {}, || ()));
    }

    fn rayon_works_inside_a_forkpool_loop() {
        use rayon::prelude::*;
        forkpool::set_thread_count(3).unwrap();
        global(2);
        forkpool::parallelize_1d(300, |_| {
            assert_eq!(rayon::current_thread_index(), None);
            let index = |_| rayon::current_thread_index().unwrap();
            assert!((0..50).into_par_iter().map(index).all(|index| index < 2));
        });
    }
}
