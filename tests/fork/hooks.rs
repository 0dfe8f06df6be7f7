//! The fork hooks are registered at load, so no fork misses them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use forkpool::{global, set_thread_count};

use crate::support::*;

/// Forks, and has another thread run `first_use` while the fork is in another library's prepare
/// handler. glibc skips a hook that is registered then, and musl makes the registration wait.
#[cfg(feature = "invoke")]
fn fork_around(first_use: impl FnOnce() + Send, in_child: impl FnOnce()) -> Child {
    static IS_PREPARING: AtomicBool = AtomicBool::new(false);
    static IS_USED: AtomicBool = AtomicBool::new(false);
    extern "C" fn prepare() {
        IS_PREPARING.store(true, SeqCst);
        wait_until("the first use ends", || IS_USED.load(SeqCst));
    }
    // SAFETY: the handler is a safe function.
    unsafe { libc::pthread_atfork(Some(prepare), None, None) };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the fork begins", || IS_PREPARING.load(SeqCst));
            first_use();
            IS_USED.store(true, SeqCst);
        });
        fork(in_child)
    })
}

#[cfg(feature = "loader")]
mod numbered {
    use forkpool::loader::{Array, ArrayMut, Dataset, DatasetError};

    forkpool::dataset_fn! {
        pub fn batches() -> Result<Dataset<Array<u8>>, DatasetError> {
            Ok(Dataset::in_batches(50, |keys| {
                let mut array = ArrayMut::for_overwrite(1 << 16);
                array.fill(keys[0].index() as u8);
                Ok(array.freeze())
            }))
        }
    }
}

/// Whether the handlers that are registered before the crate's are to run loops.
static EARLY_HANDLERS_LOOP: AtomicBool = AtomicBool::new(false);

#[used]
#[link_section = ".init_array.00110"]
static REGISTER_EARLY_HANDLERS: extern "C" fn() = {
    extern "C" fn run_a_loop() {
        if EARLY_HANDLERS_LOOP.load(SeqCst) {
            assert_each_once(global(), 200);
        }
    }
    extern "C" fn register() {
        // SAFETY: the handlers are safe functions.
        unsafe { libc::pthread_atfork(Some(run_a_loop), Some(run_a_loop), Some(run_a_loop)) };
    }
    register
};

isolated! {
    fn the_first_use_may_be_inside_a_fork_handler() {
        extern "C" fn run_a_loop() {
            set_thread_count(3).unwrap();
            assert_full_width(global(), 3);
        }
        // SAFETY: the handler is a safe function.
        unsafe { libc::pthread_atfork(Some(run_a_loop), None, None) };
        in_child(|| assert_full_width(global(), 3));
    }

    fn the_handlers_of_a_library_that_was_loaded_earlier_may_run_loops() {
        set_thread_count(3).unwrap();
        EARLY_HANDLERS_LOOP.store(true, SeqCst);
        in_child(|| {
            assert_full_width(global(), 3);
            forkpool::shutdown();
            assert_eq!(thread_ids().len(), 1);
        });
        assert_full_width(global(), 3);
    }

    #[cfg(feature = "invoke")]
    fn a_resource_that_is_declared_while_a_fork_is_being_prepared_is_reported() {
        use forkpool::fork_check::{set_policy, Policy, Resource};

        static GPU: Resource = Resource::new("the GPU context");
        static IS_REPORTED: AtomicBool = AtomicBool::new(false);
        set_policy(Policy::Callback(|_| IS_REPORTED.store(true, SeqCst)));
        let child = fork_around(|| GPU.declare(), || assert!(GPU.check().is_err()));
        assert_eq!((child.wait(), IS_REPORTED.load(SeqCst)), (Ending::Exited(0), true));
    }

    #[cfg(feature = "loader")]
    fn an_array_that_arrives_while_a_fork_is_being_prepared_never_changes_in_the_child() {
        use std::io::{Read, Write};

        let (mut to_child, mut from_parent) = std::os::unix::net::UnixStream::pair().unwrap();
        let (loader, held) = (std::sync::Mutex::new(None), std::sync::Mutex::new(None));
        let first_use = || {
            let mut new = forkpool::loader::Loader::builder(numbered::batches, &()).workers(1).persistent_workers(true).build().unwrap();
            *held.lock().unwrap() = Some(new.epoch(0).next().unwrap().unwrap());
            *loader.lock().unwrap() = Some(new);
        };
        let child = fork_around(first_use, || {
            from_parent.read_exact(&mut [0]).unwrap();
            assert!(held.lock().unwrap().as_ref().unwrap().iter().all(|&byte| byte == 0));
        });
        drop(held.lock().unwrap().take());
        loader.lock().unwrap().as_mut().unwrap().epoch(1).for_each(drop);
        to_child.write_all(&[0]).unwrap();
        assert_eq!(child.wait(), Ending::Exited(0));
    }
}
