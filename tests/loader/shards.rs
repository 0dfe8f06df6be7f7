//! Ranks cut one order between them. Users store checkpoints, so no number here may ever change.

use std::collections::BTreeSet;

use forkpool::loader::ShardRemainder::{self, Drop, Exact, Wrap};
use forkpool::loader::{worker_state, Dataset, DatasetError, LoadError, Loader, LoaderBuilder};

use crate::datasets::*;
use crate::support::{isolated, Random};

forkpool::dataset_fn! {
    /// Each worker's share of 0..10, with its rank, the world and its state.
    fn dealt() -> Result<Dataset<Vec<(usize, usize, usize, [u32; 4])>>, DatasetError> {
        Ok(Dataset::stream(|worker| {
            let share = (worker.global_id()..10).step_by(worker.global_count());
            Ok(share.map(move |number| Ok((number, worker.rank(), worker.world(), worker.state()))))
        }))
    }
}

/// The batches of epoch 0, for each rank.
fn ranks(
    builder: impl Fn() -> LoaderBuilder<Vec<Sample>>,
    world: usize,
    remainder: ShardRemainder,
) -> Vec<Vec<Vec<usize>>> {
    let of = |rank| {
        let builder = builder().shard(rank, world).shard_remainder(remainder);
        let mut loader = builder.build().unwrap();
        let batches = indices(loader.epoch(0));
        assert!(loader
            .batch_count()
            .iter()
            .all(|&count| count == batches.len()));
        batches
    };
    (0..world).map(of).collect()
}

#[test]
fn the_rule_is_pinned() {
    // The whole order is 5, 6, 3, 7, 2, 4, 9, 8, 1, 0.
    let of = |remainder| -> Vec<Vec<usize>> {
        let ranks = ranks(|| plain(10).shuffle(true).batch_size(2), 4, remainder);
        ranks.iter().map(|batches| batches.concat()).collect()
    };
    assert_eq!(of(Wrap), [[5, 2, 1], [6, 4, 0], [3, 9, 5], [7, 8, 6]]);
    assert_eq!(of(Drop), [[5, 2], [6, 4], [3, 9], [7, 8]]);
    assert_eq!(of(Exact), [&[5, 2, 1][..], &[6, 4, 0], &[3, 9], &[7, 8]]);
    assert_eq!(ShardRemainder::default(), Wrap);
    assert_eq!(
        ranks(|| plain(2), 5, Wrap).concat().concat(),
        [0, 1, 0, 1, 0]
    );
}

#[test]
fn ranks_get_as_many_batches_and_together_the_whole_order() {
    let mut random = Random::new(16);
    for _ in 0..300 {
        let (len, size, world) = (random.below(30), 1 + random.below(5), 1 + random.below(9));
        let order = indices(plain(len).shuffle(true).build().unwrap().epoch(0)).concat();
        let builder = || plain(len).shuffle(true).batch_size(size);
        let sampled = || {
            let batches: Vec<_> = order.iter().map(|&index| vec![index]).collect();
            plain(len).batch_sampler(move |_, _| batches.clone())
        };
        let totals = [len.next_multiple_of(world), len / world * world, len];
        for (remainder, total) in [Wrap, Drop, Exact].into_iter().zip(totals) {
            for found in [
                ranks(builder, world, remainder),
                ranks(sampled, world, remainder),
            ] {
                let samples: Vec<_> = found.iter().map(|batches| batches.concat()).collect();
                assert_eq!(samples.concat().len(), total);
                assert!((0..total).all(|at| samples[at % world][at / world] == order[at % len]));
            }
        }
        for remainder in [Wrap, Drop] {
            let found = ranks(|| builder().drop_last(len % 2 == 0), world, remainder);
            assert!(found.iter().all(|batches| batches.len() == found[0].len()));
        }
    }
}

#[test]
fn the_longest_dataset_wraps_round_without_overflow() {
    let mut loader = plain(usize::MAX).shard(6, 7).build().unwrap();
    let last = loader.batch_count().unwrap() - 1;
    assert_eq!(indices(loader.resume(0, last)), [[6 - usize::MAX % 7]]);
}

#[test]
fn a_rank_outside_the_world_is_refused() {
    for (rank, world, words) in [
        (4, 4, "`rank` is 4, and must be from 0 to 3"),
        (0, 0, "`world` is 0"),
    ] {
        let error = plain(9).shard(rank, world).build().unwrap_err();
        assert!(
            matches!(&error, LoadError::Setting { reason, .. } if reason.contains(words)),
            "{error}"
        );
    }
}

isolated! {
    fn a_rank_resumes_and_has_the_same_batches_with_workers() {
        let builder = || plain(50).shuffle(true).batch_size(3).shard(2, 4);
        let whole = indices(builder().build().unwrap().epoch(5));
        assert_eq!(indices(builder().workers(2).build().unwrap().resume(5, 2)), whole[2..]);
    }

    fn a_streams_workers_learn_their_rank_and_have_seeds_of_their_own() {
        for workers in [0, 2] {
            let (mut numbers, mut states) = (Vec::new(), BTreeSet::new());
            for rank in 0..3 {
                let builder = Loader::builder(dealt, &()).unbatched().workers(workers).seed(42);
                for (number, seen, world, state) in all(builder.shard(rank, 3).build().unwrap().epoch(0)) {
                    assert_eq!((seen, world), (rank, 3));
                    numbers.push(number);
                    states.insert(state);
                }
            }
            numbers.sort();
            assert!(numbers.into_iter().eq(0..10));
            assert_eq!(states, (0..3 * workers.max(1) as u32).map(|id| worker_state(42, id)).collect());
        }
    }
}
