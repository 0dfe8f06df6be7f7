//! The thread's index, caps on threads, and the grain.

use std::collections::{HashMap, HashSet};
use std::thread::{self, ThreadId};

use forkpool::{dynamic_tiles, indices, no_pool, with_max_threads, Pool, Thread};

use crate::cases::{assert_panics, cases, Meeting};
use crate::support::isolated;

/// Gives other threads a chance at the loop, and says who ran this item.
fn who((place, _): (Thread, usize)) -> (Thread, ThreadId) {
    thread::yield_now();
    (place, thread::current().id())
}

fn width(pool: &Pool, cap: usize) -> usize {
    let ready = pool.over(indices(100).with_thread()).max_threads(cap);
    let seen = ready.collect(who);
    let width = seen[0].0.width();
    assert!(seen.into_iter().collect::<HashSet<_>>().len() <= width);
    width
}

isolated! {
    fn each_thread_has_its_own_index_below_a_fixed_width() {
        cases(15, |case| {
            let count = 1 + case.extent(100);
            let seen = case.over(indices(count).with_thread()).collect(who);
            let width = seen[0].0.width();
            assert!(width <= case.pool.thread_count() && (case.cap == 0 || width <= case.cap));
            let mut owners = HashMap::from([(0, thread::current().id())]);
            for (place, id) in seen {
                assert!(place.width() == width && place.index() < width);
                assert_eq!(*owners.entry(place.index()).or_insert(id), id);
            }
            assert_eq!(owners.values().collect::<HashSet<_>>().len(), owners.len());
        });
    }

    fn a_nested_loop_numbers_its_thread_afresh() {
        let (pool, meeting) = (Pool::new(2).unwrap(), Meeting::default());
        let seen = pool.over(indices(2).with_thread()).collect(|(outer, i)| {
            meeting.attend(i);
            let inner = pool.over(indices(9).with_thread()).collect(who)[8].0;
            (outer.index(), inner.index(), inner.width())
        });
        assert_eq!(seen, [(0, 0, 1), (1, 0, 1)]);
    }

    fn the_lowest_cap_holds() {
        let pool = Pool::new(6).unwrap();
        assert_eq!(
            [0, 1, 2, 6, 9].map(|cap| width(&pool, cap)),
            [6, 1, 2, 6, 6]
        );
        with_max_threads(3, || {
            assert_eq!([0, 2, 5].map(|cap| width(&pool, cap)), [3, 2, 3]);
            assert_eq!(
                [0, 2, 5].map(|cap| with_max_threads(cap, || width(&pool, 0))),
                [3, 2, 3]
            );
        });
        assert_panics("on purpose", || {
            with_max_threads(1, || crate::cases::fail())
        });
        assert_eq!(width(&pool, 0), 6);
        let _guard = no_pool();
        assert_eq!(width(&pool, 4), 1);
    }

    fn no_grain_is_split() {
        cases(20, |case| {
            let (count, grain) = (case.extent(1000), case.grain);
            let source = dynamic_tiles([count], [1]).with_thread();
            let runs = case.gather(source, |(place, tile)| (tile.start()[0], place.width()));
            for (start, width) in runs {
                assert!(start % grain == 0 && width <= count.div_ceil(grain));
            }
        });
    }

    fn a_loop_of_one_grain_runs_inline_and_a_longer_one_does_not() {
        let pool = Pool::new(4).unwrap();
        let width = |count| {
            pool.over(indices(count).with_thread())
                .grain(50)
                .collect(who)[0]
                .0
                .width()
        };
        assert_eq!([49, 50, 51].map(width), [1, 1, 2]);
        let widest = |count| {
            let ready = pool.over(indices(count).with_thread()).grain(5000);
            ready.map_reduce(|| 0, |(place, _)| place.width(), usize::max)
        };
        assert_eq!([4999, 5000, 5001].map(widest), [1, 1, 2]);
        assert_panics("must not be zero", || pool.over(indices(1)).grain(0));
    }

    fn workers_that_were_sent_to_sleep_wake_for_the_next_loop() {
        let pool = Pool::new(2).unwrap();
        for _ in 0..20 {
            let meeting = Meeting::default();
            pool.over(indices(2))
                .sleep_after()
                .for_each(|i| meeting.attend(i));
        }
    }
}
