//! A healthy epoch does not end for lack of descriptors or threads, or because an idle worker died.

use std::sync::{Arc, Mutex};

use forkpool::loader::{Array, Dataset, DatasetError, LoadError, Loader, LoaderBuilder, Position};

use crate::datasets::*;
use crate::processes::{await_deaths, children, send, Note};
use crate::seccomp::refuse;
use crate::support::isolated;

/// In a worker: a file that counts the starts, and an `x` for each start that gets no thread.
const STARTS: &str = "FORKPOOL_TEST_STARTS";
const STARVED: &str = "FORKPOOL_TEST_STARVED";

/// Runs before the constructors that make this program a worker.
#[used]
#[link_section = ".init_array.00200"]
static STARVE: extern "C" fn() = {
    extern "C" fn starve() {
        use std::io::{Seek, Write};
        let (Ok(path), Ok(starved)) = (std::env::var(STARTS), std::env::var(STARVED)) else {
            return;
        };
        let mut file = (std::fs::File::options()
            .create(true)
            .append(true)
            .open(path))
        .unwrap();
        file.write_all(b".").unwrap();
        let number = file.stream_position().unwrap() as usize - 1;
        if starved.as_bytes().get(number) == Some(&b'x') {
            refuse(libc::SYS_clone3, None, libc::ENOSYS);
            refuse(libc::SYS_clone, None, libc::EAGAIN);
        }
    }
    starve
};

/// Has some workers start as they do at the limit of processes, which root is not held to.
fn starving<B>(builder: LoaderBuilder<B>, starved: &str, starts: &Note) -> LoaderBuilder<B> {
    builder.env(STARTS, &starts.0).env(STARVED, starved)
}

/// Opens files until only `spare` more can be opened.
fn use_up_descriptors(spare: usize) -> Vec<std::fs::File> {
    let mut files: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
    files.truncate(files.len() - spare);
    files
}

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
            let files = use_up_descriptors(spare);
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
        let note = Note::new();
        let builder = with_script(2, &[(1, &(on("once", &note.0) + "|raise 9"))]).batch_sampler(sampler);
        let mut loader = builder.workers(1).persistent_workers(true).build().unwrap();
        assert_eq!(indices(loader.epoch(0)), [[0]]);
        assert!(matches!(loader.epoch(1).next(), Some(Err(LoadError::Died { batch: Some(0), .. }))));
    }

    fn the_others_take_the_batches_of_workers_that_get_no_thread() {
        for starved in ["x", ".x", "...x", "x.x", "xxx", ".xxx", "xxxx", "....xxxx", "x...xx.xxxx"] {
            for (in_order, persistent) in [(true, true), (true, false), (false, true), (false, false)] {
                let starts = Note::new();
                let builder = plain(30).workers(4).in_order(in_order).persistent_workers(persistent);
                let loader = starving(builder, starved, &starts).build().unwrap();
                let mut found = indices(loader.into_batches(Position::default(), 3)).concat();
                if !in_order {
                    found.chunks_mut(30).for_each(<[_]>::sort);
                }
                assert_eq!(found, Vec::from_iter(0..30).repeat(3), "{starved}");
            }
        }
        assert_eq!(children(), []);
    }

    fn a_loader_of_which_no_worker_gets_a_thread_says_so_and_tries_again() {
        let starts = Note::new();
        let built = starving(plain(9).workers(3), "xxxx", &starts).build();
        assert!(matches!(built, Err(LoadError::Start { worker: 0, .. })));

        let starts = Note::new();
        let mut loader = starving(plain(9).workers(2), "..xxx", &starts).build().unwrap();
        assert_eq!(all(loader.epoch(0)).len(), 9);
        assert!(matches!(loader.epoch(1).next(), Some(Err(LoadError::Start { .. }))));
        assert_eq!(all(loader.epoch(2)).len(), 9);
    }

    fn early_workers_that_get_no_thread_start_again_when_their_epoch_begins() {
        let starts = Note::new();
        let stream = Loader::builder(ranges, &vec![(0, 9), (9, 18)]).workers(2).prefetch(12);
        let batches = starving(stream, "..xx", &starts).build().unwrap().into_batches(Position::default(), 2);
        assert_eq!(all(batches.inspect(|_| std::thread::sleep(BRIEF / 10))).len(), 36);
        assert_eq!(marks(&starts.0), 6);
    }

    fn a_worker_that_there_is_no_room_to_replace_costs_no_batch() {
        set_limit(libc::RLIMIT_NOFILE, 128);
        // A lone worker is replaced with the help of the descriptors that it held.
        for (workers, spare) in [(4, 0), (4, 1), (4, 2), (1, 2)] {
            let mut loader = plain(20).workers(workers).persistent_workers(true).build().unwrap();
            let victim = pids(loader.epoch(0))[1];
            send(victim, libc::SIGKILL);
            await_deaths(&[victim]);
            let _files = use_up_descriptors(spare);
            for epoch in 1..3 {
                assert!(indices(loader.epoch(epoch)).concat().into_iter().eq(0..20));
            }
        }
    }

    fn with_no_room_for_a_process_the_last_worker_does_the_work() {
        let mut loader = plain(20).workers(3).persistent_workers(true).build().unwrap();
        let workers = pids(loader.epoch(0));
        refuse(libc::SYS_clone3, None, libc::ENOSYS);
        refuse(libc::SYS_clone, None, libc::EAGAIN);
        workers[..2].iter().for_each(|&pid| send(pid, libc::SIGKILL));
        await_deaths(&workers[..2]);
        for epoch in 1..3 {
            let samples = all(loader.epoch(epoch)).concat();
            assert!(samples.iter().map(|it| (it.0, it.3)).eq((0..20).map(|index| (index, workers[2]))));
        }
    }

    fn a_sampler_is_called_once_for_an_epoch_whose_early_workers_do_not_fit() {
        set_limit(libc::RLIMIT_NOFILE, 128);
        let calls = Arc::new(Mutex::new(Vec::new()));
        let noted = calls.clone();
        let builder = plain(20).workers(2).batch_sampler(move |len, epoch| {
            noted.lock().unwrap().push(epoch);
            (0..len).map(|index| vec![index])
        });
        let batches = builder.build().unwrap().into_batches(Position::default(), 3);
        let _files = use_up_descriptors(3);
        assert_eq!(all(batches).len(), 60);
        assert_eq!(*calls.lock().unwrap(), [0, 1, 2]);
    }

    fn batches_keep_their_epoch_and_order_whenever_others_take_them_over() {
        let mut random = crate::support::Random::new(5);
        for round in 0..60 {
            let (len, prefetch, in_order) = (4 + random.below(12), 1 + random.below(4), round % 3 > 0);
            let starts = Note::new();
            let builder = plain(len).workers(4).prefetch(prefetch).in_order(in_order).retries(1);
            // No replacement ever gets a thread.
            let builder = starving(builder, &format!("....{:x<99}", ""), &starts);
            let mut loader = builder.persistent_workers(true).build().unwrap();
            all(loader.epoch(0));
            let (mut victims, mut found) = (children(), Vec::new());
            for batch in loader.into_batches(Position::default(), 4) {
                found.extend(batch.unwrap().iter().map(|sample| (sample.0, sample.1)));
                if victims.len() > 1 && random.below(len) == 0 {
                    send(victims.swap_remove(random.below(victims.len())), libc::SIGKILL);
                }
            }
            if !in_order {
                found.chunks_mut(len).for_each(<[_]>::sort);
            }
            let expected = all(plain(len).build().unwrap().into_batches(Position::default(), 4)).concat();
            assert!(found.into_iter().eq(expected.iter().map(|it| (it.0, it.1))), "round {round}");
        }
    }
}
