//! However a loop is run, its first item may wait for all the others.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use forkpool::Pool;

use crate::support::{isolated, wait_until};

/// Gives `run` pools, numbers of items up to `most`, and a task whose first item waits until every
/// item from `grain` on has run.
fn check(most: usize, grain: usize, run: impl Fn(&Pool, usize, &(dyn Fn(usize) -> usize + Sync))) {
    for threads in [2, 4, 8] {
        let pool = Pool::new(threads).unwrap();
        for count in [9, 120, 121, 127, 128, 255, 256, 511, most] {
            let (done, what) = (
                AtomicUsize::new(0),
                format!("{count} items run on {threads} threads"),
            );
            run(&pool, count, &|item| {
                if item == 0 {
                    wait_until(&what, || done.load(SeqCst) == count - grain);
                }
                done.fetch_add(1, SeqCst);
                1
            });
            assert_eq!(done.into_inner(), count);
        }
    }
}

isolated! {
    fn in_a_sum_or_a_tree_of_up_to_512_items() {
        check(512, 1, |pool, count, task| {
            assert_eq!(pool.over(0..count).map(task).sum::<usize>(), count);
        });
        check(512, 1, |pool, count, task| {
            assert_eq!(pool.over(0..count).tree_reduce(|| 0, task, |a, b| a + b), count);
        });
    }

    fn in_a_sum_with_a_grain_it_may_wait_for_the_items_past_that() {
        for grain in [2, 7, 8] {
            check(512, grain, |pool, count, task| {
                assert_eq!(pool.over(0..count).grain(grain).map(task).sum::<usize>(), count);
            });
        }
    }

    fn in_a_map_reduce_of_up_to_1024_items() {
        check(1024, 1, |pool, count, task| {
            assert_eq!(pool.over(0..count).map_reduce(|| 0, task, |a, b| a + b), count);
        });
    }

    fn in_the_other_loops_of_any_length() {
        check(5000, 1, |pool, count, task| pool.over(0..count).for_each(|item| _ = task(item)));
        check(5000, 1, |pool, count, task| drop(pool.over(0..count).collect(task)));
        // It runs on `try_for_each`.
        check(5000, 1, |pool, count, task| {
            pool.over(0..count).try_collect(|item| Ok::<_, ()>(task(item))).unwrap();
        });
    }
}
