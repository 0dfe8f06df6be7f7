//! The count of a pool that is given none.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use forkpool::{env_thread_count, global, set_thread_count, thread_count, Error, Pool};

use crate::support::*;

fn default_with(value: &[u8]) -> usize {
    std::env::set_var("FORKPOOL_NUM_THREADS", OsStr::from_bytes(value));
    Pool::new(0).unwrap().thread_count()
}

fn processors() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

isolated! {
    fn the_default_follows_the_affinity_mask() {
        assert_eq!(Pool::new(0).unwrap().thread_count(), processors());
        keep_one_processor();
        assert_eq!(thread_count(), 1);
    }

    fn more_threads_than_processors_all_come_to_a_loop() {
        keep_one_processor();
        for threads in [2, 3, 9] {
            assert_full_width(&Pool::new(threads).unwrap(), threads);
        }
    }

    fn the_variable_overrides_the_default() {
        for value in ["37", " 37 ", "\t37\r\n", "+37", "037", "\u{a0}37", "\u{feff}37"] {
            assert_eq!(default_with(value.as_bytes()), 37, "{value:?}");
            assert_eq!(env_thread_count(), Ok(Some(37)));
        }
        default_with(b"5");
        assert_full_width(global(), 5);
        set_thread_count(2).unwrap();
        set_thread_count(0).unwrap();
        assert_eq!(thread_count(), 5);
    }

    fn a_blank_or_zero_variable_means_the_default() {
        for value in ["", "  ", "0"] {
            assert_eq!((default_with(value.as_bytes()), env_thread_count()), (processors(), Ok(None)));
        }
    }

    fn a_bad_variable_is_ignored_and_explained() {
        for value in [&b"four"[..], b"-1", b"3.5", b"3 7", b"\xff", b"99999999999999999999999"] {
            assert_eq!(default_with(value), processors());
            let message = env_thread_count().unwrap_err().to_string();
            let quoted = format!("FORKPOOL_NUM_THREADS is {:?}", String::from_utf8_lossy(value));
            assert!(message.starts_with(&quoted), "{message}");
        }
        assert_eq!(default_with(b"5000"), processors());
        assert!(matches!(env_thread_count(), Err(Error::TooManyThreads { requested: 5000, .. })));
    }
}
