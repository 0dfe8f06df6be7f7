//! A healthy epoch does not end for lack of descriptors, or because an idle worker died.

use forkpool::loader::{Array, Dataset, DatasetError, LoadError, Loader};

use crate::datasets::*;
use crate::processes::{await_deaths, children, send};
use crate::support::isolated;

forkpool::dataset_fn! {
    fn many_arrays(len: usize, is_stream: bool) -> Result<Dataset<Vec<Array<u32>>>, DatasetError> {
        let make = |index: usize| Ok(Array::from(&vec![index as u32; LARGE / 2][..]));
        Ok(match is_stream {
            true => Dataset::stream(move |_| Ok((0..len).map(make))),
            false => Dataset::indexed(len, move |key| make(key.index())),
        })
    }
}

/// Checks the arrays of an epoch, and says how many were in shared memory.
fn shared(epoch: impl Iterator<Item = Result<Vec<Array<u32>>, LoadError>>, len: usize) -> usize {
    let arrays = epoch.flat_map(Result::unwrap).enumerate();
    let shared: Vec<_> = arrays
        .map(|(index, array)| {
            assert_filled(&array, index);
            array.is_shared()
        })
        .collect();
    assert_eq!(shared.len(), len);
    shared.iter().filter(|&&is_shared| is_shared).count()
}

isolated! {
    fn many_workers_with_many_arrays_fit_in_the_usual_limit_of_open_files() {
        set_limit(libc::RLIMIT_NOFILE, 1024);
        let builder = Loader::builder(many_arrays, &(32 * 64, false)).batch_size(64).workers(32);
        let mut loader = builder.build().unwrap();
        let epoch = loader.epoch(0);
        let has_made_one = |&pid: &u32| segments(pid).len() >= 64;
        crate::support::wait_until("all have made a batch", || children().iter().all(has_made_one));
        let count = shared(epoch, 32 * 64);
        // For any other user, the kernel also limits the descriptors that are in flight.
        assert!(count == 32 * 64 || unsafe { libc::geteuid() } != 0, "{count}");
    }

    fn a_consumer_with_few_descriptors_or_none_gets_copies() {
        set_limit(libc::RLIMIT_NOFILE, 128);
        for (spare, is_stream, workers) in [(0, false, 2), (5, false, 2), (0, true, 1), (5, true, 1)] {
            let builder = Loader::builder(many_arrays, &(400, is_stream)).batch_size(20).workers(workers);
            let mut loader = builder.prefetch(4).persistent_workers(true).build().unwrap();
            let mut files: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
            files.truncate(files.len() - spare);
            loader.epoch(0).next().unwrap().unwrap();
            let count = shared(loader.epoch(1), 400);
            assert!(count < 400 && (count > 0) == (spare > 0), "{count}");
            drop(files);
            assert_eq!(shared(loader.epoch(2), 400), 400);
        }
    }

    fn the_workers_that_there_is_room_for_do_the_work_but_a_stream_needs_all() {
        set_limit(libc::RLIMIT_NOFILE, 48);
        let mut loader = plain(100).workers(40).build().unwrap();
        assert!((2..40).contains(&children().len()));
        for epoch in 0..2 {
            assert!(indices(loader.epoch(epoch)).concat().into_iter().eq(0..100));
        }
        let stream = Loader::builder(ranges, &vec![]).workers(40).build();
        assert!(matches!(stream, Err(LoadError::Start { .. })));
    }

    fn a_persistent_worker_that_dies_between_epochs_is_replaced() {
        for is_stream in [false, true] {
            let builder = Loader::builder(many_arrays, &(8, is_stream)).workers(1 + usize::from(!is_stream));
            let mut loader = builder.persistent_workers(true).build().unwrap();
            for epoch in 0..6 {
                shared(loader.epoch(epoch), 8);
                let victim = children()[0];
                send(victim, libc::SIGKILL);
                if epoch % 2 == 0 {
                    await_deaths(&[victim]);
                }
            }
        }
    }

    fn a_batch_that_kills_its_worker_is_not_taken_for_a_death_between_epochs() {
        let sampler = |_, epoch| [vec![epoch as usize]];
        let note = crate::processes::Note::new();
        let builder = with_script(2, &[(1, &(on("once", &note.0) + "|raise 9"))]).batch_sampler(sampler);
        let mut loader = builder.workers(1).persistent_workers(true).build().unwrap();
        assert_eq!(indices(loader.epoch(0)), [[0]]);
        assert!(matches!(loader.epoch(1).next(), Some(Err(LoadError::Died { batch: Some(0), .. }))));
    }
}
