//! What a program can see of a pool's start is what it sees on rayon.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rayon::prelude::*;
use rayon::ThreadPoolBuilder;

use crate::support::{address_space_in_use, in_child, isolated, set_limit};
use crate::{all_threads_meet, builder, global};

fn leave_room_for(bytes: usize) {
    set_limit(libc::RLIMIT_AS as _, (address_space_in_use() + bytes) as _);
}

#[allow(unsafe_code)]
fn stack_size() -> usize {
    // SAFETY: the attributes are initialised before they are read, and then destroyed.
    unsafe {
        let (mut attributes, mut size) = (std::mem::zeroed(), 0);
        libc::pthread_getattr_np(libc::pthread_self(), &mut attributes);
        libc::pthread_attr_getstacksize(&attributes, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
        size
    }
}

isolated! {
    fn errors_have_rayons_text() {
        let texts = |error: rayon::ThreadPoolBuildError| (format!("{error:?}"), error.to_string());
        global(1);
        assert_eq!(
            texts(builder(1).build_global().unwrap_err()),
            ("ThreadPoolBuildError { kind: GlobalPoolAlreadyInitialized }".into(),
             "The global thread pool has already been initialized.".into())
        );
        assert_eq!(
            rayon::scope(|_| texts(builder(1).use_current_thread().build().unwrap_err())),
            ("ThreadPoolBuildError { kind: CurrentThreadAlreadyInPool }".into(),
             "The current thread is already part of another thread pool.".into())
        );
        let refuse = |_| Err(std::io::ErrorKind::Unsupported.into());
        assert_eq!(
            texts(ThreadPoolBuilder::new().spawn_handler(refuse).build().unwrap_err()),
            ("ThreadPoolBuildError { kind: IOError(Kind(Unsupported)) }".into(), "unsupported".into())
        );
    }

    fn build_global_returns_when_its_threads_are_up() {
        static UP: AtomicUsize = AtomicUsize::new(0);
        let spawn = |thread: rayon::ThreadBuilder| {
            std::thread::spawn(|| {
                std::thread::sleep(std::time::Duration::from_millis(50));
                UP.fetch_add(1, SeqCst);
                thread.run();
            });
            Ok(())
        };
        builder(3).spawn_handler(spawn).build_global().unwrap();
        assert_eq!(UP.load(SeqCst), 3);
    }

    fn every_index_is_given_a_name_under_use_current_thread() {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let theirs = asked.clone();
        let name = move |index: usize| {
            theirs.lock().unwrap().push(index);
            index.to_string()
        };
        builder(3).use_current_thread().thread_name(name).build().unwrap();
        assert_eq!(*asked.lock().unwrap(), [0, 1, 2]);
    }

    fn stacks_are_rayons_only_where_larger_ones_would_not_fit() {
        #[allow(unsafe_code)]
        // SAFETY: it only sets an option of the allocator, whose arenas would take the room.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
        for (threads, mebibytes) in [(8, 8), (128, 2)] {
            in_child(|| {
                leave_room_for(900 << 20);
                global(threads);
                assert!(rayon::broadcast(|_| stack_size() >> 20).iter().all(|&size| size == mebibytes));
            });
        }
    }

    fn a_pool_whose_count_nobody_chose_starts_with_the_threads_that_it_gets() {
        let large = || ThreadPoolBuilder::new().stack_size(512 << 20);
        for room in [256 << 20, 768 << 20] {
            in_child(|| {
                leave_room_for(room);
                assert!(large().num_threads(2).build().is_err());
                crate::support::wait_until("the failed pool has ended", || crate::support::thread_ids().len() == 1);
                large().build_global().unwrap();
                assert_eq!((0..100).into_par_iter().sum::<u32>(), 4950);
                all_threads_meet(1);
            });
        }
    }
}
