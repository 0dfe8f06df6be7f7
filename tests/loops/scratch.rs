//! Scratch is made lazily, used by one task at a time, and reused.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::Arc;
use std::thread;

use forkpool::{indices, Pool, Scratch};

use crate::cases::{assert_panics, cases, fail, Meeting};
use crate::support::isolated;

/// Scratch whose buffers are numbered from 0, in the order of their making.
fn numbered(made: &AtomicUsize) -> Scratch<usize, impl Fn() -> usize + '_> {
    Scratch::new(|| made.fetch_add(1, SeqCst))
}

isolated! {
    fn nothing_is_made_until_a_task_asks() {
        let made = AtomicUsize::new(0);
        let (scratch, pool) = (numbered(&made), Pool::new(8).unwrap());
        pool.parallelize_1d(0, |_| drop(scratch.checkout()));
        assert_eq!(made.load(SeqCst), 0);
        for asker in 0..100 {
            pool.parallelize_1d(100, |i| drop((i == asker).then(|| scratch.checkout())));
        }
        assert_eq!(made.load(SeqCst), 1);
    }

    fn many_loops_make_no_more_buffers_than_threads_and_lose_no_update() {
        cases(4, |case| {
            let mut scratch = Scratch::new(|| 0);
            for _ in 0..20 {
                case.over(indices(2000))
                    .for_each(|_| *scratch.checkout() += 1);
            }
            let sums: Vec<usize> = scratch.drain().collect();
            assert!(sums.len() <= case.pool.thread_count());
            assert_eq!(sums.iter().sum::<usize>(), 40_000);
        });
    }

    fn two_tasks_at_once_get_two_buffers_and_later_loops_reuse_them() {
        let made = AtomicUsize::new(0);
        let scratch = numbered(&made);
        for _ in 0..5 {
            let (pool, meeting) = (Pool::new(2).unwrap(), Meeting::default());
            let held = pool.over(indices(2)).collect(|i| {
                meeting.attend(i);
                scratch.checkout()
            });
            assert_eq!(*held[0] + *held[1], 1);
        }
    }

    fn a_buffer_held_across_a_nested_loop_goes_to_no_other_task() {
        cases(5, |case| {
            let (mut scratch, pool) = (Scratch::new(|| 0), case.pool);
            case.over(indices(60)).for_each(|outer| {
                let mut held = scratch.checkout();
                *held = outer;
                pool.parallelize_1d(20, |_| *scratch.checkout() = usize::MAX);
                thread::yield_now();
                assert_eq!(*held, outer);
            });
            assert!((2..=2 * pool.thread_count()).contains(&scratch.drain().count()));
        });
    }

    fn threads_that_come_and_go_share_one_buffer() {
        let made = AtomicUsize::new(0);
        let scratch = numbered(&made);
        for _ in 0..300 {
            thread::scope(|scope| _ = scope.spawn(|| assert_eq!(*scratch.checkout(), 0)));
        }
    }

    fn a_buffer_comes_back_from_a_panic() {
        let made = AtomicUsize::new(0);
        let scratch = numbered(&made);
        assert_panics("on purpose", || {
            Pool::new(2).unwrap().parallelize_1d(1, |_| {
                let _held = scratch.checkout();
                fail()
            })
        });
        assert_eq!(*scratch.checkout(), 0);
    }
}

#[test]
fn a_thread_gets_the_buffer_that_it_had_last() {
    let made = AtomicUsize::new(0);
    let scratch = numbered(&made);
    let mut held: Vec<_> = (0..3).map(|_| scratch.checkout()).collect();
    drop(held.remove(1));
    assert_eq!(*scratch.checkout(), 1);
    drop(held);
    assert_eq!(*scratch.checkout(), 1);
}

#[test]
fn a_maker_that_panicked_is_asked_again() {
    let calls = AtomicUsize::new(0);
    let mut scratch = Scratch::new(|| match calls.fetch_add(1, SeqCst) {
        0 => fail(),
        call => call,
    });
    assert_panics("on purpose", || scratch.checkout());
    assert_eq!(*scratch.checkout(), 1);
    assert!(scratch.drain().eq([1]));
}

#[test]
fn every_buffer_is_dropped_once_even_if_its_guard_was_forgotten() {
    let token = Arc::new(());
    let mut scratch = Scratch::new(|| token.clone());
    std::mem::forget(scratch.checkout());
    drop(scratch.checkout());
    assert_eq!(Arc::strong_count(&token), 3);
    scratch.clear();
    assert_eq!(Arc::strong_count(&token), 1);
    drop((scratch.checkout(), scratch.checkout()));
    assert!(scratch.drain().next().is_some());
    drop(scratch.checkout());
    drop(scratch);
    assert_eq!(Arc::strong_count(&token), 1);
}
