//! Each index runs once, on as many threads as the pool has.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Mutex;
use std::time::Duration;

use forkpool::Pool;

use crate::support::*;

fn tiles_of(pool: &Pool, range: usize, tile: usize) -> Vec<(usize, usize)> {
    let tiles = Mutex::new(Vec::new());
    pool.parallelize_1d_tile_1d(range, tile, |start, len| {
        tiles.lock().unwrap().push((start, len))
    });
    let mut tiles = tiles.into_inner().unwrap();
    tiles.sort_unstable();
    tiles
}

isolated! {
    fn each_index_runs_once_for_random_ranges_and_thread_counts() {
        let mut random = Random::new(1);
        for threads in [1, 2, 3, 4, 7, 9, 17] {
            let pool = Pool::new(threads).unwrap();
            (0..40).for_each(|range| assert_each_once(&pool, range));
            for _ in 0..60 {
                let bits = random.below(15);
                assert_each_once(&pool, random.below(2 << bits));
            }
        }
    }

    fn each_index_runs_once_when_some_items_block() {
        let mut random = Random::new(2);
        for threads in [2, 5, 12] {
            let pool = Pool::new(threads).unwrap();
            for _ in 0..30 {
                let (range, period) = (random.below(400), 20 + random.below(100));
                let (phase, sum) = (random.below(period), AtomicUsize::new(0));
                pool.parallelize_1d(range, |index| {
                    if index % period == phase {
                        std::thread::sleep(Duration::from_micros(300));
                    }
                    sum.fetch_add(index * index + 1, Relaxed);
                });
                assert_eq!(sum.into_inner(), (0..range).map(|index| index * index + 1).sum());
            }
        }
    }

    fn every_thread_comes_to_a_loop_up_to_256() {
        for threads in [2, 3, 8, 64, 65, 128, 256] {
            let pool = Pool::builder().threads(threads).stack_size(1 << 20).build().unwrap();
            assert_full_width(&pool, threads);
            // Once more, after the workers have gone to sleep.
            std::thread::sleep(Duration::from_millis(10));
            assert_full_width(&pool, threads);
        }
    }

    fn the_first_item_may_wait_for_all_the_others() {
        for threads in [2, 3, 8] {
            let pool = Pool::new(threads).unwrap();
            for (round, range) in [2, 3, 17, 1000, 100_000].repeat(4).into_iter().enumerate() {
                let (caller, finished) = (thread_id(), AtomicUsize::new(0));
                pool.parallelize_1d(range, |index| match index {
                    0 => {
                        assert_eq!(thread_id(), caller);
                        wait_until("the others finish", || finished.load(Relaxed) == range - 1);
                    }
                    _ => _ = finished.fetch_add(1, Relaxed),
                });
                std::thread::sleep(Duration::from_micros(100 * round as u64));
            }
        }
    }

    fn tiles_start_at_multiples_and_only_the_last_is_short() {
        let (pool, mut random) = (Pool::new(3).unwrap(), Random::new(3));
        for _ in 0..300 {
            let (range, tile) = (random.below(300), 1 + random.below(40));
            let starts = (0..range).step_by(tile);
            let expected: Vec<_> = starts.map(|start| (start, tile.min(range - start))).collect();
            assert_eq!(tiles_of(&pool, range, tile), expected);
        }
    }

    fn each_chunk_comes_with_its_index() {
        for (len, chunk_len) in [(0, 3), (1, 3), (9, 3), (1000, 7), (5, usize::MAX)] {
            let mut data = vec![0; len];
            forkpool::parallelize_chunks_mut(&mut data, chunk_len, |index, chunk| {
                chunk.iter_mut().for_each(|element| *element += index + 1);
            });
            assert!(data.iter().enumerate().all(|(at, &element)| element == at / chunk_len + 1));
        }
    }

    fn the_largest_ranges_do_not_overflow() {
        const MAX: usize = usize::MAX;
        let pool = Pool::new(3).unwrap();
        assert_eq!(tiles_of(&pool, MAX, MAX), [(0, MAX)]);
        assert_eq!(tiles_of(&pool, MAX, MAX - 1), [(0, MAX - 1), (MAX - 1, 1)]);
        assert_eq!(tiles_of(&pool, MAX, MAX / 2), [(0, MAX / 2), (MAX / 2, MAX / 2), (MAX - 1, 1)]);

        // Such loops can only end early. More of them than would wrap any 64-bit counter.
        for range in [MAX, MAX - 1, MAX / 2 + 1].repeat(3) {
            let stop = |index| {
                assert!(index < range);
                if index == 1000 {
                    std::panic::resume_unwind(Box::new(index));
                }
            };
            let payload = catch_unwind(AssertUnwindSafe(|| pool.parallelize_1d(range, stop)));
            assert_eq!(payload.unwrap_err().downcast_ref(), Some(&1000_usize));
            assert_each_once(&pool, 100);
        }
    }

    fn a_tile_or_chunk_of_zero_is_refused_by_name() {
        let message = |call: fn()| {
            let payload = catch_unwind(call).unwrap_err();
            let text = payload.downcast_ref::<&str>().map(|text| text.to_string());
            text.or(payload.downcast_ref::<String>().cloned()).unwrap()
        };
        let tile = message(|| forkpool::parallelize_1d_tile_1d(0, 0, |_, _| ()));
        assert!(tile.starts_with("tile size must not be zero"), "{tile}");
        let chunk = message(|| forkpool::parallelize_chunks_mut(&mut [0], 0, |_, _| ()));
        assert_eq!(chunk, "chunk size must not be zero");
    }

    fn a_warm_call_allocates_nothing() {
        let pool = Pool::new(4).unwrap();
        assert_full_width(&pool, 4);
        let mut data = vec![0_u32; 10_000];
        let before = Counting::calls();
        for round in 0..300 {
            pool.parallelize_1d(round, |index| _ = std::hint::black_box(index));
            pool.parallelize_1d_tile_1d(round, 7, |start, _| _ = std::hint::black_box(start));
            pool.parallelize_chunks_mut(&mut data, 100, |_, chunk| chunk.fill(1));
            if round % 50 == 0 {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        assert_eq!(Counting::calls(), before);
    }
}
