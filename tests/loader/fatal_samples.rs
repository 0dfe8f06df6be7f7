//! Samples that crash or hang their worker: they are named, and can be left out.

use std::sync::mpsc::{channel, Receiver};

use forkpool::loader::{Dataset, DatasetError, Key, LoadError, Loader, LoaderBuilder};
use forkpool::loader::{Position, SkippedSample};

use crate::datasets::*;
use crate::processes::{children, Note};
use crate::seccomp::refuse;
use crate::support::isolated;

/// Each sample's index and draw seed.
type Batch = Vec<(usize, u64)>;

const KINDS: [&str; 4] = ["indexed", "stacked", "in_batches", "collate"];

forkpool::dataset_fn! {
    /// The script runs in the function that `kind` names. An index past the end stands for all.
    fn decoding(kind: String, len: usize, script: Script) -> Result<Dataset<Batch>, DatasetError> {
        let get = move |key: Key| {
            for (_, action) in script.iter().filter(|(index, _)| *index == key.index() || *index >= len) {
                act(action)?;
            }
            Ok::<_, DatasetError>((key.index(), key.draw_seed()))
        };
        Ok(match &*kind {
            "indexed" => Dataset::indexed(len, get),
            "stacked" => Dataset::stacked(len, move |key| Ok(([0_u8; 4], get(key)?))).collate(|batch| Ok(batch.1)),
            "in_batches" => Dataset::in_batches(len, move |keys| keys.iter().copied().map(&get).collect()),
            _ => Dataset::indexed(len, Ok).collate(move |keys| keys.into_iter().map(&get).collect()),
        })
    }

    fn crashing_on_pairs() -> Result<Dataset<Batch>, DatasetError> {
        Ok(Dataset::in_batches(4, |keys| act(if keys.len() > 1 { "raise 9" } else { "sleep 0" }).map(|()| vec![])))
    }
}

fn builder(kind: &str, len: usize, script: &[(usize, &str)]) -> LoaderBuilder<Batch> {
    let script = script.iter().map(|&(index, action)| (index, action.into()));
    Loader::builder(decoding, &(kind.into(), len, script.collect()))
        .batch_size(4)
        .workers(2)
}

fn skipping(builder: LoaderBuilder<Batch>) -> (Loader<Batch>, Receiver<SkippedSample>) {
    let (sender, reports) = channel();
    let builder = builder.skip_bad_samples(move |sample| sender.send(sample).unwrap());
    (
        builder
            .retries(1)
            .start_timeout(BRIEF * 200)
            .build()
            .unwrap(),
        reports,
    )
}

fn reported(reports: &Receiver<SkippedSample>) -> Vec<usize> {
    reports
        .try_iter()
        .map(|sample| sample.index().unwrap())
        .collect()
}

fn last_error(builder: LoaderBuilder<Batch>) -> LoadError {
    builder
        .build()
        .unwrap()
        .epoch(0)
        .last()
        .unwrap()
        .unwrap_err()
}

/// The samples of two shuffled epochs of 16, but for `bad`, in sorted order.
fn all_but(bad: &[usize]) -> Batch {
    let loader = builder("indexed", 16, &[])
        .shuffle(true)
        .workers(0)
        .build()
        .unwrap();
    let mut samples = all(loader.into_batches(Position::default(), 2)).concat();
    samples.retain(|sample| !bad.contains(&sample.0));
    samples.sort();
    samples
}

isolated! {
    fn the_error_names_the_sample_or_else_those_of_its_batch() {
        for kind in KINDS {
            let error = last_error(builder(kind, 16, &[(10, "raise 11")]));
            let (named, words) = match kind {
                "indexed" | "stacked" => (&[10][..], "it was making sample 10"),
                _ => (&[8, 9, 10, 11][..], "it was making the samples [8, 9, 10, 11]"),
            };
            assert!(matches!(&error, LoadError::Died { batch: Some(2), samples, .. } if samples == named), "{error}");
            assert!(error.to_string().contains(words), "{error}");
        }
        // Neither setting is enough alone.
        let hanging = || builder("indexed", 16, &[(10, "hang")]).timeout(BRIEF * 3).start_timeout(BRIEF * 200);
        for builder in [hanging().retries(1), hanging().skip_bad_samples(drop)] {
            let error = last_error(builder);
            assert!(matches!(&error, LoadError::Timeout { samples, .. } if samples == &[10]), "{error}");
        }
    }

    fn all_but_the_samples_that_crash_arrive_with_their_own_seeds() {
        let script = [(0, "raise 11"), (5, "exit 3"), (6, "raise 6"), (15, "raise 9")];
        for (kind, (in_order, persistent)) in KINDS.into_iter().zip([(true, true), (false, true), (true, false), (false, false)]) {
            let base = builder(kind, 16, &script).shuffle(true).in_order(in_order);
            let (loader, reports) = skipping(base.persistent_workers(persistent));
            let mut found = all(loader.into_batches(Position::default(), 2)).concat();
            found.sort();
            assert_eq!(found, all_but(&[0, 5, 6, 15]), "{kind}");
            let mut reports: Vec<_> = reports.try_iter().map(|it| (it.epoch(), it.index().unwrap(), it.to_string())).collect();
            reports.sort();
            assert!(reports.iter().map(|it| it.1).eq([0, 5, 6, 15].repeat(2)), "{reports:?}");
            assert_eq!(reports[0].2, "sample 0: its worker was killed by signal 11 (SIGSEGV)");
            assert!(reports[1].2.ends_with("last words"));
        }
        assert_eq!(children(), []);
    }

    fn they_are_found_without_shared_memory_too() {
        refuse(libc::SYS_memfd_create, None, libc::ENOSYS);
        let (mut loader, reports) = skipping(builder("indexed", 8, &[(6, "raise 9")]));
        assert_eq!((all(loader.epoch(0)).concat().len(), reported(&reports)), (7, vec![6]));
    }

    fn a_sample_that_hangs_is_left_out() {
        for (kind, in_order) in [("indexed", true), ("in_batches", false)] {
            let base = builder(kind, 8, &[(2, "hang")]).in_order(in_order);
            let (mut loader, reports) = skipping(base.timeout(BRIEF * 3));
            assert_eq!(all(loader.epoch(0)).concat().len(), 7);
            let texts: Vec<_> = reports.try_iter().map(|it| it.to_string()).collect();
            assert_eq!(texts, ["sample 2: it timed out after 900ms"]);
        }
    }

    fn a_batch_may_lose_all_its_samples_to_crashes_and_errors() {
        let crash = "raise 9";
        let script = [(0, crash), (1, crash), (2, crash), (3, crash), (4, "fail bad"), (5, crash), (6, "panic oh"), (7, crash)];
        let (mut loader, reports) = skipping(builder("indexed", 9, &script));
        assert_eq!(all(loader.epoch(0)).iter().map(Vec::len).collect::<Vec<_>>(), [1]);
        assert_eq!(reported(&reports), [0, 1, 2, 3, 5, 7, 4, 6]);
    }

    fn a_sample_that_crashes_once_is_not_left_out() {
        for kind in KINDS {
            let notes = [Note::new(), Note::new()];
            let once = notes.each_ref().map(|note| on("once", &note.0) + "|raise 9");
            let (mut loader, reports) = skipping(builder(kind, 4, &[(0, &once[0]), (1, "raise 9"), (2, &once[1])]));
            assert_eq!((all(loader.epoch(0)).concat().len(), reported(&reports)), (3, vec![1]));
        }
    }

    fn no_sample_is_blamed_for_the_fault_of_a_whole_batch() {
        let (mut loader, reports) = skipping(Loader::builder(crashing_on_pairs, &()).batch_size(2).workers(1));
        assert!(matches!(loader.epoch(0).collect::<Vec<_>>()[..], [Err(LoadError::Died { batch: Some(0), .. })]));
        assert_eq!(reported(&reports), []);

        let (mut loader, reports) = skipping(builder("indexed", 4, &[(4, "sleep 300")]).timeout(BRIEF * 3));
        assert!(matches!(loader.epoch(0).collect::<Vec<_>>()[..], [Err(LoadError::Timeout { .. })]));
        assert_eq!(reported(&reports), []);
    }

    fn a_dataset_whose_every_sample_crashes_is_given_up() {
        for size in [1, 1000] {
            let deaths = Note::new();
            let script = [(usize::MAX, &*on("mark", &deaths.0)), (usize::MAX, "raise 9")];
            let (mut loader, _reports) = skipping(builder("indexed", 1 << 20, &script).batch_size(size).workers(1));
            assert!(matches!(loader.epoch(0).collect::<Vec<_>>()[..], [Err(LoadError::Died { .. })]));
            assert_eq!(marks(&deaths.0), 129 * 2);
        }
    }

    fn endless_retries_still_leave_a_sample_out() {
        let deaths = Note::new();
        let base = builder("indexed", 4, &[(1, &on("mark", &deaths.0)), (1, "raise 9")]);
        let mut loader = base.skip_bad_samples(drop).retries(u32::MAX).build().unwrap();
        assert_eq!((all(loader.epoch(0)).concat().len(), marks(&deaths.0)), (3, 9));
    }

    fn a_good_sample_ends_a_run_of_fatal_ones() {
        let script: Vec<_> = (0..140).filter(|&index| index != 70).map(|index| (index, "raise 9")).collect();
        let (mut loader, reports) = skipping(builder("indexed", 140, &script).batch_size(140));
        assert_eq!((all(loader.epoch(0))[0].len(), reported(&reports).len()), (1, 139));
    }
}
