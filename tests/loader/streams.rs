//! Streaming datasets: workers take turns, and leave when they are drained.

use forkpool::loader::{LoadError, Loader, LoaderBuilder};

use crate::datasets::*;
use crate::support::isolated;

fn streaming(shares: &[(u32, u32)]) -> LoaderBuilder<Vec<u32>> {
    Loader::builder(ranges, &shares.to_vec()).workers(shares.len())
}

fn shown(epoch: impl Iterator<Item = Result<Vec<u32>, LoadError>>) -> String {
    let show = |batch| match batch {
        Ok(batch) => format!("{batch:?}"),
        Err(LoadError::Failed { batch, .. }) => format!("failed {}", batch.unwrap()),
        Err(LoadError::Panicked { batch, .. }) => format!("panicked {}", batch.unwrap()),
        Err(error) => panic!("{error}"),
    };
    epoch.map(show).collect::<Vec<_>>().join(" ")
}

isolated! {
    fn streams_take_turns() {
        for prefetch in 1..4 {
            let mut loader = streaming(&[(2, 6), (6, 9)]).prefetch(prefetch).build().unwrap();
            assert_eq!((loader.sample_count(), loader.batch_count()), (None, None));
            assert_eq!(all(loader.epoch(0)).concat(), [2, 6, 3, 7, 4, 8, 5]);
        }
    }

    fn a_drained_worker_leaves_the_rotation() {
        let builder = || streaming(&[(0, 0), (10, 14), (20, 21), (30, 33)]).unbatched();
        assert_eq!(all(builder().build().unwrap().epoch(0)), [10, 20, 30, 11, 31, 12, 32, 13]);
        let mut as_ready = all(builder().in_order(false).build().unwrap().epoch(0));
        as_ready.sort();
        assert_eq!(as_ready, [10, 11, 12, 13, 20, 30, 31, 32]);
    }

    fn a_short_last_batch_arrives_in_every_epoch_of_persistent_workers() {
        let builder = || streaming(&[(0, 5), (10, 13)]).batch_size(2).persistent_workers(true);
        let mut keeping = builder().build().unwrap();
        let mut dropping = builder().drop_last(true).build().unwrap();
        for epoch in 0..3 {
            assert_eq!(shown(keeping.epoch(epoch)), "[0, 1] [10, 11] [2, 3] [12] [4]");
            assert_eq!(shown(dropping.epoch(epoch)), "[0, 1] [10, 11] [2, 3]");
        }
    }

    fn a_stream_starts_over_after_a_dropped_epoch_and_can_resume() {
        for workers in [0, 1] {
            let builder = streaming(&[(0, 9)]).batch_size(2).workers(workers);
            let mut loader = builder.persistent_workers(true).build().unwrap();
            assert_eq!(shown(loader.epoch(0).take(1)), "[0, 1]");
            assert_eq!(shown(loader.epoch(1)), "[0, 1] [2, 3] [4, 5] [6, 7] [8]");
            assert_eq!(shown(loader.resume(1, 3)), "[6, 7] [8]");
        }
    }

    fn an_error_loses_no_sample_and_a_panic_ends_the_stream() {
        for workers in [0, 1] {
            let run = |share| {
                let builder = streaming(&[share]).batch_size(2).workers(workers);
                shown(builder.build().unwrap().epoch(0))
            };
            assert_eq!(run((97, 103)), "[97, 98] failed 1 [99, 101] [102]");
            assert_eq!(run((197, 203)), "[197, 198] panicked 1 [199]");
        }
    }

    fn a_stream_that_cannot_open_fails_once() {
        let mut loader = streaming(&[(0, 3)]).workers(2).build().unwrap();
        assert_eq!(shown(loader.epoch(0)), "[0] failed 1 [1] [2]");
    }
}
