//! A task has the room that was asked for, and an overflow is reported as on a std thread.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;

use forkpool::Pool;

use crate::support::*;
use crate::{assert_rerun_passes, on_workers, rerun, role};

/// Recurses until its frames take `bytes` of the stack.
fn use_stack(bytes: usize) {
    #[inline(never)]
    fn descend(lowest: usize) {
        let frame = black_box([0_u8; 1024]);
        if frame.as_ptr() as usize > lowest {
            descend(lowest);
        }
        black_box(&frame);
    }
    let here = 0_u8;
    descend((std::ptr::from_ref(black_box(&here)) as usize).saturating_sub(bytes));
}

/// Uses `bytes` of a worker's stack, here and in a child.
fn assert_workers_have(pool: Pool, bytes: usize) {
    assert_eq!(on_workers(&pool, || use_stack(bytes)).len(), 1);
    in_child(|| assert_eq!(on_workers(&pool, || use_stack(bytes)).len(), 1));
}

fn overflow_on_a_worker() {
    let pool = Pool::builder()
        .threads(2)
        .thread_name("deep")
        .stack_size(1 << 20);
    on_workers(&pool.build().unwrap(), || use_stack(usize::MAX));
}

#[cfg(feature = "invoke")]
forkpool::timed_fn! {
    fn overflow(on_a_worker: bool) -> Result<(), ()> {
        // SAFETY: `prctl` takes no pointers here. It stops the core dump.
        unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
        if on_a_worker { overflow_on_a_worker() } else { use_stack(usize::MAX) };
        Ok(())
    }

    fn send_sigsegv() -> Result<(), ()> {
        // SAFETY: neither call takes a pointer.
        unsafe { (libc::prctl(libc::PR_SET_DUMPABLE, 0), libc::raise(libc::SIGSEGV)) };
        Ok(())
    }
}

isolated! {
    fn a_task_has_all_the_room_that_was_asked_for_beside_large_thread_local_storage() {
        if role().is_none() {
            // It makes glibc put as much in each stack as a program with a large thread-local array.
            assert_rerun_passes("large", "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=1000000");
        }
        for bytes in [128 << 10, 2 << 20] {
            assert_workers_have(Pool::builder().threads(2).stack_size(bytes).build().unwrap(), bytes);
        }
    }

    fn the_default_stack_is_no_less_than_the_users_settings_give_other_threads() {
        if let Some(mebibytes) = role() {
            return assert_workers_have(Pool::new(2).unwrap(), mebibytes.parse::<usize>().unwrap() << 20);
        }
        assert_rerun_passes("8", "ulimit -s 1024 && RUST_MIN_STACK=1000000");
        assert_rerun_passes("8", "RUST_MIN_STACK=plenty");
        assert_rerun_passes("24", "RUST_MIN_STACK=25165824");
        if cfg!(target_env = "gnu") {
            assert_rerun_passes("24", "ulimit -s 24576 &&");
        }
    }

    fn a_stack_limit_that_no_thread_could_have_leaves_the_pool_its_threads() {
        if role().is_some() {
            return assert_full_width(&Pool::new(2).unwrap(), 2);
        }
        assert_rerun_passes("limited", "ulimit -s 2000000 && ulimit -v 1500000 &&");
    }

    fn an_overflow_in_a_task_is_reported_with_the_workers_name() {
        if role().is_some() {
            return overflow_on_a_worker();
        }
        let output = rerun("overflow", "");
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(printed.contains("thread 'deep-1'") && printed.contains("has overflowed its stack"), "{output:?}");
        assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    }

    fn the_hosts_handler_gets_an_overflow_in_a_forked_childs_task() {
        extern "C" fn exit_with_42(_: i32) {
            // SAFETY: `_exit` takes no pointers.
            unsafe { libc::_exit(42) }
        }
        // SAFETY: the action is valid, and the handler is safe in a signal.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (exit_with_42 as *const () as usize, libc::SA_ONSTACK);
            libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
        }
        assert_eq!(fork(overflow_on_a_worker).wait(), Ending::Exited(42));
    }

    #[cfg(all(feature = "invoke", any(target_arch = "x86_64", target_arch = "aarch64")))]
    fn an_overflow_in_a_timed_function_is_reported_and_no_other_sigsegv_is() {
        let mut invoker = forkpool::invoke::Invoker::builder().forward_output(false).build();
        for (on_a_worker, thread) in [(false, "forkpool-worker"), (true, "deep-1")] {
            let error = format!("{:?}", invoker.call(overflow, &on_a_worker, None).unwrap_err());
            assert!(error.contains(&format!("thread '{thread}' has overflowed its stack")), "{error}");
            assert!(error.contains(&format!("signal: {},", libc::SIGABRT)), "{error}");
        }
        let error = format!("{:?}", invoker.call(send_sigsegv, &(), None).unwrap_err());
        assert!(error.contains(&format!("signal: {},", libc::SIGSEGV)) && !error.contains("overflow"), "{error}");
    }
}
