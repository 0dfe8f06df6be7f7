//! Only the making of a batch counts against the timeout.

use forkpool::loader::{Dataset, DatasetError, Loader};

use crate::datasets::*;
use crate::processes::{send, Note};
use crate::support::{fork, isolated, wait_until, Ending};

/// Counts down. Only that of epoch 0 is slow to drop.
struct SlowStream(u32, u64);

impl Iterator for SlowStream {
    type Item = Result<u32, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0 = self.0.checked_sub(1)?;
        Some(Ok(self.0))
    }
}

impl Drop for SlowStream {
    fn drop(&mut self) {
        if self.1 == 0 {
            std::thread::sleep(BRIEF * 8);
        }
    }
}

forkpool::dataset_fn! {
    fn slow_stream(len: u32) -> Result<Dataset<Vec<u32>>, DatasetError> {
        Ok(Dataset::stream(move |worker| Ok(SlowStream(len, worker.epoch()))))
    }

    /// Says that it has begun, and waits for an answer.
    fn conversing(path: std::path::PathBuf, size: usize) -> Result<Dataset<Vec<u8>>, DatasetError> {
        Ok(Dataset::in_batches(1, move |_| {
            mark(&path);
            wait_until("the consumer is stopped", || marks(&path) >= 2);
            log::warn!("one record");
            Ok(vec![0; size])
        }))
    }
}

isolated! {
    fn time_for_which_the_consumer_is_stopped_does_not_count() {
        log::set_max_level(log::LevelFilter::Warn);
        for (size, ends_while_stopped) in [(4 << 20, true), (8, false)] {
            let note = Note::new();
            let consumer = fork(|| {
                let builder = Loader::builder(conversing, &(note.0.clone(), size)).workers(1);
                let mut loader = builder.timeout(BRIEF * 7).start_timeout(BRIEF * 200).build().unwrap();
                assert_eq!(all(loader.epoch(0))[0].len(), size);
            });
            wait_until("the batch is begun", || marks(&note.0) == 1);
            std::thread::sleep(BRIEF / 3);
            send(consumer.0 as u32, libc::SIGSTOP);
            ends_while_stopped.then(|| mark(&note.0));
            std::thread::sleep(BRIEF * 8);
            send(consumer.0 as u32, libc::SIGCONT);
            std::thread::sleep(BRIEF / 3);
            mark(&note.0);
            assert_eq!(consumer.wait(), Ending::Exited(0));
        }
    }

    #[cfg(feature = "serde")]
    fn dropping_a_batch_does_not_count_against_the_next() {
        use forkpool::invoke::Serde;

        #[derive(serde::Serialize, serde::Deserialize)]
        struct SlowToDrop(usize);

        impl Drop for SlowToDrop {
            fn drop(&mut self) {
                if self.0 == 0 && forkpool::loader::worker_info().is_some() {
                    std::thread::sleep(BRIEF * 8);
                }
            }
        }

        forkpool::dataset_fn! {
            fn slow_to_drop() -> Result<Dataset<Serde<SlowToDrop>>, DatasetError> {
                Ok(Dataset::in_batches(2, |keys| Ok(Serde(SlowToDrop(keys[0].index())))))
            }
        }

        let builder = Loader::builder(slow_to_drop, &()).workers(1);
        let mut loader = builder.timeout(BRIEF * 5).start_timeout(BRIEF * 200).build().unwrap();
        assert_eq!(all(loader.epoch(0)).len(), 2);
    }

    fn dropping_a_streams_iterator_does_not_count() {
        let build = |len| {
            let builder = Loader::builder(slow_stream, &len).workers(1).batch_size(2).persistent_workers(true);
            builder.timeout(BRIEF * 5).start_timeout(BRIEF * 200).build().unwrap()
        };
        assert_eq!(all(build(3).epoch(0)), [vec![2, 1], vec![0]]);
        // This iterator is dropped only when the next epoch opens another.
        let mut loader = build(20);
        loader.epoch(0).next().unwrap().unwrap();
        assert_eq!(all(loader.epoch(1)).len(), 10);
    }
}
