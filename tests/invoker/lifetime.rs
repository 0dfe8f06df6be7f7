//! A worker lives as long as the process that started it, and belongs to that process alone.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

use forkpool::invoke::{CallError, Invoker};

use crate::functions::*;
use crate::processes::{assert_prompt_deaths, children, descriptors, send, Note};
use crate::support::{fork, gvisor_lacks, in_child, isolated, Ending};
use crate::{matched, AMPLE, BRIEF};

/// Kills a parent in the middle of a call, while a fork of it holds the channel open.
pub fn kill_a_parent_that_has_forked() {
    let (note, sibling_note) = (Note::new(), Note::new());
    let parent = fork(|| {
        let mut invoker = Invoker::new();
        worker_of(&mut invoker);
        Note::write(&sibling_note.0, &[fork(|| stall()).0 as u32]);
        let _ = invoker.call(hang_with_a_child, &note.0, None);
    });
    let (pids, sibling) = (note.read(), sibling_note.read()[0]);
    send(parent.0 as u32, libc::SIGKILL);
    assert_eq!(parent.wait(), Ending::Signaled(libc::SIGKILL));
    assert_prompt_deaths(&pids);
    send(sibling, libc::SIGKILL);
}

isolated! {
    fn the_worker_outlives_the_thread_that_started_it() {
        let start = || {
            let mut invoker = Invoker::new();
            (worker_of(&mut invoker), invoker)
        };
        let (worker, mut invoker) = std::thread::spawn(start).join().unwrap();
        invoker.call(sleep, &(BRIEF * 5), AMPLE).unwrap();
        assert_eq!(worker_of(&mut invoker), worker);
    }

    fn a_busy_worker_and_its_child_end_with_a_parent_that_is_killed() {
        kill_a_parent_that_has_forked();
    }

    fn an_idle_worker_ends_with_a_parent_that_exits_without_dropping_it() {
        let note = Note::new();
        in_child(|| Note::write(&note.0, &[worker_of(Box::leak(Box::default()))]));
        assert_prompt_deaths(&note.read());
    }

    fn a_busy_worker_ends_when_its_parent_becomes_another_program() {
        let note = Note::new();
        let parent = fork(|| {
            let path = note.0.clone();
            std::thread::spawn(move || Invoker::new().call(hang_with_a_child, &path, None));
            note.read();
            unsafe { libc::execlp(c"sleep".as_ptr(), c"sleep".as_ptr(), c"60".as_ptr(), null_mut::<u8>()) };
        });
        let program = || std::fs::read_to_string(format!("/proc/{}/comm", parent.0)).unwrap();
        crate::support::wait_until("the exec", || program() == "sleep\n");
        assert_prompt_deaths(&note.read());
        send(parent.0 as u32, libc::SIGKILL);
        assert_eq!(parent.wait(), Ending::Signaled(libc::SIGKILL));
    }

    fn neither_side_holds_a_file_that_could_be_left_behind() {
        let before = descriptors(std::process::id());
        let mut invoker = Invoker::new();
        invoker.call(produce, &(8 << 20), AMPLE).unwrap();
        let mut held = descriptors(std::process::id());
        held.retain(|descriptor| !before.contains(descriptor));
        let worker = worker_of(&mut invoker);
        held.extend(descriptors(worker));
        let its_threads = format!("/proc/{worker}/task");
        held.retain(|(_, target)| target.starts_with('/') && target != "/dev/null" && *target != its_threads);
        assert_eq!(held, []);
    }

    fn control_c_ends_the_parent_and_its_worker_with_no_trace() {
        if gvisor_lacks("signals from a terminal") {
            return;
        }
        let (mut master, mut slave) = (0, 0);
        assert_eq!(unsafe { libc::openpty(&mut master, &mut slave, null_mut(), null_mut(), null_mut()) }, 0);
        let note = Note::new();
        let parent = fork(|| {
            unsafe {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                assert_eq!(libc::login_tty(slave), 0);
            }
            let _ = Invoker::new().call(hang_with_a_child, &note.0, None);
        });
        unsafe { libc::close(slave) };
        let mut terminal = unsafe { File::from_raw_fd(master) };
        let pids = note.read();
        terminal.write_all(b"\x03").unwrap();
        assert_eq!(parent.wait(), Ending::Signaled(libc::SIGINT));
        assert_prompt_deaths(&pids);
        let mut shown = Vec::new();
        // A terminal that all have closed ends with an error.
        let _ = terminal.read_to_end(&mut shown);
        assert_eq!(String::from_utf8_lossy(&shown).trim_start_matches("^C"), "");
    }

    fn a_forked_child_gets_its_own_worker_and_leaves_its_parents_alone() {
        let mut invoker = Invoker::new();
        let (worker, canceller) = (worker_of(&mut invoker), invoker.canceller());
        in_child(|| {
            assert_eq!(invoker.worker_pid(), None);
            let own = worker_of(&mut invoker);
            assert_eq!(children(), [own]);
            in_child(|| assert_ne!(worker_of(&mut invoker), own));
            matched!(invoker.call(hang, &(), BRIEF), Err(CallError::Timeout));
            canceller.cancel();
        });
        in_child(|| invoker.kill());
        in_child(|| drop(std::mem::take(&mut invoker)));
        assert_eq!(worker_of(&mut invoker), worker);
    }

    fn a_child_forked_while_other_threads_call_and_hold_locks_can_call() {
        std::thread::spawn(|| loop {
            worker_of(&mut Invoker::new());
        });
        // This holds the lock on the environment, which `std::process::Command` would need.
        std::thread::spawn(|| loop {
            std::env::remove_var("NEVER_SET");
        });
        for _ in 0..100 {
            in_child(|| assert_eq!(children_after_a_call().len(), 1));
        }
    }
}

fn children_after_a_call() -> Vec<u32> {
    let mut invoker = Invoker::new();
    worker_of(&mut invoker);
    children()
}
