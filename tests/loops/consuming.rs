//! A source that consumes a vector gives each element to one task, or drops it once.

use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

use forkpool::{indices, into_elements, over};

use crate::cases::{assert_panics, cases, fail};
use crate::live::{all_are, counts, Live};
use crate::support::isolated;

fn numbered(live: &[AtomicIsize]) -> Vec<(usize, Live<'_>)> {
    live.iter().map(Live::new).enumerate().collect()
}

isolated! {
    fn each_element_is_moved_to_one_task() {
        cases(30, |case| {
            let live = counts(case.extent(2000));
            let moved = case.over(into_elements(numbered(&live))).collect(|x| x);
            assert!(moved.iter().map(|x| x.0).eq(0..live.len()));
            assert!(all_are(&live, 1));
            case.over(into_elements(moved)).for_each(drop);
            assert!(all_are(&live, 0));

            let plain: Vec<usize> = (0..live.len()).collect();
            assert_eq!(
                case.over(into_elements(plain.clone())).collect(|x| x),
                plain
            );
        });
    }

    fn the_elements_that_are_left_when_a_loop_ends_early_are_dropped_once() {
        cases(30, |case| {
            let live = counts(1 + case.extent(3000));
            let bad = case.random.below(live.len());
            let source = || into_elements(numbered(&live));
            let check = |(i, value)| if i == bad { Err(i) } else { Ok(value) };
            let insist = |element| check(element).unwrap_or_else(|_| fail());

            assert_eq!(
                case.over(source()).try_for_each(|x| check(x).map(drop)),
                Err(bad)
            );
            assert_eq!(case.over(source()).try_collect(check).err(), Some(bad));
            let stops = |(i, _)| (i != bad).then_some(1);
            assert_eq!(case.over(source()).map(stops).sum::<Option<usize>>(), None);
            assert!(all_are(&live, 0));

            assert_panics("on purpose", || case.over(source()).collect(insist));
            assert_panics("on purpose", || {
                case.over(source())
                    .tree_reduce(|| unreachable!(), insist, |a, _| a)
            });
            // The zip has taken its left half when the right one panics.
            let failing = indices(live.len()).map(|i| (i == bad).then(|| fail()));
            assert_panics("on purpose", || {
                case.over(source().zip(failing)).for_each(drop)
            });
            assert!(all_are(&live, 0));
        });
    }

    fn a_source_that_never_runs_drops_its_elements() {
        let live = counts(10);
        drop(into_elements(numbered(&live)));
        drop(over(numbered(&live)));
        assert_panics("cannot zip", || into_elements(numbered(&live)).zip(0..3));
        assert!(all_are(&live, 0));
    }

    fn a_destructor_that_panics_does_not_leak_the_other_elements() {
        struct Fragile(bool);
        impl Drop for Fragile {
            fn drop(&mut self) {
                self.0.then(|| fail());
            }
        }
        let live = counts(10);
        let values = numbered(&live).into_iter().map(|x| (Fragile(x.0 == 3), x));
        let source = into_elements(values.collect());
        assert_panics("on purpose", || drop(source));
        assert!(all_are(&live, 0));
    }

    fn zero_sized_elements_are_counted_and_dropped() {
        static DROPS: AtomicIsize = AtomicIsize::new(0);
        struct Unit;
        impl Drop for Unit {
            fn drop(&mut self) {
                DROPS.fetch_add(1, SeqCst);
            }
        }
        cases(5, |case| {
            let units = into_elements((0..300).map(|_| Unit).collect());
            let stop = |(i, _)| if i == 100 { Err(()) } else { Ok(()) };
            assert_eq!(case.over(units.enumerate()).try_for_each(stop), Err(()));
            assert_eq!(DROPS.swap(0, SeqCst), 300);
        });
    }
}
