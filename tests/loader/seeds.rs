//! Seeds and the shuffle order. Users store them, so no number here may ever change.

use std::collections::BTreeSet;

use forkpool::loader::{worker_info, worker_state, Dataset, DatasetError, Loader};

use crate::datasets::*;
use crate::support::isolated;

/// A worker's id, count, epoch and seed.
type Seen = (u32, u32, u64, u64);

forkpool::dataset_fn! {
    /// What the worker saw as it built the dataset, and sees now, on another thread.
    fn identities() -> Result<Dataset<Vec<(Seen, Seen)>>, DatasetError> {
        let see = || worker_info().map(|it| (it.id(), it.count(), it.epoch(), it.seed())).unwrap();
        let first = see();
        Ok(Dataset::indexed(3, move |_| Ok((first, std::thread::spawn(see).join().unwrap()))))
    }

    fn draws() -> Result<Dataset<Vec<u64>>, DatasetError> {
        Ok(Dataset::indexed(16, |key| Ok(key.draw_seed())))
    }

    fn states() -> Result<Dataset<Vec<([u32; 4], u64)>>, DatasetError> {
        Ok(Dataset::stream(|worker| Ok([Ok((worker.state(), worker.seed()))])))
    }
}

#[test]
fn worker_state_equals_numpys() {
    for (seed, worker, state) in [
        (0, 0, [0xb0f478be, 0xdb2cd7e7, 0x2c71ba49, 0xabf4641a]),
        (42, 3, [0x6e1325ab, 0xf2cfa797, 0xb35c13cf, 0x9224a3a0]),
        (1 << 32, 0, [0xe45b7fc2, 0x78082392, 0xd5fa9c8d, 0x84d994e6]),
        (
            u64::MAX,
            u32::MAX,
            [0x768b2f55, 0x5c5dfa0a, 0x7e155237, 0xd5ca044a],
        ),
    ] {
        assert_eq!(worker_state(seed, worker), state);
    }
    // NumPy 1.24 gives this digest of 10,000 more.
    let digest = (0..10_000_u32)
        .flat_map(|i| {
            let seed = u64::from(i).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            worker_state(seed, i.wrapping_mul(2_654_435_761))
        })
        .fold(0_u64, |sum, word| {
            sum.wrapping_mul(31).wrapping_add(word.into())
        });
    assert_eq!(digest, 0x24b0_6f15_d6ea_2b58);
}

fn order(len: usize, seed: u64, epoch: u64) -> Vec<usize> {
    let mut loader = plain(len)
        .batch_size(len)
        .shuffle(true)
        .seed(seed)
        .build()
        .unwrap();
    indices(loader.epoch(epoch)).concat()
}

#[test]
fn the_shuffle_order_is_pinned() {
    assert_eq!(order(10, 0, 0), [5, 6, 3, 7, 2, 4, 9, 8, 1, 0]);
    assert_eq!(order(10, 0, 1), [5, 0, 9, 8, 7, 1, 6, 2, 3, 4]);
    assert_eq!(order(10, 42, 7), [5, 2, 4, 8, 6, 1, 7, 0, 9, 3]);
    assert_eq!(
        order(10, u64::MAX, u64::MAX),
        [7, 2, 6, 8, 5, 9, 0, 4, 1, 3]
    );
    let long = order(1_000_000, 42, 0);
    assert_eq!(
        (&long[..3], long[999_999]),
        (&[741_330, 275_709, 519_399][..], 137_256)
    );
}

#[test]
fn every_order_is_about_as_likely() {
    let mut counts = std::collections::BTreeMap::new();
    for epoch in 0..12_000 {
        *counts.entry(order(4, 1, epoch)).or_insert(0) += 1;
    }
    assert_eq!(counts.len(), 24);
    assert!(
        counts.values().all(|count| (420..580).contains(count)),
        "{counts:?}"
    );
}

#[test]
fn sample_seeds_are_pinned() {
    for (seed, epoch, expected) in [
        (0, 0, [0x2382_75bc_38fc_be91, 0xf89a_2566_b582_2c54]),
        (42, 7, [0x020a_28ed_9e2b_2bc4, 0x17e0_3160_b634_5c52]),
    ] {
        let samples = all(plain(2)
            .unbatched()
            .seed(seed)
            .build()
            .unwrap()
            .epoch(epoch));
        assert_eq!([samples[0].1, samples[1].1], expected);
    }
}

#[test]
fn draw_seeds_are_pinned() {
    let builder = || Loader::builder(draws, &()).batch_size(2);
    assert_eq!(
        all(builder().build().unwrap().epoch(0).take(2)),
        [
            [0xf601_16ef_56a2_c6c2, 0x0667_b401_7c1a_c294],
            [0x6a09_e54a_9b0b_3a80, 0x9765_8a3d_e0c0_8cbe]
        ]
    );
    let mut rank = builder().seed(42).shard(3, 4).build().unwrap();
    assert_eq!(all(rank.epoch(7))[1][1], 0xf54e_7dee_0557_6117);
}

isolated! {
    fn each_draw_of_a_repeated_index_has_its_own_seed_however_it_is_loaded() {
        let builder = || Loader::builder(draws, &()).batch_sampler(|_, _| vec![vec![0, 1, 0, 0]; 50]);
        let mut seeds = BTreeSet::new();
        for (rank, epoch) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
            let whole = all(builder().shard(rank, 2).build().unwrap().epoch(epoch));
            let mut loader = builder().shard(rank, 2).workers(2).build().unwrap();
            assert_eq!(all(loader.resume(epoch, 7)), whole[7..]);
            seeds.extend(whole.concat());
        }
        assert_eq!(seeds.len(), 400);
    }

    fn worker_seeds_are_pinned() {
        let builder = || Loader::builder(states, &()).unbatched().seed(42);
        let mut loader = builder().workers(4).build().unwrap();
        let first = all(loader.epoch(0));
        assert_eq!(first[3], (worker_state(42, 3), 0xf2cf_a797_6e13_25ab));
        assert_eq!(all(loader.epoch(7))[1].0, [0x2a8c7e9c, 0x65033a73, 0x4188ac81, 0xfb86cfe5]);
        assert_eq!(all(builder().build().unwrap().epoch(0)), first[..1]);
    }

    fn workers_draw_differently_from_each_other_and_in_each_epoch_and_the_same_on_a_rerun() {
        let run = |seed, persistent| {
            let builder = Loader::builder(identities, &()).unbatched().workers(3).seed(seed);
            let mut loader = builder.persistent_workers(persistent).build().unwrap();
            let mut seeds = Vec::new();
            for epoch in 5..8 {
                for (id, (first, now)) in all(loader.epoch(epoch)).into_iter().enumerate() {
                    assert_eq!((now.0, now.1, now.2), (id as u32, 3, epoch));
                    assert_eq!(first.2, if persistent { 0 } else { epoch });
                    seeds.push(now.3);
                }
            }
            seeds
        };
        let seeds = run(1, false);
        assert_eq!(run(1, true), seeds);
        assert_eq!(seeds.into_iter().chain(run(2, true)).collect::<BTreeSet<_>>().len(), 18);
        assert_eq!(worker_info(), None);
    }

    fn an_epoch_resumes_from_any_batch_without_making_the_earlier_ones() {
        let builder = || plain(10).batch_size(3).shuffle(true).workers(2).persistent_workers(true);
        let mut loader = builder().build().unwrap();
        let whole = all(loader.epoch(3));
        for batch in 0..=4 {
            assert_eq!(all(loader.resume(3, batch)), whole[batch..]);
        }
        let error = loader.resume(3, 5).next().unwrap().unwrap_err();
        assert!(error.to_string().contains("4 batches cannot resume at batch 5"), "{error}");

        let mut loader = with_script(3, &[(0, "exit 1")]).workers(2).build().unwrap();
        assert_eq!(indices(loader.resume(0, 1)), [[1], [2]]);
    }
}
