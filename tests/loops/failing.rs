//! `try_for_each` fails as a serial loop would.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::Arc;

use forkpool::{dynamic_tiles, elements_mut, grid, indices, Pool};

use crate::cases::{assert_panics, cases, fail, Meeting};
use crate::support::{isolated, wait_until};

isolated! {
    fn the_lowest_error_is_returned_and_everything_before_it_has_run() {
        cases(60, |case| {
            let (count, rarity) = (case.extent(1500), 1 + case.random.below(1000));
            let bad: Vec<bool> = (0..count).map(|_| case.random.below(rarity) == 0).collect();
            let lowest = bad.iter().position(|&bad| bad);
            let (mut visits, token) = (vec![0; count], Arc::new(()));
            let result = case
                .over(elements_mut(&mut visits).enumerate())
                .try_for_each(|(i, visits)| {
                    *visits += 1;
                    if bad[i] {
                        Err((i, token.clone()))
                    } else {
                        Ok(())
                    }
                });
            assert_eq!(result.err().map(|(i, _)| i), lowest);
            assert!(visits[..lowest.unwrap_or(count)]
                .iter()
                .all(|&visits| visits == 1));
            assert_eq!(Arc::strong_count(&token), 1, "the other errors are dropped");
        });
    }

    fn grids_and_dynamic_tiles_fail_in_order_too() {
        cases(20, |case| {
            let first = [case.random.below(9), case.random.below(40)];
            let check = |cell| if cell >= first { Err(cell) } else { Ok(()) };
            assert_eq!(case.over(grid([9, 40])).try_for_each(check), Err(first));
            let result = case
                .over(dynamic_tiles([9, 40], [1, 3]))
                .try_for_each(|tile| tile.range(1).try_for_each(|j| check([tile.start()[0], j])));
            assert_eq!(result, Err(first));
        });
    }

    fn a_low_error_beats_a_high_one_that_came_sooner() {
        let failed = AtomicBool::new(false);
        let result = Pool::new(2).unwrap().over(indices(100)).try_for_each(|i| {
            match i {
                0 => wait_until("another item failed", || failed.load(SeqCst)),
                _ => failed.store(true, SeqCst),
            }
            Err(i)
        });
        assert_eq!(result, Err(0));
    }

    fn an_error_ends_a_loop_that_would_never_finish() {
        cases(1, |case| {
            let ran = AtomicUsize::new(0);
            let result = case.pool.over(indices(usize::MAX)).try_for_each(|i| {
                ran.fetch_add(1, SeqCst);
                if i == 5 {
                    Err(i)
                } else {
                    Ok(())
                }
            });
            assert_eq!(result, Err(5));
            assert!(ran.into_inner() < usize::MAX / 4);
        });
    }

    fn a_panic_is_not_hidden_by_an_error() {
        let (pool, meeting) = (Pool::new(2).unwrap(), Meeting::default());
        assert_panics("on purpose", || {
            pool.over(indices(2)).try_for_each(|i| {
                meeting.attend(i);
                if i == 0 {
                    Err(())
                } else {
                    fail()
                }
            })
        });
    }
}
