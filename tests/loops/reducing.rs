//! `map_reduce` follows one tree, which users' stored results depend on.

use forkpool::{elements, indices, no_pool, tiles, Pool};

use crate::cases::cases;
use crate::support::isolated;

/// Neither associative nor commutative, so the result identifies the tree.
fn mix(left: u64, right: u64) -> u64 {
    (left.rotate_left(23) ^ right).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The tree as the documentation states it.
fn documented<T: Copy>(values: &[T], identity: T, reduce: fn(T, T) -> T) -> T {
    let blocks = values.chunks(values.len().div_ceil(1024).max(1));
    let results = blocks.filter_map(|block| block.iter().copied().reduce(reduce));
    results.fold(identity, reduce)
}

isolated! {
    fn the_tree_is_the_documented_one_for_any_threads_and_grain() {
        cases(6, |case| {
            for count in [0, 1, 2, 1023, 1024, 1025, 2048, 2049, case.extent(20_000)] {
                let values: Vec<u64> = (0..count).map(|_| case.random.next()).collect();
                let result = case.over(elements(&values)).map_reduce(|| 7, |&x| x, mix);
                assert_eq!(result, documented(&values, 7, mix), "{count} items");
            }
        });
    }

    fn the_tree_never_changes() {
        let pool = Pool::new(3).unwrap();
        let pair = |a, b| format!("({a} {b})");
        let tree = |n| {
            pool.over(indices(n))
                .map_reduce(|| "e".into(), |i| i.to_string(), pair)
        };
        assert_eq!(tree(0), "e");
        assert_eq!(tree(3), "(((e 0) 1) 2)");
        assert!(tree(1024).ends_with(" 1021) 1022) 1023)"));
        assert!(tree(1025).ends_with(" (1020 1021)) (1022 1023)) 1024)"));
        assert!(tree(2049).contains("((e ((0 1) 2)) ((3 4) 5))"));
    }

    fn a_float_sum_is_the_same_to_the_bit_however_it_runs() {
        let data: Vec<f32> = (1..30_000).map(|i| (i as f32).sin() * i as f32).collect();
        let part = |tile: forkpool::Tile<1>| data[tile.range(0)].iter().sum::<f32>();
        let parts: Vec<f32> = data.chunks(7).map(|chunk| chunk.iter().sum()).collect();
        let expected = documented(&parts, 0.0, |a, b| a + b).to_bits();
        assert_ne!(
            expected,
            parts.iter().sum::<f32>().to_bits(),
            "the order matters for this data"
        );
        cases(4, |case| {
            let case = &*case;
            let sum = || {
                case.over(tiles([data.len()], [7]))
                    .map_reduce(|| 0.0, part, |a, b| a + b)
                    .to_bits()
            };
            assert_eq!(sum(), expected);
            assert_eq!(case.over(indices(2)).collect(|_| sum()), [expected; 2]);
            let _guard = no_pool();
            assert_eq!(sum(), expected);
        });
    }

    fn loops_inside_the_last_fold_run_inline_like_the_rest() {
        let pool = Pool::new(2).unwrap();
        let threads = || pool.available_threads();
        assert_eq!(
            pool.over(indices(3))
                .map_reduce(threads, |_| 1, |a, b| a * b * threads()),
            1
        );
        assert_eq!(threads(), 2);
    }
}
