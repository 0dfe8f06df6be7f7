//! What a handle's threads start with: processors, stacks, signal masks and the floating-point mode.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

#[allow(dead_code)]
#[path = "../../tests/support/rounding.rs"]
mod rounding;
mod support;

use std::sync::Mutex;

use support::c::Handle;
use support::threads::{affinity, bind, blocked_signals};
use support::{in_child, isolated, wait_until};

/// What `observe` gives on the worker of a handle that has two threads.
fn on_the_worker<T: Send>(handle: &Handle, observe: impl Fn() -> T + Sync) -> T {
    let seen = Mutex::new(None);
    handle.run(2, |thread, _| match thread {
        0 => wait_until("the worker comes", || seen.lock().unwrap().is_some()),
        _ => *seen.lock().unwrap() = Some(observe()),
    });
    seen.into_inner().unwrap().unwrap()
}

isolated! {
    fn a_handle_has_its_creators_processors_and_the_global_one_the_main_threads() {
        let (all, wide) = (affinity(), Handle::new(2));
        let count = std::thread::available_parallelism().unwrap().get();
        bind(0, all[0]);
        assert_eq!(on_the_worker(&wide, affinity), all);
        assert_eq!((Handle::new(0).count(), Handle::global().count()), (1, count));
        assert_eq!(on_the_worker(&Handle::new(2), affinity), [all[0]]);
        forkpool::set_thread_count(2).unwrap();
        assert_eq!(on_the_worker(&Handle::global(), affinity), all);
    }

    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    fn a_task_has_its_callers_rounding_whatever_the_flags() {
        use rounding::Rounding;
        const DISABLE_DENORMALS: u32 = 1;

        let handle = Handle::new(2);
        for rounding in [Rounding::Up, Rounding::Nearest, Rounding::Down] {
            rounding.set();
            assert_eq!(on_the_worker(&handle, Rounding::observe), rounding);
            handle.run_with_flags(20, DISABLE_DENORMALS, |_, _| {
                std::thread::sleep(std::time::Duration::from_micros(200));
                assert_eq!(Rounding::observe(), rounding);
            });
        }
    }

    #[cfg(target_env = "gnu")]
    fn a_task_has_as_much_stack_as_the_c_librarys_default() {
        extern "C" {
            fn pthread_setattr_default_np(attributes: *const libc::pthread_attr_t) -> i32;
        }
        // SAFETY: the attributes are initialised before they are used.
        unsafe {
            let mut attributes = std::mem::zeroed();
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setstacksize(&mut attributes, 24 << 20);
            assert_eq!(pthread_setattr_default_np(&attributes), 0);
        }
        #[inline(never)]
        fn use_stack() {
            std::hint::black_box(&mut [0_u8; 23 << 20]);
        }
        let handle = Handle::new(2);
        on_the_worker(&handle, use_stack);
        in_child(|| on_the_worker(&handle, use_stack));
    }

    fn workers_take_profilers_signals_and_the_rest_only_on_request() {
        let blocked = on_the_worker(&Handle::new(2), blocked_signals);
        assert!(blocked.contains(&libc::SIGTERM) && !blocked.contains(&libc::SIGPROF));
        std::env::set_var("FORKPOOL_BLOCK_SIGNALS", "0");
        assert_eq!(on_the_worker(&Handle::new(2), blocked_signals), blocked_signals());
    }
}
