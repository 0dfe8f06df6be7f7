//! The only owner of a batch's array writes to it in place, and nobody else sees that.

use forkpool::loader::{Array, Dataset, DatasetError, Loader, SharedMemory};

use crate::datasets::*;
use crate::processes::Note;
use crate::support::{fork, isolated, wait_until, Ending};

forkpool::dataset_fn! {
    /// An array that the worker keeps, and twice one that it does not.
    fn aliased() -> Result<Dataset<[Array<u32>; 3]>, DatasetError> {
        let mut kept = None;
        Ok(Dataset::in_batches(6, move |_| {
            let make = || Array::from(&vec![1; LARGE][..]);
            let twice = make();
            Ok([kept.get_or_insert_with(make).clone(), twice.clone(), twice])
        }))
    }
}

isolated! {
    fn the_only_owner_writes_in_place_and_the_segment_is_reused() {
        for workers in [0, 2] {
            let mut loader = Loader::builder(filled, &(50, LARGE)).workers(workers).build().unwrap();
            for (index, batch) in loader.epoch(0).enumerate() {
                let array = batch.unwrap().0;
                assert_filled(&array, index);
                let start = array.as_ptr();
                let mut array = array.try_into_mut().unwrap();
                array.fill(index as u32 + 100);
                let array = array.freeze();
                assert_eq!((array.as_ptr(), array.is_shared()), (start, workers > 0));
                assert_filled(&array, index + 100);
                assert!(segments(std::process::id()).len() <= 8);
            }
        }
    }

    fn an_array_that_anyone_else_can_read_is_copied_first() {
        for batch in Loader::builder(aliased, &()).workers(1).build().unwrap().epoch(0) {
            let [kept, first, second] = batch.unwrap();
            for array in [kept, first] {
                assert_filled(&array, 1);
                array.try_into_mut().unwrap_err().into_mut().fill(9);
            }
            assert_filled(&second, 1);
        }
        for mode in [SharedMemory::Reused, SharedMemory::Sealed, SharedMemory::Off] {
            let builder = Loader::builder(filled, &(1, LARGE)).workers(1).shared_memory(mode);
            let array = all(builder.build().unwrap().epoch(0)).remove(0).0;
            array.clone().into_mut().fill(9);
            assert_filled(&array, 0);
            assert_eq!(array.try_into_mut().is_ok(), mode != SharedMemory::Sealed);
        }
    }

    fn neither_side_of_a_fork_sees_the_others_writes() {
        let note = Note::new();
        let mut loader = Loader::builder(filled, &(2, LARGE)).workers(1).build().unwrap();
        let mut batches = all(loader.epoch(0));
        let (mut writable, frozen) = (batches.remove(0).0.into_mut(), batches.remove(0).0);
        let child = fork(|| {
            wait_until("the parent has written", || marks(&note.0) > 0);
            assert!(writable[0] == 0 && frozen[0] == 1);
            writable.fill(7);
        });
        let mut thawed = frozen.into_mut();
        (writable[0], thawed[0]) = (9, 9);
        mark(&note.0);
        assert_eq!(child.wait(), Ending::Exited(0));
        assert_eq!(writable[..2], [9, 0]);
    }
}
