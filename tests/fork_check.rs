//! A fork after a resource is declared is ignored, logged or turned into an error, as configured.
#![cfg(all(feature = "invoke", target_os = "linux", not(loom)))]

mod support;

use std::sync::Mutex;

use forkpool::fork_check::{allow_forks, set_policy, Policy, Resource};
use forkpool::invoke::Invoker;
use support::{in_child, isolated};

static GPU: Resource = Resource::new("the GPU context");
static QUEUE: Resource = Resource::new("the queue");

/// What the callback and the logger have been told.
static HEARD: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn hear(resource: &Resource) {
    HEARD.lock().unwrap().push(resource.name().into());
}

fn heard() -> Vec<String> {
    std::mem::take(&mut HEARD.lock().unwrap())
}

fn listen_to_the_log() {
    struct Listener;
    impl log::Log for Listener {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, record: &log::Record<'_>) {
            HEARD
                .lock()
                .unwrap()
                .push(format!("{} {}", record.level(), record.args()));
        }
        fn flush(&self) {}
    }
    log::set_logger(&Listener).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
}

#[track_caller]
fn assert_check_passes_in_a_child(passes: bool) {
    in_child(|| assert_eq!(GPU.check().is_ok(), passes));
}

isolated! {
    fn by_default_the_child_gets_an_error_that_names_the_resource() {
        GPU.declare();
        in_child(|| {
            let error = GPU.check().unwrap_err();
            assert_eq!(error.resource(), "the GPU context");
            assert!(error.to_string().starts_with("the GPU context was created before"));
            assert_eq!((GPU.check(), QUEUE.check()), (Err(error), Ok(())));
        });
        assert_eq!(GPU.check(), Ok(()));
    }

    fn forks_before_the_declaration_or_after_its_withdrawal_are_of_no_concern() {
        set_policy(Policy::Callback(hear));
        assert_check_passes_in_a_child(true);
        GPU.declare();
        GPU.withdraw();
        assert_check_passes_in_a_child(true);
        assert_eq!(heard(), [""; 0]);
    }

    fn a_fork_can_be_ignored() {
        listen_to_the_log();
        set_policy(Policy::Ignore);
        GPU.declare();
        assert_check_passes_in_a_child(true);
        assert_eq!(heard(), [""; 0]);
    }

    fn a_fork_can_be_logged_by_the_parent() {
        listen_to_the_log();
        set_policy(Policy::Log);
        GPU.declare();
        in_child(|| assert_eq!((GPU.check(), heard()), (Ok(()), vec![])));
        assert_eq!(heard(), ["WARN the process forked, and the GPU context will not work in the child"]);
    }

    fn a_callback_hears_of_each_resource_once_and_the_check_fails() {
        set_policy(Policy::Callback(hear));
        [&GPU, &QUEUE, &GPU].into_iter().for_each(Resource::declare);
        assert_check_passes_in_a_child(false);
        assert_eq!(heard(), ["the GPU context", "the queue"]);
    }

    fn a_callback_that_panics_does_not_end_the_process() {
        set_policy(Policy::Callback(|_| std::panic::resume_unwind(Box::new(()))));
        GPU.declare();
        assert_check_passes_in_a_child(false);
    }

    fn a_guard_suppresses_it_on_its_own_thread_while_it_lives() {
        set_policy(Policy::Callback(hear));
        GPU.declare();
        let outer = allow_forks();
        drop(allow_forks());
        assert_check_passes_in_a_child(true);
        assert_eq!(heard(), [""; 0]);
        std::thread::spawn(|| assert_check_passes_in_a_child(false)).join().unwrap();
        drop(outer);
        assert_check_passes_in_a_child(false);
        assert_eq!(heard().len(), 2);
    }

    fn an_exempt_child_stays_exempt_and_its_own_forks_are_not() {
        GPU.declare();
        let mut guard = Some(allow_forks());
        in_child(|| {
            guard = None;
            assert_eq!(GPU.check(), Ok(()));
            assert_check_passes_in_a_child(false);
        });
    }

    fn a_lost_resource_stays_lost_until_it_is_declared_again() {
        GPU.declare();
        in_child(|| {
            let guard = allow_forks();
            assert_check_passes_in_a_child(false);
            drop(guard);
            GPU.declare();
            assert_eq!(GPU.check(), Ok(()));
            assert_check_passes_in_a_child(false);
        });
    }

    #[allow(unsafe_code)]
    fn a_fork_that_runs_no_hooks_is_caught_too() {
        if support::gvisor_lacks("memory that a fork wipes") {
            return;
        }
        GPU.declare();
        // SAFETY: with no flags this is a fork. The child takes no lock before it exits.
        let pid = unsafe {
            let pid = libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0_usize, 0_usize, 0_usize, 0_usize);
            if pid == 0 {
                libc::_exit(GPU.check().is_err().into());
            }
            pid
        };
        assert_eq!(support::Child(pid as _).wait(), support::Ending::Exited(1));
    }

    fn starting_a_worker_never_trips_it() {
        forkpool::timed_fn! {
            fn is_usable() -> Result<bool, ()> { Ok(GPU.check().is_ok()) }
        }
        set_policy(Policy::Callback(hear));
        GPU.declare();
        assert!(Invoker::new().call(is_usable, &(), None).unwrap().value);
        assert_eq!(heard(), [""; 0]);
    }
}
