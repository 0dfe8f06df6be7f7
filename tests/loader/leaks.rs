//! Memory stays flat.

use forkpool::loader::{Array, ArrayMut, Dataset, DatasetError, Loader};

use crate::datasets::*;
use crate::processes::{children, descriptors};
use crate::support::{isolated, Counting};

forkpool::dataset_fn! {
    /// An array of a random size, and the bytes on the worker's heap.
    fn measuring(len: usize) -> Result<Dataset<(Array<u8>, usize)>, DatasetError> {
        Ok(Dataset::in_batches(len, |keys| {
            let size = keys[0].seed() as usize % (256 << 10);
            let heap = Counting::live_bytes();
            Ok((ArrayMut::for_overwrite(size).freeze(), heap))
        }))
    }
}

/// The heaps of this process and of a worker, and the segments here, at their least over the last
/// few of `count` batches. That leaves out what happens to be in flight.
fn settled(epoch: impl Iterator<Item = (Array<u8>, usize)>, count: usize) -> [usize; 3] {
    let (mut ours, mut theirs) = (usize::MAX, usize::MAX);
    for (_, heap) in epoch.take(count).skip(count - 300) {
        (ours, theirs) = (ours.min(Counting::live_bytes()), theirs.min(heap));
    }
    [ours, theirs, segments(std::process::id()).len()]
}

const SLACK: usize = 64 << 10;

isolated! {
    fn memory_is_flat_over_100000_batches() {
        let mut loader = Loader::builder(measuring, &200_000).workers(2).build().unwrap();
        let mut epoch = loader.epoch(0).map(Result::unwrap);
        let early = settled(epoch.by_ref(), 1000);
        let late = settled(epoch.by_ref(), 100_000);
        assert!(late[0] < early[0] + SLACK && late[1] < early[1] + SLACK, "{early:?} {late:?}");
        assert!(late[2] < 40, "{late:?}");
    }

    fn ten_times_the_length_costs_only_the_shuffle_order() {
        for shuffle in [false, true] {
            let [short, long] = [100_000, 1_000_000].map(|len| {
                let builder = Loader::builder(measuring, &len).shuffle(shuffle).workers(2);
                settled(builder.build().unwrap().epoch(0).map(Result::unwrap), 500)
            });
            let order = usize::from(shuffle) * 900_000 * size_of::<usize>();
            assert!(long[0] < short[0] + order + SLACK && long[1] < short[1] + SLACK, "{short:?} {long:?}");
        }
    }

    fn segments_that_were_needed_once_are_given_back() {
        let mut loader = Loader::builder(filled, &(1000, LARGE)).workers(1).build().unwrap();
        let mut epoch = loader.epoch(0);
        let worker = all(epoch.by_ref().take(200))[0].1;
        assert!(segments(std::process::id()).len() >= 200);
        epoch.nth(100);
        assert!(segments(std::process::id()).len() <= 4 && segments(worker).len() <= 4);
    }

    fn epochs_that_end_early_leave_nothing_behind() {
        let before = descriptors(std::process::id());
        for persistent in [false, true] {
            let builder = Loader::builder(filled, &(100, LARGE)).workers(2);
            let mut loader = builder.persistent_workers(persistent).build().unwrap();
            for epoch in 0..30 {
                assert_filled(&loader.epoch(epoch).nth(3).unwrap().unwrap().0, 3);
            }
            assert!(segments(std::process::id()).len() <= if persistent { 10 } else { 0 });
        }
        assert_eq!((segments(std::process::id()), children()), (vec![], vec![]));
        assert_eq!(descriptors(std::process::id()), before);
    }
}
