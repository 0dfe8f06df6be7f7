//! Old kernels and sandboxes, as a seccomp filter on the test's own process imitates them.

use libc::{EINVAL, ENOMEM, ENOSYS, EPERM};

use forkpool::invoke::{CallError, Invoker, StartError};

use crate::functions::*;
use crate::processes::{await_deaths, children, Note};
use crate::seccomp::refuse;
use crate::support::isolated;
use crate::{matched, AMPLE, BRIEF};

fn check_every_ending() {
    let mut invoker = Invoker::new();
    assert_eq!(
        invoker
            .call(echo, &vec![1; 1 << 20], AMPLE)
            .unwrap()
            .value
            .len(),
        1 << 20
    );
    matched!(
        invoker.call(exit, &3, None),
        Err(CallError::Exited { code: 3, .. })
    );

    let note = Note::new();
    matched!(
        invoker.call(crash_with_a_child, &note.0, None),
        Err(CallError::Signaled {
            signal: libc::SIGSEGV,
            ..
        })
    );
    await_deaths(&note.read());

    // The deadline also runs until the set-up begins, which a loaded machine may put off.
    let (note, timeout) = (Note::new(), std::time::Duration::from_secs(2));
    matched!(
        invoker.call(hang_with_a_child, &note.0, timeout),
        Err(CallError::Timeout)
    );
    await_deaths(&note.read());

    let (note, canceller) = (Note::new(), invoker.canceller());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            note.read();
            std::thread::sleep(BRIEF);
            canceller.cancel();
        });
        matched!(
            invoker.call(hang_with_a_child, &note.0, None),
            Err(CallError::Cancelled)
        );
    });
    drop(invoker);
    assert_eq!(children(), []);

    crate::lifetime::kill_a_parent_that_has_forked();
}

isolated! {
    fn a_kernel_without_pidfds_will_do() {
        refuse(libc::SYS_pidfd_open, None, ENOSYS);
        refuse(libc::SYS_pidfd_send_signal, None, ENOSYS);
        check_every_ending();
    }

    fn a_kernel_that_can_neither_wait_for_a_pidfd_nor_signal_its_group_will_do() {
        refuse(libc::SYS_waitid, Some((0, libc::P_PIDFD)), EINVAL);
        refuse(libc::SYS_pidfd_send_signal, Some((3, 4)), EINVAL);
        check_every_ending();
    }

    fn a_sandbox_that_forbids_signals_through_pidfds_will_do() {
        refuse(libc::SYS_pidfd_send_signal, None, EPERM);
        check_every_ending();
    }

    fn a_sandbox_that_forbids_polling_will_do() {
        refuse(libc::SYS_ppoll, None, EPERM);
        check_every_ending();
    }

    fn a_sandbox_that_forbids_event_descriptors_will_do() {
        refuse(libc::SYS_eventfd2, None, EPERM);
        check_every_ending();
    }

    fn a_sandbox_that_hides_the_peer_of_a_socket_will_do() {
        refuse(libc::SYS_getsockopt, None, EPERM);
        check_every_ending();
    }

    fn descriptors_stay_behind_without_close_range() {
        refuse(libc::SYS_close_range, None, ENOSYS);
        crate::leaks::check_that_a_worker_inherits_nothing();
    }

    fn a_status_that_the_kernel_did_not_keep_is_reported_as_unknown() {
        refuse(libc::SYS_pidfd_open, None, ENOSYS);
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
        let mut invoker = Invoker::new();
        let worker = worker_of(&mut invoker);
        matched!(invoker.call(exit, &3, None), Err(CallError::Vanished { pid, .. }) if pid == worker);
        matched!(invoker.call(hang, &(), BRIEF), Err(CallError::Timeout));
    }

    fn a_refusal_to_start_a_process_is_a_start_error() {
        refuse(libc::SYS_clone3, None, ENOSYS);
        refuse(libc::SYS_clone, None, libc::EAGAIN);
        matched!(Invoker::new().call(pid, &(), AMPLE),
            Err(CallError::Start(StartError::Spawn { source, .. })) if source.raw_os_error() == Some(libc::EAGAIN));
    }

    fn a_send_that_the_kernel_has_no_memory_for_fails_the_call_and_does_not_hang() {
        let mut invoker = Invoker::new();
        worker_of(&mut invoker);
        refuse(libc::SYS_sendmsg, None, ENOMEM);
        let error = invoker.call(pid, &(), None).unwrap_err();
        assert!(error.to_string().starts_with("no memory for a message"), "{error}");
    }

    fn a_receive_that_fails_ends_the_call_and_does_not_hang() {
        let mut invoker = Invoker::new();
        worker_of(&mut invoker);
        refuse(libc::SYS_recvmsg, None, ENOMEM);
        matched!(invoker.call(pid, &(), None), Err(CallError::Message(_)));
    }
}
