//! Denormals are flushed in one loop's tasks, and nowhere else.
#![allow(unsafe_code)]

use std::hint::black_box;

use forkpool::{indices, Indexed, Loop, Pool};

use crate::cases::{assert_panics, fail, Meeting};
use crate::support::isolated;

/// Whether a denormal result, and a denormal input, come out as zero.
#[inline(never)]
fn flushed() -> [bool; 2] {
    let result = black_box(f32::MIN_POSITIVE) * black_box(0.5);
    let input = black_box(f64::from_bits(1)) * black_box(1e300);
    [
        black_box(result).to_bits() == 0,
        black_box(input).to_bits() == 0,
    ]
}

fn flushing(pool: &Pool) -> Loop<'_, impl Indexed<Item = usize>> {
    // SAFETY: these tests' tasks are sound whether or not an operation flushes.
    unsafe { pool.over(indices(2)).flush_denormals() }
}

/// The mode on each of the two threads of the loop.
fn modes(ready: Loop<'_, impl Indexed<Item = usize>>) -> Vec<[bool; 2]> {
    let meeting = Meeting::default();
    ready.collect(|i| {
        meeting.attend(i);
        flushed()
    })
}

fn assert_restored(pool: &Pool) {
    assert_eq!(flushed(), [false; 2]);
    assert_eq!(modes(pool.over(indices(2))), [[false; 2]; 2]);
}

isolated! {
    fn the_caller_and_the_workers_flush_for_one_loop() {
        let pool = Pool::new(2).unwrap();
        assert_eq!(modes(flushing(&pool)), [[true; 2]; 2]);
        assert_restored(&pool);
        assert_eq!(
            flushing(&pool).max_threads(1).collect(|_| flushed()),
            [[true; 2]; 2]
        );
        assert_restored(&pool);
    }

    fn the_mode_is_restored_after_a_panic_or_an_error() {
        let (pool, meeting) = (Pool::new(2).unwrap(), Meeting::default());
        assert_panics("on purpose", || {
            flushing(&pool).for_each(|i| {
                meeting.attend(i);
                fail()
            })
        });
        assert_restored(&pool);
        assert_panics("on purpose", || {
            flushing(&pool).map_reduce(|| (), drop, |(), ()| fail())
        });
        assert_restored(&pool);
        assert_eq!(
            flushing(&pool).try_for_each(|_| Err(flushed())),
            Err([true; 2])
        );
        assert_restored(&pool);
    }

    fn a_nested_loop_puts_back_the_outer_mode() {
        let pool = Pool::new(2).unwrap();
        flushing(&pool).for_each(|_| {
            flushing(&pool).for_each(drop);
            assert_eq!(flushed(), [true; 2]);
        });
        assert_restored(&pool);
    }

    fn the_last_fold_flushes_too_and_passes_the_mode_to_no_new_worker() {
        let (pool, other) = (Pool::new(2).unwrap(), Pool::new(2).unwrap());
        let reduce = |_, _| {
            other.parallelize_1d(2, drop);
            flushed()
        };
        assert_eq!(
            flushing(&pool).map_reduce(flushed, |_| flushed(), reduce),
            [true; 2]
        );
        assert_restored(&other);
    }
}
