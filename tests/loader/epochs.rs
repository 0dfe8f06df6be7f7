//! Workers from one epoch to the next, and epochs that are dropped halfway.

use std::path::PathBuf;

use forkpool::loader::{Dataset, DatasetError, Loader};

use crate::datasets::*;
use crate::processes::{children, Note};
use crate::support::{isolated, wait_until};

struct OnDrop(String);

impl Drop for OnDrop {
    fn drop(&mut self) {
        act(&self.0).unwrap();
    }
}

forkpool::dataset_fn! {
    fn with_a_destructor(action: String) -> Result<Dataset<usize>, DatasetError> {
        let guard = OnDrop(action);
        Ok(Dataset::in_batches(4, move |_| Ok(std::mem::size_of_val(&guard))))
    }

    /// Counts its builds, and each batch is how many it has made.
    fn counting(path: PathBuf) -> Result<Dataset<usize>, DatasetError> {
        mark(&path);
        let mut made = 0;
        Ok(Dataset::in_batches(1, move |_| {
            made += 1;
            Ok(made)
        }))
    }
}

isolated! {
    fn a_dataset_lives_for_an_epoch_unless_its_worker_is_persistent() {
        for workers in [0, 1] {
            for (persistent, made, builds) in [(false, [1, 1, 1], 3), (true, [1, 2, 3], 1)] {
                let note = Note::new();
                let builder = Loader::builder(counting, &note.0).workers(workers);
                let mut loader = builder.persistent_workers(persistent).build().unwrap();
                assert_eq!([0, 1, 2].map(|epoch| all(loader.epoch(epoch))[0]), made);
                assert_eq!(marks(&note.0), builds);
                assert_eq!(children().len(), if persistent { workers } else { 0 });
            }
        }
        assert_eq!(children(), []);
    }

    fn no_batch_of_a_dropped_or_forgotten_epoch_leaks_into_the_next() {
        let builder = || plain(20).shuffle(true);
        let mut here = builder().build().unwrap();
        for persistent in [false, true] {
            let mut loader = builder().workers(2).persistent_workers(persistent).build().unwrap();
            for number in 0..6 {
                let mut epoch = loader.epoch(number);
                let taken = number as usize * 3;
                assert_eq!(indices(epoch.by_ref().take(taken)), indices(here.epoch(number).take(taken)));
                if number % 2 == 1 {
                    std::mem::forget(epoch);
                }
            }
        }
    }

    fn dropping_an_epoch_does_not_wait_for_a_hung_worker() {
        for persistent in [false, true] {
            let note = Note::new();
            let builder = with_script(6, &[(1, &(on("once", &note.0) + "|hang"))]).workers(2);
            let mut loader = builder.persistent_workers(persistent).build().unwrap();
            let mut epoch = loader.epoch(0);
            let first = pids(epoch.by_ref().take(1))[0];
            wait_until("the worker hangs", || marks(&note.0) == 1);
            drop(epoch);
            assert_eq!(children().len(), if persistent { 2 } else { 0 });
            let next = pids(loader.epoch(1));
            assert_eq!((next.len(), next[0] == first), (6, persistent));
        }
    }

    fn idle_workers_drop_their_datasets_but_cannot_hold_the_consumer_up() {
        let note = Note::new();
        for action in [on("mark", &note.0), "hang".into(), "exit 1".into()] {
            let mut loader = Loader::builder(with_a_destructor, &action).workers(2).build().unwrap();
            assert_eq!(all(loader.epoch(0)).len(), 4);
            assert_eq!((marks(&note.0), children()), (2, vec![]));
        }
    }
}
