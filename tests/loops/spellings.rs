//! Ranges, slices and vectors stand for sources, and adapters may come before or after `over`.

use std::sync::Mutex;

use forkpool::{dynamic_tiles, grid, indices, over, Items, Loop, Pool, Source};

use crate::cases::{assert_panics, cases};
use crate::support::isolated;

isolated! {
    fn a_range_stands_for_its_indices() {
        cases(20, |case| {
            let (start, end) = (case.extent(300), case.extent(900));
            assert!(case
                .pool
                .over(start..end)
                .collect(|i| i)
                .into_iter()
                .eq(start..end));
            assert!(case
                .pool
                .over(start..=end)
                .collect(|i| i)
                .into_iter()
                .eq(start..=end));
        });
        const MAX: usize = usize::MAX;
        assert_eq!(over(0..3).collect(|i| i), [0, 1, 2]);
        assert_eq!(over(MAX - 1..=MAX).collect(|i| i), [MAX - 1, MAX]);
        assert_panics("overflows usize", || over(0..=MAX));
        let mut spent = 4..=4;
        spent.next();
        assert_eq!(over(spent).collect(|i| i), []);
    }

    fn a_slice_an_array_or_a_vector_stands_for_its_elements() {
        let (mut vector, mut array) = (vec![1, 2, 3], [10, 20, 30]);
        over(&mut vector).zip(&array).for_each(|(x, y)| *x += y);
        over(&mut array).zip(&vector).for_each(|(x, y)| *x += y);
        over(&mut array[1..])
            .zip(&vector[..2])
            .for_each(|(x, y)| *x -= y);
        assert_eq!((&vector[..], array), (&[11, 22, 33][..], [21, 31, 41]));
        assert_eq!(
            over(vector).enumerate().collect(|x| x),
            [(0, 11), (1, 22), (2, 33)]
        );
    }

    fn a_mapped_source_has_the_items_of_the_inner_one() {
        cases(20, |case| {
            let [rows, columns] = [case.extent(20), case.extent(40)];
            let flat = || grid([rows, columns]).map(|[row, column]| row * columns + column);
            let expected: Vec<_> = (0..rows * columns).collect();
            assert_eq!(case.over(flat()).collect(|i| i), expected);
            assert!(!case
                .over(flat().enumerate())
                .collect(|(i, j)| i == j)
                .contains(&false));

            let merged = dynamic_tiles([rows * columns], [3]).map(|tile| tile.range(0));
            assert_eq!(case.gather(merged, Vec::from_iter).concat(), expected);
        });
    }

    fn an_adapter_after_over_keeps_the_controls() {
        let (pool, order) = (Pool::new(4).unwrap(), Mutex::new(Vec::new()));
        let capped = pool.over(indices(100).with_thread()).max_threads(1);
        let adapted = capped
            .map(|(thread, _)| thread.width())
            .zip(0..100)
            .enumerate();
        adapted.for_each(|(i, (width, j))| order.lock().unwrap().push((i, j, width)));
        assert!(order
            .into_inner()
            .unwrap()
            .into_iter()
            .eq((0..100).map(|i| (i, i, 1))));
    }

    fn over_is_still_a_function_of_any_source() {
        fn start<I: Items>(source: Source<I>) -> Loop<'static, I> {
            let named: fn(Source<I>) -> Loop<'static, I> = over::<I>;
            named(source)
        }
        assert_eq!(start(indices(2)).collect(|i| i), [0, 1]);
        let [ready] = [indices(2)].map(over);
        assert_eq!(ready.collect(|i| i), [0, 1]);
    }
}
