//! Errors, panics, deaths and hangs.

use std::path::PathBuf;

use forkpool::loader::{worker_info, Dataset, DatasetError, LoadError, Loader};

use crate::datasets::*;
use crate::processes::{await_deaths, children, send, Note};
use crate::support::isolated;

#[derive(Debug)]
struct Wrapped(std::io::Error);

impl std::fmt::Display for Wrapped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cannot decode")
    }
}

impl std::error::Error for Wrapped {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

forkpool::dataset_fn! {
    /// One worker acts as it builds the dataset, or in its hook.
    fn starting(id: u32, in_hook: bool, action: String) -> Result<Dataset<Vec<usize>>, DatasetError> {
        if !in_hook && worker_info().map_or(0, |worker| worker.id()) == id {
            act(&action)?;
        }
        Ok(Dataset::indexed(4, |key| Ok(key.index())).on_worker_start(move |worker| {
            if in_hook && worker.id() == id { act(&action) } else { Ok(()) }
        }))
    }

    /// Worker 0 waits for worker 1, as for a lock around a download. That one has much to say first.
    fn downloading(done: PathBuf, dies: bool) -> Result<Dataset<Vec<usize>>, DatasetError> {
        if worker_info().unwrap().id() == 0 {
            act(&on("await", &done))?;
        } else {
            (0..100).for_each(|_| log::error!("{}", "#".repeat(50_000)));
            mark(&done);
            if dies {
                act("exit 3")?;
            }
        }
        Ok(Dataset::indexed(4, |key| Ok(key.index())))
    }

    fn growing(path: PathBuf) -> Result<Dataset<Vec<usize>>, DatasetError> {
        Ok(Dataset::indexed(1 + marks(&path), |key| Ok(key.index())))
    }

    fn with_a_cause() -> Result<Dataset<u8>, DatasetError> {
        Ok(Dataset::in_batches(1, |_| Err(Wrapped(std::io::Error::other("bad header")).into())))
    }
}

fn texts<B: std::fmt::Debug>(epoch: impl Iterator<Item = Result<B, LoadError>>) -> Vec<String> {
    let text =
        |batch: Result<B, LoadError>| batch.map_or_else(|e| e.to_string(), |b| format!("{b:?}"));
    epoch.map(text).collect()
}

/// The indices before the error that ends the epoch, and that error.
fn until_the_end(loader: &mut Loader<Vec<Sample>>, epoch: u64) -> (Vec<usize>, LoadError) {
    let mut items: Vec<_> = loader.epoch(epoch).collect();
    let error = items.pop().unwrap().unwrap_err();
    (indices(items.into_iter()).concat(), error)
}

isolated! {
    fn an_error_takes_its_batchs_place_even_if_it_is_ready_first() {
        let script = [(0, "sleep 100"), (3, "fail bad file")];
        for (workers, who) in [(2, Some(1)), (0, None)] {
            let mut loader = with_script(6, &script).batch_size(2).workers(workers).build().unwrap();
            let mut epoch = loader.epoch(0);
            assert_eq!(indices(epoch.by_ref().take(1)), [[0, 1]]);
            let Some(Err(LoadError::Failed { worker, batch, message, .. })) = epoch.next() else {
                panic!("no error");
            };
            assert_eq!((worker, batch, &*message), (who, Some(1), "sample 3: bad file"));
            assert_eq!(indices(epoch), [[4, 5]]);
        }
    }

    fn a_panic_takes_its_batchs_place() {
        for (workers, who) in [(2, Some(1)), (0, None)] {
            let mut loader = with_script(4, &[(1, "panic oh no")]).workers(workers).build().unwrap();
            let mut epoch = loader.epoch(0).skip(1);
            let Some(Err(LoadError::Panicked { worker, message, location, .. })) = epoch.next() else {
                panic!("no panic");
            };
            assert_eq!((worker, &*message), (who, "oh no"));
            assert_eq!(location.is_some_and(|at| at.contains("datasets.rs")), workers > 0);
            assert_eq!(indices(epoch), [[2], [3]]);
        }
    }

    fn an_errors_sources_come_with_it() {
        let mut loader = Loader::builder(with_a_cause, &()).workers(1).build().unwrap();
        let expected = "the dataset failed on batch 0 in worker 0: cannot decode: bad header";
        assert_eq!(texts(loader.epoch(0)), [expected]);
    }

    fn a_failing_start_is_that_workers_first_error_and_the_next_epoch_tries_again() {
        for (id, in_hook) in [(0, true), (1, true), (1, false)] {
            let note = Note::new();
            let action = on("once", &note.0) + "|fail no device";
            let builder = Loader::builder(starting, &(id, in_hook, action)).workers(2);
            let mut loader = builder.persistent_workers(true).build().unwrap();
            let expected = (0..4).map(|batch| match batch % 2 == id {
                true => format!("the dataset failed on batch {batch} in worker {id}: no device"),
                false => format!("[{batch}]"),
            });
            assert_eq!(texts(loader.epoch(0)), expected.collect::<Vec<_>>());
            assert_eq!(all(loader.epoch(1)).concat(), [0, 1, 2, 3]);
        }
    }

    fn the_hook_runs_once_in_a_worker_and_not_in_the_caller() {
        for (workers, persistent, runs) in [(0, false, 0), (2, true, 1), (2, false, 3)] {
            let note = Note::new();
            let builder = Loader::builder(starting, &(0, true, on("mark", &note.0)));
            let mut loader = builder.workers(workers).persistent_workers(persistent).build().unwrap();
            (0..3).for_each(|epoch| assert_eq!(all(loader.epoch(epoch)).len(), 4));
            assert_eq!(marks(&note.0), runs);
        }
    }

    fn a_dataset_that_cannot_be_built_fails_the_build() {
        let build = |action: &str, workers| {
            let builder = Loader::builder(starting, &(0, false, action.into())).workers(workers);
            builder.timeout(BRIEF * if action == "hang" { 1 } else { 200 }).build().unwrap_err()
        };
        assert_eq!(build("fail no folder", 0).to_string(), "the dataset failed: no folder");
        assert_eq!(build("fail no folder", 2).to_string(), "the dataset failed in worker 0: no folder");
        assert!(matches!(build("panic", 0), LoadError::Panicked { .. }));
        assert!(matches!(build("exit 3", 2), LoadError::Died { code: Some(3), .. }));
        assert!(matches!(build("hang", 2), LoadError::Timeout { worker: 0, .. }));
        assert_eq!(children(), []);
    }

    fn the_build_attends_to_a_worker_that_the_first_is_waiting_for() {
        log::set_max_level(log::LevelFilter::Error);
        let build = |note: &Note, dies| {
            Loader::builder(downloading, &(note.0.clone(), dies)).workers(2).build().unwrap()
        };
        assert_eq!(all(build(&Note::new(), false).epoch(0)).concat(), [0, 1, 2, 3]);
        let last = build(&Note::new(), true).epoch(0).last().unwrap();
        assert!(matches!(last, Err(LoadError::Died { worker: 1, code: Some(3), .. })), "{last:?}");
    }

    fn a_dataset_whose_length_changes_is_reported() {
        for workers in [0, 1] {
            let note = Note::new();
            let mut loader = Loader::builder(growing, &note.0).workers(workers).build().unwrap();
            mark(&note.0);
            let texts = texts(loader.epoch(1));
            assert!(texts[0].contains("gave 2 samples") && texts[0].contains("but 1"), "{texts:?}");
        }
    }

    fn a_death_is_reported_while_an_earlier_batch_is_still_awaited() {
        let mut loader = with_script(9, &[(0, "hang"), (1, "exit 3")]).workers(2).build().unwrap();
        let workers = children();
        let (before, error) = until_the_end(&mut loader, 0);
        let LoadError::Died { worker: 1, batch: Some(1), pid, code: Some(3), stderr, .. } = &error else {
            panic!("{error}");
        };
        assert!(before.is_empty() && workers.contains(pid) && stderr.contains("last words"));
        assert!(error.to_string().starts_with(&format!("worker 1 (pid {pid}) exited with code 3")));
        assert_eq!(children(), []);
    }

    fn a_signal_is_named_with_a_hint_after_the_batches_that_were_ready() {
        for (signal, words) in [
            (libc::SIGKILL, "(SIGKILL) on batch 2; the system may be out of memory"),
            (libc::SIGBUS, "(SIGBUS) on batch 2; a file that the dataset maps"),
            (libc::SIGSEGV, "(SIGSEGV) on batch 2"),
        ] {
            let builder = with_script(9, &[(2, &format!("raise {signal}"))]).workers(1).prefetch(4);
            let (before, error) = until_the_end(&mut builder.build().unwrap(), 0);
            assert_eq!(before, [0, 1]);
            assert!(matches!(error, LoadError::Died { signal: found, .. } if found == Some(signal)));
            assert!(error.to_string().contains(words), "{error}");
        }
    }

    fn a_replaced_worker_loses_and_repeats_nothing() {
        for in_order in [true, false] {
            let notes = [0, 7, 9, 29].map(|index| (index, Note::new()));
            let actions = notes.each_ref().map(|(index, note)| (*index, on("once", &note.0) + "|raise 9"));
            let script = actions.each_ref().map(|(index, action)| (*index, &**action));
            let builder = with_script(30, &script).batch_size(2).workers(2).in_order(in_order);
            let mut found = indices(builder.retries(1).build().unwrap().epoch(0)).concat();
            if !in_order {
                found.sort();
            }
            assert_eq!(found, (0..30).collect::<Vec<_>>());
            assert!(notes.iter().all(|(_, note)| marks(&note.0) == 1));
        }
    }

    fn workers_that_are_killed_at_any_moment_are_replaced() {
        let builder = Loader::builder(filled, &(300, LARGE)).workers(3).retries(20);
        let mut count = 0;
        for (index, batch) in builder.build().unwrap().epoch(0).enumerate() {
            let (array, pid) = batch.unwrap();
            if index % 17 == 0 && children().contains(&pid) {
                send(pid, libc::SIGKILL);
                await_deaths(&[pid]);
            }
            assert_filled(&array, index);
            count += 1;
        }
        assert_eq!(count, 300);
    }

    fn retries_are_bounded() {
        let note = Note::new();
        let script = [(2, &*on("mark", &note.0)), (2, "exit 4")];
        let mut loader = with_script(5, &script).workers(1).retries(3).build().unwrap();
        let (before, error) = until_the_end(&mut loader, 0);
        assert!(matches!(error, LoadError::Died { batch: Some(2), code: Some(4), .. }), "{error}");
        assert_eq!((before, marks(&note.0)), (vec![0, 1], 4));
        assert_eq!(indices(loader.resume(0, 3)), [[3], [4]]);

        let builder = Loader::builder(starting, &(1, true, "exit 5".into())).workers(2).retries(2);
        let last = builder.build().unwrap().epoch(0).last().unwrap();
        assert!(matches!(last, Err(LoadError::Died { worker: 1, code: Some(5), .. })));
    }

    fn a_hung_worker_times_out_and_is_killed() {
        for in_order in [true, false] {
            let note = Note::new();
            let builder = with_script(4, &[(3, &(on("once", &note.0) + "|hang"))]).workers(2);
            let builder = builder.timeout(BRIEF * 5).in_order(in_order).persistent_workers(true);
            let mut loader = builder.build().unwrap();
            let (before, error) = until_the_end(&mut loader, 0);
            assert_eq!(before.len(), 3);
            assert_eq!(error.to_string(), "worker 1 timed out on batch 3 after 1.5s; it was making sample 3");
            assert_eq!(all(loader.epoch(1)).len(), 4);
            assert_eq!(children().len(), 2);
        }
    }

    fn neither_a_slow_start_nor_a_slow_consumer_times_out() {
        let builder = Loader::builder(starting, &(1, true, "sleep 2000".into())).workers(2);
        let mut loader = builder.timeout(BRIEF * 5).start_timeout(BRIEF * 200).build().unwrap();
        let mut epoch = loader.epoch(0);
        assert_eq!(all(epoch.by_ref().take(2)), [[0], [1]]);
        std::thread::sleep(BRIEF * 6);
        assert_eq!(all(epoch), [[2], [3]]);
    }

    fn log_records_hide_no_finished_batch_from_a_death() {
        log::set_max_level(log::LevelFilter::Warn);
        let note = Note::new();
        let (begun, after_it) = (on("mark", &note.0), on("await", &note.0));
        // Worker 1 has sent three batches when it begins its fourth, and then worker 0 dies.
        let script = [
            (0, &*after_it), (0, "exit 3"),
            (1, "log 500"), (3, "log 500"), (5, "log 500"), (7, &begun), (7, "hang"),
        ];
        let mut loader = with_script(8, &script).workers(2).prefetch(4).in_order(false).build().unwrap();
        let (workers, epoch) = (children(), loader.epoch(0));
        let is_dead = |&pid: &u32| crate::processes::state(pid) == Some('Z');
        crate::support::wait_until("a worker dies", || workers.iter().any(is_dead));
        await_deaths(&Vec::from_iter(workers.into_iter().filter(is_dead)));
        let mut items: Vec<_> = epoch.collect();
        assert!(matches!(items.pop(), Some(Err(LoadError::Died { worker: 0, .. }))));
        assert_eq!(indices(items.into_iter()), [[1], [3], [5]]);
    }
}
