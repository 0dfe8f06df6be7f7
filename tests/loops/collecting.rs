//! `collect` keeps the order, and drops each value once.

use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

use forkpool::{indices, Pool};

use crate::cases::{assert_panics, cases, fail};
use crate::live::{all_are, counts, Live};
use crate::support::isolated;

isolated! {
    fn results_are_in_order_and_belong_to_the_caller() {
        cases(30, |case| {
            let live = counts(case.extent(2000));
            let values = case
                .over(indices(live.len()))
                .collect(|i| (i, Live::new(&live[i])));
            assert!(values.iter().map(|value| value.0).eq(0..live.len()));
            assert!(all_are(&live, 1));
            drop(values);
            assert!(all_are(&live, 0));
        });
    }

    fn a_panic_drops_each_value_built_so_far_once() {
        cases(40, |case| {
            let live = counts(1 + case.extent(3000));
            let bad = [(); 2].map(|()| case.random.below(live.len()));
            let build = |i| {
                if bad.contains(&i) {
                    fail()
                } else {
                    Live::new(&live[i])
                }
            };
            assert_panics("on purpose", || {
                case.over(indices(live.len())).collect(build)
            });
            assert!(all_are(&live, 0));
            assert_panics("on purpose", || {
                case.over(indices(live.len()))
                    .map_reduce(|| unreachable!(), build, |a, _| a)
            });
            assert!(all_are(&live, 0));
        });
    }

    fn try_collect_gives_every_result_or_the_lowest_error_and_drops_the_rest() {
        cases(40, |case| {
            let live = counts(case.extent(3000));
            let bad = [(); 2].map(|()| case.random.below(2 * live.len() + 1));
            let result = case.over(indices(live.len())).try_collect(|i| {
                let value = (i, Live::new(&live[i]));
                if bad.contains(&i) {
                    Err(value)
                } else {
                    Ok(value)
                }
            });
            let lowest = bad.into_iter().filter(|&i| i < live.len()).min();
            assert_eq!(result.as_ref().err().map(|error| error.0), lowest);
            if let Ok(values) = &result {
                assert!(values.iter().map(|value| value.0).eq(0..live.len()));
                assert!(all_are(&live, 1));
            }
            drop(result);
            assert!(all_are(&live, 0));
        });
    }

    fn zero_sized_results_are_counted_and_dropped() {
        static LIVE: AtomicIsize = AtomicIsize::new(0);
        struct Unit;
        impl Drop for Unit {
            fn drop(&mut self) {
                drop(Live(&LIVE));
            }
        }
        let build = |i| {
            if i == 200 {
                fail();
            }
            LIVE.fetch_add(1, SeqCst);
            Unit
        };
        cases(5, |case| {
            assert_eq!(case.over(indices(200)).collect(build).len(), 200);
            assert_panics("on purpose", || case.over(indices(300)).collect(build));
            assert_eq!(LIVE.load(SeqCst), 0);
        });
    }

    fn a_result_too_large_to_exist_is_refused_before_any_task_runs() {
        let pool = Pool::new(2).unwrap();
        assert_panics("capacity overflow", || {
            pool.over(indices(usize::MAX)).collect(|_| -> u8 { fail() })
        });
    }
}
