//! Arrays arrive in shared memory, and stay as they are for as long as anyone holds them.

use std::collections::BTreeSet;

use forkpool::loader::{Array, ArrayMut, Dataset, DatasetError, Loader, SharedMemory};

use crate::datasets::*;
use crate::processes::{await_deaths, descriptors, send, Note};
use crate::support::{fork, isolated, wait_until, Ending};

type Mixed = (
    Array<u8>,
    Vec<u8>,
    Array<[f64; 3]>,
    Option<Array<u16>>,
    Array<i64>,
    String,
);

forkpool::dataset_fn! {
    fn mixed() -> Result<Dataset<Mixed>, DatasetError> {
        Ok(Dataset::in_batches(3, |_| {
            let points = Array::from(&vec![[1.0, 2.0, 3.0]; LARGE][..]);
            let (small, empty) = (Array::from(&[5, 6, 7][..]), ArrayMut::zeroed(0).freeze());
            let bytes = Array::from(&vec![1; 4 * LARGE + 1][..]);
            Ok((bytes, vec![2; 9000], points, Some(small), empty, "label".into()))
        }))
    }

    /// Writes only to the item at the batch's index.
    fn one_hot() -> Result<Dataset<Array<u32>>, DatasetError> {
        Ok(Dataset::in_batches(20, |keys| {
            let mut array = ArrayMut::zeroed(LARGE);
            array[keys[0].index()] = 1;
            Ok(array.into())
        }))
    }

    /// Puts the array of its first batch in all of them, and then fills another.
    fn caching() -> Result<Dataset<[Array<u32>; 3]>, DatasetError> {
        let mut cached = None;
        Ok(Dataset::in_batches(50, move |keys| {
            let make = || Array::from(&vec![keys[0].index() as u32; LARGE][..]);
            let first = cached.get_or_insert_with(make);
            Ok([first.clone(), first.clone(), make()])
        }))
    }

    fn per_sample() -> Result<Dataset<Vec<Array<u32>>>, DatasetError> {
        Ok(Dataset::indexed(3000, |key| Ok(Array::from(&vec![key.index() as u32; LARGE][..]))))
    }

    /// Its second batch tries to write to the array of its first, which it has kept.
    fn scribbling() -> Result<Dataset<(Array<u32>, bool)>, DatasetError> {
        let mut kept = None;
        Ok(Dataset::in_batches(2, move |keys| {
            let array = kept.get_or_insert_with(|| ArrayMut::<u32>::zeroed(LARGE).freeze());
            let start = array.as_ptr().cast_mut();
            let has_written = keys[0].index() == 1 && unsafe {
                libc::mprotect(start.cast(), 4096, libc::PROT_READ | libc::PROT_WRITE) == 0 && {
                    start.write_volatile(9);
                    true
                }
            };
            Ok((array.clone(), has_written))
        }))
    }

    /// As it is dropped, it leaves a thread that fills arrays. Worker 1 then takes its time.
    fn restless() -> Result<Dataset<Array<u32>>, DatasetError> {
        struct Parting;
        impl Drop for Parting {
            fn drop(&mut self) {
                std::thread::spawn(|| loop {
                    drop([(); 8].map(|()| Array::from(&vec![u32::MAX; LARGE][..])));
                });
                if forkpool::loader::worker_info().unwrap().id() == 1 {
                    std::thread::sleep(BRIEF);
                }
            }
        }
        let parting = Parting;
        Ok(Dataset::in_batches(4, move |keys| {
            let _ = &parting;
            Ok(Array::from(&vec![keys[0].index() as u32; LARGE][..]))
        }))
    }

    /// A child of the worker writes to the array after the consumer has it.
    fn forking(go: std::path::PathBuf) -> Result<Dataset<Array<u32>>, DatasetError> {
        Ok(Dataset::in_batches(1, move |_| {
            let mut array = ArrayMut::zeroed(LARGE);
            let _ = fork(|| {
                wait_until("the consumer has the array", || marks(&go) == 1);
                array.fill(9);
                mark(&go);
            });
            Ok(array.freeze())
        }))
    }
}

isolated! {
    fn a_batch_holds_several_aligned_arrays_and_metadata() {
        for (workers, mode) in [(0, SharedMemory::Reused), (1, SharedMemory::Reused), (1, SharedMemory::Sealed), (1, SharedMemory::Off)] {
            let builder = Loader::builder(mixed, &()).workers(workers).shared_memory(mode);
            for (bytes, plain, points, small, empty, label) in all(builder.build().unwrap().epoch(0)) {
                let small = small.unwrap();
                assert!(bytes[..] == vec![1; 4 * LARGE + 1] && plain == [2; 9000]);
                assert!(points[..] == vec![[1.0, 2.0, 3.0]; LARGE]);
                assert_eq!((&small[..], empty.len(), &*label), (&[5, 6, 7][..], 0, "label"));
                let is_shared = workers > 0 && mode != SharedMemory::Off;
                assert_eq!([bytes.is_shared(), points.is_shared(), small.is_shared()], [is_shared, is_shared, false]);
                let starts = [bytes.as_ptr() as usize, points.as_ptr() as usize, small.as_ptr() as usize];
                assert_eq!(starts.map(|start| start % 64), [0; 3]);
            }
        }
    }

    fn released_segments_are_reused_and_held_ones_are_not() {
        let mut loader = Loader::builder(filled, &(400, LARGE)).workers(2).build().unwrap();
        let (mut places, mut held) = (BTreeSet::new(), Vec::new());
        for (index, batch) in loader.epoch(0).enumerate() {
            let (array, _) = batch.unwrap();
            assert!(array.is_shared());
            assert_filled(&array, index);
            places.insert(array.as_ptr());
            if index % 99 == 0 {
                held.push((index, array.clone()));
            }
        }
        assert!(places.len() <= 2 * 3 + held.len(), "{} segments", places.len());
        held.iter().for_each(|(index, array)| assert_filled(array, *index));
    }

    fn a_worker_that_has_been_dismissed_leaves_held_arrays_alone() {
        let held = all(Loader::builder(restless, &()).workers(2).build().unwrap().epoch(0));
        assert!(held.len() == 4 && held.iter().all(Array::is_shared));
        held.iter().enumerate().for_each(|(index, array)| assert_filled(array, index));
    }

    fn a_zeroed_array_is_zero_in_a_reused_segment() {
        for (index, array) in Loader::builder(one_hot, &()).workers(1).build().unwrap().epoch(0).enumerate() {
            let array = array.unwrap();
            assert_eq!((array[index], array.iter().sum::<u32>()), (1, 1));
        }
    }

    fn an_array_that_the_worker_keeps_is_not_reused() {
        for (index, batch) in Loader::builder(caching, &()).workers(1).build().unwrap().epoch(0).enumerate() {
            let [first, again, own] = batch.unwrap();
            assert!(first.is_shared() && first.as_ptr() == again.as_ptr());
            assert_filled(&first, 0);
            assert_filled(&own, index);
        }
    }

    fn an_array_outlives_its_worker_and_its_loader() {
        let mut loader = Loader::builder(filled, &(9, LARGE)).workers(1).build().unwrap();
        let (array, pid) = loader.epoch(0).nth(5).unwrap().unwrap();
        drop(loader);
        await_deaths(&[pid]);
        assert!(array.is_shared());
        assert_filled(&array, 5);
        assert_eq!(segments(std::process::id()).len(), 1);
        drop(array);
        assert_eq!(segments(std::process::id()), []);
    }

    fn the_consumer_keeps_10000_batches_with_256_open_files() {
        set_limit(libc::RLIMIT_NOFILE, 256);
        let mut loader = Loader::builder(filled, &(10_000, LARGE / 2)).workers(2).build().unwrap();
        let batches = all(loader.epoch(0));
        assert_eq!(batches.len(), 10_000);
        for (index, (array, _)) in batches.iter().enumerate() {
            assert!(array.is_shared());
            assert_filled(array, index);
        }
        assert!(descriptors(std::process::id()).len() < 10);
    }

    fn a_batch_may_hold_more_arrays_than_there_are_open_files() {
        set_limit(libc::RLIMIT_NOFILE, 256);
        let mut loader = Loader::builder(per_sample, &()).batch_size(300).workers(1).build().unwrap();
        let arrays = loader.epoch(0).flat_map(Result::unwrap).enumerate();
        assert_eq!(arrays.map(|(index, array)| assert_filled(&array, index)).count(), 3000);
    }

    fn a_segment_that_was_held_across_a_fork_is_never_reused() {
        let note = Note::new();
        let mut loader = Loader::builder(filled, &(60, LARGE)).workers(1).build().unwrap();
        let mut epoch = loader.epoch(0);
        let (array, _) = epoch.nth(7).unwrap().unwrap();
        let child = fork(|| {
            wait_until("the parent has moved on", || marks(&note.0) > 0);
            assert_filled(&array, 7);
        });
        drop(array);
        assert_eq!(epoch.map(Result::unwrap).count(), 52);
        mark(&note.0);
        assert_eq!(child.wait(), Ending::Exited(0));
    }

    fn a_child_of_the_worker_cannot_write_to_what_the_consumer_reads() {
        let note = Note::new();
        let builder = Loader::builder(forking, &note.0).workers(1).persistent_workers(true);
        let mut loader = builder.build().unwrap();
        let array = all(loader.epoch(0)).remove(0);
        mark(&note.0);
        wait_until("the child has written", || marks(&note.0) == 2);
        assert_filled(&array, 0);
    }

    fn only_the_seal_keeps_a_stray_pointer_out() {
        for (mode, seen) in [(SharedMemory::Reused, 9), (SharedMemory::Sealed, 0)] {
            let builder = Loader::builder(scribbling, &()).workers(1).shared_memory(mode);
            let batches = all(builder.build().unwrap().epoch(0));
            assert!(batches[0].0.is_shared() && batches[1].1);
            assert_eq!(batches[0].0[0], seen);
        }
    }

    fn sealed_segments_are_given_up_once_released() {
        let builder = Loader::builder(filled, &(100, LARGE)).workers(1);
        let mut loader = builder.shared_memory(SharedMemory::Sealed).build().unwrap();
        for (index, batch) in loader.epoch(0).enumerate() {
            let (array, pid) = batch.unwrap();
            assert!(array.is_shared());
            assert_filled(&array, index);
            assert!(segments(pid).len() <= 6 && segments(std::process::id()).len() <= 6);
        }
    }

    fn a_batch_stays_whole_when_its_worker_is_killed() {
        let mut loader = Loader::builder(filled, &(99, LARGE)).workers(1).build().unwrap();
        let mut epoch = loader.epoch(0);
        let (array, pid) = epoch.nth(3).unwrap().unwrap();
        send(pid, libc::SIGKILL);
        assert!(epoch.any(|batch| batch.is_err()));
        assert_filled(&array, 3);
    }
}
