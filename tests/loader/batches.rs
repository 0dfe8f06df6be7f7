//! An indexed dataset's batches: what they hold, and in which order they come.

use forkpool::loader::{worker_info, Array, Dataset, DatasetError, LoadError, Loader};

use crate::datasets::*;
use crate::processes::{children, Note};
use crate::support::{isolated, wait_until, Random};

forkpool::dataset_fn! {
    fn collated() -> Result<Dataset<(Array<f32>, String)>, DatasetError> {
        let words = Dataset::indexed(3, |key| Ok((key.index() as f32, ["a", "b", "c"][key.index()])));
        Ok(words.collate(|samples| {
            let (numbers, words): (Vec<_>, String) = samples.into_iter().unzip();
            Ok((Array::from(&numbers[..]), words))
        }))
    }

    /// Sample 5 is short.
    fn rows() -> Result<Dataset<(Array<u16>, Vec<usize>)>, DatasetError> {
        Ok(Dataset::stacked(9, |key| {
            let index = key.index();
            Ok((vec![index as u16; if index == 5 { 1 } else { 2 }], index * 10))
        }))
    }

    fn threads() -> Result<Dataset<Vec<(usize, String)>>, DatasetError> {
        Ok(Dataset::indexed(3, |_| Ok((forkpool::thread_count(), std::env::var("OMP_NUM_THREADS")?))))
    }

    fn echoed(mut bytes: Vec<u8>, (first, _): (u8, u8)) -> Result<Dataset<Vec<u8>>, DatasetError> {
        bytes[0] = first;
        Ok(Dataset::in_batches(3, move |_| Ok(bytes.clone())))
    }
}

isolated! {
    fn the_last_batch_is_short_or_dropped() {
        for workers in [0, 2] {
            let mut loader = plain(5).batch_size(2).workers(workers).build().unwrap();
            assert_eq!((loader.sample_count(), loader.batch_count()), (Some(5), Some(3)));
            assert_eq!(indices(loader.epoch(0)), [&[0, 1][..], &[2, 3], &[4]]);
            let mut loader = plain(5).batch_size(2).drop_last(true).workers(workers).build().unwrap();
            assert_eq!(loader.batch_count(), Some(2));
            assert_eq!(indices(loader.epoch(0)), [[0, 1], [2, 3]]);
        }
    }

    fn any_settings_give_each_sample_once_and_the_same_batches_as_no_workers() {
        let mut random = Random::new(6);
        for _ in 0..30 {
            let (len, size, flags) = (random.below(40), 1 + random.below(9), random.below(16));
            let base = || plain(len).batch_size(size).shuffle(flags & 1 > 0).seed(flags as u64);
            let mut here = base().build().unwrap();
            let mut there = (base().workers(1 + random.below(4)).prefetch(1 + random.below(3)))
                .persistent_workers(flags & 2 > 0)
                .in_order(flags & 4 > 0)
                .build()
                .unwrap();
            for epoch in 0..2 {
                let [mut expected, mut found] = [&mut here, &mut there].map(|loader| {
                    let keys = |batch: Vec<Sample>| batch.iter().map(|s| (s.0, s.1)).collect();
                    all(loader.epoch(epoch)).into_iter().map(keys).collect::<Vec<Vec<_>>>()
                });
                if flags & 4 == 0 {
                    expected.sort();
                    found.sort();
                }
                assert_eq!(found, expected);
                let mut seen: Vec<_> = found.concat().iter().map(|key| key.0).collect();
                seen.sort();
                assert_eq!(seen, (0..len).collect::<Vec<_>>());
            }
        }
    }

    fn no_workers_means_no_process() {
        let mut loader = plain(1).build().unwrap();
        let (_, _, worker, pid) = all(loader.epoch(0))[0][0];
        assert_eq!((worker, pid, worker_info()), (None, std::process::id(), None));
        assert_eq!(children(), []);
    }

    fn collate_shapes_the_batch() {
        for workers in [0, 2] {
            let builder = Loader::builder(collated, &()).batch_size(2).workers(workers);
            let batches = all(builder.build().unwrap().epoch(0));
            assert_eq!((&batches[0].0[..], &*batches[0].1), (&[0.0, 1.0][..], "ab"));
            assert_eq!((&batches[1].0[..], &*batches[1].1), (&[2.0][..], "c"));
        }
    }

    fn stacking_joins_rows_of_one_length() {
        for workers in [0, 2] {
            let builder = Loader::builder(rows, &()).workers(workers);
            let sampler = |_, _| [vec![3, 1], vec![4, 5], vec![5, 4], vec![]];
            let mut loader = builder.batch_sampler(sampler).build().unwrap();
            let shown = loader.epoch(0).map(|batch| match batch {
                Err(LoadError::Failed { message, .. }) => message,
                other => format!("{:?}", other.unwrap()),
            });
            assert_eq!(shown.collect::<Vec<_>>(), [
                "([3, 3, 1, 1], [30, 10])",
                "sample 5: it has 1 values, and the batch's first has 2",
                "sample 4: it has 2 values, and the batch's first has 1",
                "([], [])",
            ]);
        }
    }

    fn with_no_batching_samples_come_bare() {
        for workers in [0, 2] {
            let samples = all(plain(3).unbatched().workers(workers).build().unwrap().epoch(0));
            assert_eq!(samples.iter().map(|sample| sample.0).collect::<Vec<_>>(), [0, 1, 2]);
        }
    }

    fn a_batch_sampler_chooses_the_indices_and_a_bad_one_fails_only_its_batch() {
        for workers in [0, 2] {
            let sampler = |len: usize, epoch| [vec![len - 1, 0, 0], vec![], vec![epoch as usize], vec![1]];
            let mut loader = plain(4).batch_sampler(sampler).workers(workers).build().unwrap();
            assert_eq!(loader.batch_count(), None);
            assert_eq!(indices(loader.epoch(2)), [&[3, 0, 0][..], &[], &[2], &[1]]);
            let mut epoch = loader.resume(4, 2);
            let error = epoch.next().unwrap().unwrap_err();
            assert!(matches!(error, LoadError::Failed { batch: Some(2), .. }), "{error}");
            assert!(error.to_string().ends_with("index 4 is past the dataset's 4 samples"));
            assert_eq!(indices(epoch), [[1]]);
        }
    }

    fn in_order_a_slow_batch_keeps_its_place_and_workers_take_turns() {
        let note = Note::new();
        let script = [(0, &*on("await", &note.0)), (3, &*on("mark", &note.0))];
        let samples = all(with_script(8, &script).workers(2).build().unwrap().epoch(0)).concat();
        for (place, (index, _, worker, _)) in samples.into_iter().enumerate() {
            assert_eq!((index, worker), (place, Some(place as u32 % 2)));
        }
    }

    fn as_ready_the_others_pass_a_slow_batch() {
        let note = Note::new();
        let builder = with_script(9, &[(0, &on("await", &note.0))]).workers(2).prefetch(1);
        let mut loader = builder.in_order(false).build().unwrap();
        let mut epoch = loader.epoch(0);
        assert_eq!(indices(epoch.by_ref().take(8)).concat(), [1, 2, 3, 4, 5, 6, 7, 8]);
        mark(&note.0);
        assert_eq!(indices(epoch), [[0]]);
    }

    fn in_flight_is_prefetch_times_workers() {
        for (prefetch, in_order) in [(None, true), (Some(1), true), (Some(3), false)] {
            let note = Note::new();
            let action = on("mark", &note.0);
            let script: Vec<_> = (0..50).map(|index| (index, &*action)).collect();
            let mut builder = with_script(50, &script).workers(3).in_order(in_order);
            if let Some(prefetch) = prefetch {
                builder = builder.prefetch(prefetch);
            }
            let mut loader = builder.build().unwrap();
            let mut epoch = loader.epoch(0);
            all(epoch.by_ref().take(5));
            let most = 5 + 3 * prefetch.unwrap_or(2);
            wait_until("the workers run ahead", || marks(&note.0) >= most);
            std::thread::sleep(BRIEF / 3);
            assert_eq!(marks(&note.0), most);
        }
    }

    fn workers_share_out_the_threads() {
        std::env::remove_var("OMP_NUM_THREADS");
        let counts = |builder: forkpool::loader::LoaderBuilder<_>| -> Vec<(usize, String)> {
            all::<Vec<_>>(builder.workers(3).build().unwrap().epoch(0)).concat()
        };
        forkpool::set_thread_count(8).unwrap();
        let shares = counts(Loader::builder(threads, &()));
        assert_eq!(shares, [3, 3, 2].map(|count| (count, count.to_string())));

        forkpool::set_thread_count(2).unwrap();
        std::env::set_var("OMP_NUM_THREADS", "5");
        assert_eq!(counts(Loader::builder(threads, &()))[2], (1, "5".into()));
        assert_eq!(counts(Loader::builder(threads, &()).env("FORKPOOL_NUM_THREADS", "7"))[2].0, 7);
    }

    fn an_argument_and_batches_larger_than_the_socket_arrive() {
        let mut bytes = vec![7; 4 << 20];
        let builder = Loader::builder(echoed, &(bytes.clone(), (9, 0))).workers(3);
        bytes[0] = 9;
        assert!(all(builder.build().unwrap().epoch(0)) == [&bytes[..]; 3]);
    }

    fn a_loader_and_its_batches_move_between_threads() {
        fn shareable<T: Send + Sync>(_: &T) {}
        let builder = Loader::builder(filled, &(4, LARGE)).workers(2).persistent_workers(true);
        let mut loader = std::thread::spawn(|| builder.build()).join().unwrap().unwrap();
        let epoch = loader.epoch(0);
        let batches = std::thread::scope(|scope| scope.spawn(|| all(epoch)).join().unwrap());
        shareable(&(&batches, LoadError::Forked));
        assert_filled(&batches[3].0, 3);
    }
}
