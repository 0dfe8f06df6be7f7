//! The iterator that owns its loader: its position, its timed wait, and the ends of epochs.

use std::path::PathBuf;
use std::time::Duration;

use forkpool::loader::{Batches, Dataset, DatasetError, LoadError, Loader, Next, Position};

use crate::datasets::*;
use crate::processes::{await_deaths, children, send, Note};
use crate::support::{in_child, isolated, wait_until, Random};

forkpool::dataset_fn! {
    /// Six batches, each the epoch and the pid. Those of epoch 1 leave a mark.
    fn marking(path: PathBuf, is_stream: bool) -> Result<Dataset<Vec<(u64, u32)>>, DatasetError> {
        let make = move || {
            let epoch = forkpool::loader::worker_info().unwrap().epoch();
            (0..20).for_each(|_| log::warn!("a record"));
            if epoch == 1 {
                mark(&path);
            }
            Ok((epoch, std::process::id()))
        };
        Ok(match is_stream {
            true => Dataset::stream(move |_| Ok(std::iter::repeat_with(make.clone()).take(3))),
            false => Dataset::indexed(6, move |_| make()),
        })
    }
}

const START: fn() -> Position = Position::default;

fn keys(batches: impl Iterator<Item = Result<Vec<Sample>, LoadError>>) -> Vec<Vec<(usize, u64)>> {
    let of = |batch: Vec<Sample>| batch.iter().map(|sample| (sample.0, sample.1)).collect();
    all(batches).into_iter().map(of).collect()
}

isolated! {
    fn it_gives_what_epoch_after_epoch_would_and_resumes_from_any_position() {
        let mut random = Random::new(3);
        for _ in 0..25 {
            let (len, size, flags) = (random.below(20), 1 + random.below(4), random.below(4));
            let (workers, prefetch) = (random.below(4), 1 + random.below(3));
            let base = || plain(len).batch_size(size).shuffle(true);
            let mut here = base().build().unwrap();
            let expected: Vec<_> = (0..3).flat_map(|epoch| keys(here.epoch(epoch))).collect();

            let build = || base().workers(workers).prefetch(prefetch).persistent_workers(flags & 1 > 0);
            let mut batches = build().build().unwrap().into_batches(START(), 3);
            let taken = random.below(expected.len() + 1);
            assert_eq!(keys(batches.by_ref().take(taken)), expected[..taken]);
            let position = batches.checkpoint();
            assert_eq!(keys(batches.by_ref()), expected[taken..]);
            assert_eq!(batches.checkpoint(), Position::new(3, 0));
            match flags & 2 {
                0 => batches.seek(position),
                _ => batches = build().build().unwrap().into_batches(position, 3),
            }
            assert_eq!(keys(batches), expected[taken..]);

            let mut as_ready = build().in_order(false).build().unwrap().into_batches(START(), 3);
            for epoch in expected.chunks(len.div_ceil(size).max(1)) {
                let (mut found, mut epoch) = (keys(as_ready.by_ref().take(epoch.len())), epoch.to_vec());
                found.sort();
                epoch.sort();
                assert_eq!(found, epoch);
            }
            assert!(as_ready.next().is_none());
        }
        assert_eq!(children(), []);
    }

    fn streams_run_through_epochs_and_resume() {
        for (persistent, prefetch) in [(false, 2), (true, 1), (true, 4)] {
            let builder = Loader::builder(ranges, &vec![(2, 6), (6, 8), (0, 0)]).unbatched().workers(3);
            let loader = builder.persistent_workers(persistent).prefetch(prefetch).build().unwrap();
            let expected = [2, 6, 3, 7, 4, 5].repeat(3);
            assert_eq!(all(loader.into_batches(Position::new(0, 2), 3)), expected[2..]);
        }
    }

    fn the_next_epoch_is_prefetched_while_the_consumer_holds_the_last_batch() {
        for (persistent, is_stream) in [(true, false), (false, false), (true, true), (false, true)] {
            let note = Note::new();
            let builder = Loader::builder(marking, &(note.0.clone(), is_stream)).unbatched().workers(2);
            let loader = builder.persistent_workers(persistent).build().unwrap();
            let mut batches = loader.into_batches(START(), 2);
            // The pause stands for the consumer's work, in which a stream is found to be drained.
            let first = all(batches.by_ref().take(6).inspect(|_| std::thread::sleep(BRIEF / 2)));
            wait_until("epoch 1 is prefetched", || marks(&note.0) >= 4);
            assert_eq!(marks(&note.0), 4);
            let second = all(batches);
            assert!(second.len() == 6 && second.iter().all(|batch| batch.0 == 1));
            assert_eq!(second[0].1 == first[0].1, persistent);
        }
    }

    fn a_worker_that_dies_between_epochs_costs_nothing() {
        for (is_stream, in_order) in [(false, true), (true, true), (false, false), (true, false)] {
            let note = Note::new();
            let builder = Loader::builder(marking, &(note.0.clone(), is_stream)).unbatched().workers(2);
            let loader = builder.persistent_workers(true).in_order(in_order).build().unwrap();
            let mut batches = loader.into_batches(START(), 3);
            let victim = all(batches.by_ref().take(6))[0].1;
            assert!(matches!(batches.next_timeout(Duration::MAX), Next::EpochEnd(0)));
            wait_until("the victim is idle", || is_idle(victim));
            send(victim, libc::SIGKILL);
            await_deaths(&[victim]);
            let threads = || std::fs::read_dir(format!("/proc/{victim}/task")).map_or(0, Iterator::count);
            wait_until("its other threads have ended", || threads() <= 1);
            let epochs: Vec<_> = all(batches).iter().map(|batch| batch.0).collect();
            assert_eq!(epochs, [[1; 6], [2; 6]].concat(), "{is_stream} {in_order}");
        }
    }

    fn a_timed_wait_harms_no_worker_and_tells_the_ends_of_epochs() {
        let note = Note::new();
        let loader = with_script(1, &[(0, &on("await", &note.0))]).workers(1).build().unwrap();
        let workers = children();
        let mut batches = loader.into_batches(START(), 1);
        for timeout in [Duration::ZERO, BRIEF / 10, BRIEF / 10] {
            assert!(matches!(batches.next_timeout(timeout), Next::Pending));
        }
        mark(&note.0);
        let mut next = || batches.next_timeout(Duration::MAX);
        assert!(matches!(next(), Next::Batch(Ok(batch)) if batch[0].3 == workers[0]));
        assert!(matches!([next(), next()], [Next::EpochEnd(0), Next::Finished]));
    }

    fn timed_waits_add_up_to_the_loaders_timeout() {
        let loader = with_script(1, &[(0, "hang")]).workers(1).timeout(BRIEF).start_timeout(BRIEF * 200);
        let mut batches = loader.build().unwrap().into_batches(START(), 1);
        let mut waits = std::iter::repeat_with(|| batches.next_timeout(BRIEF / 30));
        let outcome = waits.find(|next| !matches!(next, Next::Pending));
        assert!(matches!(outcome, Some(Next::Batch(Err(LoadError::Timeout { .. })))));
    }

    fn a_death_in_the_next_epoch_waits_for_its_turn_and_seek_goes_on() {
        let note = Note::new();
        let sampler = |_, epoch| (0..3).map(move |number| vec![epoch as usize * 3 + number]);
        let script = [(2, "sleep 300"), (3, &*(on("once", &note.0) + "|exit 3"))];
        let builder = with_script(6, &script).batch_sampler(sampler).workers(3).persistent_workers(true);
        let mut batches = builder.build().unwrap().into_batches(START(), 2);
        assert_eq!(indices(batches.by_ref().take(3)), [[0], [1], [2]]);
        assert!(matches!(batches.next(), Some(Err(LoadError::Died { batch: Some(0), .. }))));
        assert!(batches.next().is_none());
        batches.seek(batches.checkpoint());
        assert_eq!(indices(batches), [[3], [4], [5]]);
    }

    fn out_of_order_the_position_is_that_of_the_earliest_missing_batch() {
        let note = Note::new();
        let builder = with_script(5, &[(1, &on("await", &note.0))]).workers(2).prefetch(1);
        let mut batches = builder.in_order(false).build().unwrap().into_batches(START(), 1);
        assert_eq!(indices(batches.by_ref().take(4)).concat(), [0, 2, 3, 4]);
        assert_eq!(batches.checkpoint(), Position::new(0, 1));
        mark(&note.0);
        assert_eq!((indices(batches.by_ref().take(1)), batches.checkpoint().batch()), (vec![vec![1]], 5));
    }

    fn it_moves_between_threads_and_leaves_its_workers_to_the_parent_of_a_fork() {
        let loader = plain(3).workers(2).build().unwrap();
        let mut batches: Batches<_> =
            std::thread::spawn(|| loader.into_batches(START(), 2)).join().unwrap();
        assert_eq!(indices(batches.by_ref().take(2)), [[0], [1]]);
        in_child(|| {
            assert!(matches!(batches.next(), Some(Err(LoadError::Forked))));
            batches.seek(batches.checkpoint());
            assert_eq!(indices(batches.by_ref()).concat(), [2, 0, 1, 2]);
        });
        assert_eq!(indices(batches.by_ref().take(2)), [[2], [0]]);
        assert_eq!(indices(batches.into_loader().epoch(9)).concat(), [0, 1, 2]);
    }

    fn log_records_hide_no_death_between_epochs() {
        log::set_max_level(log::LevelFilter::Warn);
        for is_stream in [false, true] {
            let note = Note::new();
            let builder = Loader::builder(marking, &(note.0.clone(), is_stream)).workers(2);
            let mut batches = builder.persistent_workers(true).build().unwrap().into_batches(START(), 2);
            let workers = children();
            let await_idle = || wait_until("the workers are idle", || workers.iter().copied().all(is_idle));
            while !matches!(batches.next_timeout(Duration::MAX), Next::EpochEnd(0)) {
                await_idle();
            }
            wait_until("the next epoch is prefetched", || marks(&note.0) == 4);
            await_idle();
            send(workers[0], libc::SIGKILL);
            await_deaths(&workers[..1]);
            assert_eq!(all(batches).len(), 6);
        }
    }
}

/// Whether a worker's main thread sleeps, as it does only when it waits for a request.
fn is_idle(pid: u32) -> bool {
    // A worker also sleeps for moments while it makes a batch.
    (0..20).all(|_| {
        std::thread::sleep(Duration::from_millis(2));
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status.contains("State:\tS")
    })
}
