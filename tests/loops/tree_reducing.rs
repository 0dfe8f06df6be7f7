//! `tree_reduce` and `sum` follow one tree, which users' stored results depend on.

use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst};

use forkpool::{elements, indices, no_pool, Pool};

use crate::cases::{assert_panics, cases, fail};
use crate::live::{all_are, counts, Live};
use crate::support::{isolated, wait_until};

/// Neither associative nor commutative, so the result identifies the tree.
fn mix(left: u64, right: u64) -> u64 {
    (left.rotate_left(23) ^ right).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The tree as the documentation states it.
fn documented<T: Copy>(values: &[T], reduce: fn(T, T) -> T) -> Option<T> {
    let fold_each = |values: &[T], len| -> Vec<T> {
        let folded = values
            .chunks(len)
            .map(|part| part.iter().copied().reduce(reduce));
        folded.flatten().collect()
    };
    let mut level = fold_each(values, values.len().div_ceil(512).max(1));
    while level.len() > 1 {
        level = fold_each(&level, 8);
    }
    level.pop()
}

isolated! {
    fn the_tree_is_the_documented_one_for_any_threads_and_grain() {
        cases(6, |case| {
            let random = [case.extent(1000), case.extent(20_000)];
            for count in (0..20)
                .chain([63, 64, 65, 73, 511, 512, 513, 1024, 1025])
                .chain(random)
            {
                let values: Vec<u64> = (0..count).map(|_| case.random.next()).collect();
                let result = case.over(elements(&values)).tree_reduce(|| 7, |&x| x, mix);
                assert_eq!(
                    result,
                    documented(&values, mix).unwrap_or(7),
                    "{count} items"
                );
            }
        });
    }

    fn the_tree_never_changes() {
        let pool = Pool::new(3).unwrap();
        let pair = |a, b| format!("({a} {b})");
        let tree = |n| {
            pool.over(indices(n))
                .tree_reduce(|| "e".into(), |i| i.to_string(), pair)
        };
        assert_eq!(tree(0), "e");
        assert_eq!(tree(1), "0");
        assert_eq!(tree(3), "((0 1) 2)");
        assert_eq!(tree(10), "((((((((0 1) 2) 3) 4) 5) 6) 7) (8 9))");
        assert!(tree(66).ends_with(" 62) 63)) (64 65))"));
        assert!(tree(512).ends_with(" 509) 510) 511)))"));
        assert!(tree(513).contains("(0 1) (2 3)) (4 5)) (6 7)) (8 9))"));
        assert!(tree(513).ends_with(" (510 511)))) 512)"));
        assert!(tree(1025).contains("((0 1) 2) ((3 4) 5)) ((6 7) 8))"));
    }

    fn a_float_sum_is_the_same_to_the_bit_however_it_runs() {
        let data: Vec<f32> = (1..30_000).map(|i| (i as f32).sin() * i as f32).collect();
        let expected = documented(&data, |a, b| a + b).unwrap().to_bits();
        assert_ne!(
            expected,
            data.iter().sum::<f32>().to_bits(),
            "the order matters here"
        );
        cases(4, |case| {
            let case = &*case;
            let sum = || case.over(elements(&data)).sum::<f32>().to_bits();
            assert_eq!(sum(), expected);
            assert_eq!(case.over(indices(2)).collect(|_| sum()), [expected; 2]);
            assert_eq!(case.over(indices(0)).sum::<usize>(), 0);
            let _guard = no_pool();
            assert_eq!(sum(), expected);
        });
    }

    fn few_values_are_alive_at_once() {
        for (threads, bound) in [(1, 5), (2, 64), (4, 128)] {
            let (live, most) = (AtomicIsize::new(0), AtomicIsize::new(0));
            let make = |_| {
                most.fetch_max(live.load(SeqCst) + 1, SeqCst);
                std::thread::sleep(std::time::Duration::from_micros(20));
                Live::new(&live)
            };
            let pool = Pool::new(threads).unwrap();
            drop(
                pool.over(0..1024)
                    .tree_reduce(|| unreachable!(), make, |a, _| a),
            );
            assert_eq!(live.load(SeqCst), 0);
            let most = most.into_inner();
            assert!(most <= bound, "{most} on {threads} threads");
        }
    }

    fn other_threads_merge_while_the_first_item_is_running() {
        let merged = AtomicBool::new(false);
        let map = |i| {
            if i == 0 {
                wait_until("another thread merges", || merged.load(SeqCst));
            }
            i
        };
        let add = |a, b| {
            merged.store(true, SeqCst);
            a + b
        };
        assert_eq!(
            Pool::new(2)
                .unwrap()
                .over(0..64)
                .tree_reduce(|| 0, map, add),
            2016
        );
    }

    fn a_panic_in_a_merge_drops_each_value_once() {
        cases(40, |case| {
            let live = counts(2 + case.extent(3000));
            // Each item but the first begins the right side of exactly one merge.
            let bad = 1 + case.random.below(live.len() - 1);
            assert_panics("on purpose", || {
                case.over(indices(live.len())).tree_reduce(
                    || unreachable!(),
                    |i| (i, Live::new(&live[i])),
                    |left, right| if right.0 == bad { fail() } else { left },
                )
            });
            assert!(all_are(&live, 0));
        });
    }
}
