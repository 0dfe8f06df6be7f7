//! Bad settings are refused when the loader is built.

use std::time::Duration;

use forkpool::invoke::{Launcher, StartError};
use forkpool::loader::{shared_memory_space, LoadError, Loader, LoaderBuilder};

use crate::datasets::*;
use crate::processes::children;
use crate::support::{isolated, note_skipped};

#[track_caller]
fn refused<B>(builder: LoaderBuilder<B>, expected: &str) {
    match builder.build() {
        Err(LoadError::Setting { reason, .. }) => assert!(reason.contains(expected), "{reason}"),
        other => panic!("{other:?}"),
    }
}

fn sampler(_: usize, _: u64) -> [Vec<usize>; 0] {
    []
}

#[test]
fn numbers_out_of_range_are_refused() {
    refused(plain(1).batch_size(0), "`batch_size` is 0");
    refused(plain(1).batch_size(usize::MAX), "`batch_size` is");
    refused(plain(1).prefetch(0), "`prefetch` is 0");
    refused(plain(1).prefetch(usize::MAX), "from 1 to 4096");
    refused(plain(1).workers(4097), "`workers` is 4097");
    refused(plain(1).timeout(Duration::ZERO), "timeout is 0");
    refused(plain(1).start_timeout(Duration::ZERO), "timeout is 0");
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    let sampled = || plain(1).batch_sampler(sampler);
    refused(
        sampled().batch_size(1),
        "`batch_size` does not go with `batch_sampler`",
    );
    refused(sampled().shuffle(true), "`shuffle`");
    refused(sampled().drop_last(true), "`drop_last`");
    refused(sampled().unbatched(), "`unbatched`");
    refused(plain(1).batch_size(2).unbatched(), "`unbatched`");
    refused(plain(1).unbatched().drop_last(true), "`unbatched`");
}

#[test]
fn a_dataset_too_long_to_shuffle_is_an_error_and_fine_in_order() {
    let mut loader = plain(usize::MAX).shuffle(true).build().unwrap();
    let error = loader.epoch(0).next().unwrap().unwrap_err();
    assert!(
        error.to_string().contains("no memory to shuffle"),
        "{error}"
    );
    let mut loader = plain(usize::MAX).batch_size(2).build().unwrap();
    assert_eq!(
        indices(loader.resume(0, usize::MAX / 2)),
        [[usize::MAX - 1]]
    );
}

isolated! {
    fn a_stream_refuses_what_needs_indices() {
        for workers in [0, 2] {
            let stream = || Loader::builder(ranges, &vec![]).workers(workers);
            refused(stream().shuffle(true), "`shuffle` does not go with a stream");
            refused(stream().batch_sampler(sampler), "a stream");
            refused(stream().retries(1), "a stream");
        }
        assert_eq!(children(), []);
    }

    fn the_longest_timeout_is_no_limit() {
        let builder = plain(2).workers(1).timeout(Duration::MAX).start_timeout(Duration::MAX);
        assert_eq!(indices(builder.build().unwrap().epoch(0)), [[0], [1]]);
    }

    fn a_launcher_that_gives_no_worker_fails_the_build() {
        let build = |launcher| plain(1).workers(2).launcher(launcher).start_timeout(BRIEF).build();
        let missing = build(Launcher::new("/no/such/program"));
        assert!(matches!(missing, Err(LoadError::Start { source: StartError::Spawn { .. }, .. })));
        let deaf = build(Launcher::new("sleep").arg("60"));
        assert!(matches!(deaf, Err(LoadError::Start { source: StartError::Timeout { .. }, .. })));
        assert_eq!(children(), []);
    }

    fn the_space_for_shared_memory_follows_the_mounts() {
        let mount = |source: &std::ffi::CStr, path: &std::ffi::CStr, options: &std::ffi::CStr| unsafe {
            libc::mkdir(path.as_ptr(), 0o700);
            let (kind, options) = (c"tmpfs".as_ptr(), options.as_ptr().cast());
            assert_eq!(libc::mount(source.as_ptr(), path.as_ptr(), kind, 0, options), 0);
        };
        // The mounts are made in a namespace that ends with this child.
        crate::support::in_child(|| unsafe {
            let null = std::ptr::null::<libc::c_char>();
            let private = libc::MS_REC | libc::MS_PRIVATE;
            if libc::unshare(libc::CLONE_NEWNS) != 0
                || libc::mount(null, c"/".as_ptr(), null, private, null.cast()) != 0
            {
                return note_skipped("this user cannot make a mount namespace");
            }
            mount(c"tmpfs", c"/dev/shm", c"size=2m");
            mount(c"shm", c"/dev/shm/with a space", c"size=8m");
            assert_eq!(shared_memory_space(), Some(2 << 20));
            std::fs::write("/dev/shm/file", vec![1; 1 << 20]).unwrap();
            assert_eq!(shared_memory_space(), Some(1 << 20));

            while libc::umount2(c"/dev/shm".as_ptr(), libc::MNT_DETACH) == 0 {}
            mount(c"tmpfs", c"/dev", c"size=1m");
            mount(c"shm", c"/dev/with a space", c"size=64t");
            assert_eq!(shared_memory_space(), Some(64 << 40));
        });
    }
}
