//! The work inside a loop's tasks stays inline, unless the loop or its pool asks otherwise.

use std::collections::BTreeSet;
use std::sync::Mutex;

use forkpool::{available_threads, global, indices, over, parallelize_1d, set_thread_count, Pool};

use crate::shapes::{pause, stolen_join, Meeting, Shape};
use crate::support::*;

/// Ends only if a plain loop of two items, each with a plain loop of four, gets eight threads.
fn plain_loops_meet(pool: &Pool) {
    let meeting = Meeting::of(8);
    pool.parallelize_1d(2, |_| {
        pool.parallelize_1d(4, |_| meeting.attend("the inner loops"))
    });
}

isolated! {
    fn the_work_inside_a_plain_loop_stays_inline() {
        set_thread_count(4).unwrap();
        let other = Pool::new(3).unwrap();
        let plain_loop = || {
            parallelize_1d(2, |_| {
                assert_eq!(available_threads(), 1);
                Shape::each(Shape::assert_inline);
                other.install(|| Shape::each(Shape::assert_inline));
            });
        };
        plain_loop();
        stolen_join(plain_loop, plain_loop);
        over(0..2).nested().for_each(|_| plain_loop());
    }

    fn the_only_item_of_a_nested_loop_gets_every_thread() {
        set_thread_count(8).unwrap();
        over(0..1).nested().for_each(|_| {
            assert_eq!(available_threads(), 8);
            assert_full_width(global(), 8);
            Shape::each(|shape| shape.meet(8, || ()));
        });
    }

    fn three_levels_get_every_thread() {
        set_thread_count(8).unwrap();
        let meeting = Meeting::of(8);
        over(0..2).nested().for_each(|_| {
            over(0..2)
                .nested()
                .for_each(|_| parallelize_1d(2, |_| meeting.attend("level 3")));
        });
    }

    fn a_pool_may_nest_all_its_loops() {
        plain_loops_meet(&Pool::builder().threads(8).nested(true).build().unwrap());
        let plain = Pool::new(8).unwrap();
        plain.parallelize_1d(2, |_| assert_inline(&plain));
    }

    fn the_environment_may_nest_all_loops() {
        std::env::set_var("FORKPOOL_NESTED", "1");
        set_thread_count(8).unwrap();
        plain_loops_meet(global());
    }

    fn a_zero_in_the_environment_nests_nothing() {
        std::env::set_var("FORKPOOL_NESTED", "0");
        set_thread_count(4).unwrap();
        parallelize_1d(2, |_| assert_inline(global()));
    }

    fn each_thread_of_an_inner_loop_has_an_index_of_its_own() {
        set_thread_count(6).unwrap();
        over(0..3).nested().for_each(|_| {
            let (caller, seen) = (thread_id(), Mutex::new(BTreeSet::new()));
            over(indices(40).with_thread())
                .max_threads(3)
                .for_each(|(thread, _)| {
                    assert!(thread.index() < thread.width() && thread.width() <= 3);
                    assert_eq!(thread.index() == 0, thread_id() == caller);
                    seen.lock().unwrap().insert((thread.index(), thread_id()));
                    pause();
                });
            let seen = seen.into_inner().unwrap();
            let numbers: BTreeSet<_> = seen.iter().map(|&(index, _)| index).collect();
            assert_eq!(numbers.len(), seen.len(), "{seen:?}");
        });
    }

    fn every_way_to_run_a_loop_nests() {
        set_thread_count(4).unwrap();
        let outer = || over(0..1).nested();
        let width = |_| Shape::JoinTree.meet(4, || ()).len();
        assert_eq!(outer().collect(width), [4]);
        assert_eq!(outer().try_collect(|i| Ok::<_, ()>(width(i))), Ok(vec![4]));
        assert_eq!(outer().try_for_each(|i| Err(width(i))), Err(4));
        assert_eq!(outer().map_reduce(|| 0, width, |a, b| a + b), 4);
        assert_eq!(outer().tree_reduce(|| 0, width, |a, b| a + b), 4);
        assert_eq!(outer().map(width).sum::<usize>(), 4);
    }

    fn a_nested_float_sum_is_the_same_to_the_bit() {
        let row = |i| {
            over(0..700)
                .map(move |j| ((i * j) as f32).sin())
                .sum::<f32>()
        };
        let total = || over(0..40).nested().map(row).sum::<f32>().to_bits();
        let expected = forkpool::with_max_threads(1, total);
        for threads in [2, 3, 8] {
            set_thread_count(threads).unwrap();
            assert_eq!(total(), expected);
        }
    }
}
