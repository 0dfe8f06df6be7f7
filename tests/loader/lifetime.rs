//! Workers end with the process that started them, and belong to that process alone.

use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

use forkpool::loader::{LoadError, Loader};

use crate::datasets::*;
use crate::processes::{await_deaths, children, descriptors, send, Note};
use crate::support::{fork, in_child, isolated, Ending};

/// Holds a batch in shared memory, and waits for a hung worker. Notes the pids of all the workers.
fn load_for_ever(note: &Note) {
    let mut idle = Loader::builder(filled, &(99, LARGE))
        .workers(2)
        .build()
        .unwrap();
    let mut epoch = idle.epoch(0);
    let _held = all(epoch.by_ref().take(2));
    let mut hung = with_script(1, &[(0, "hang")]).workers(1).build().unwrap();
    let mut epoch = hung.epoch(0);
    Note::write(&note.0, &children());
    epoch.next();
}

/// What a process has open or mapped in places where a file would outlive it.
fn leftovers(pid: u32) -> Vec<String> {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let shared = maps
        .lines()
        .filter(|line| line.split(' ').nth(1).unwrap().ends_with('s'));
    (shared.map(|line| line[line.find('/').unwrap()..].to_owned()))
        .chain(
            descriptors(pid)
                .into_iter()
                .filter(|(fd, _)| *fd > 2)
                .map(|(_, target)| target),
        )
        .filter(|path| path.starts_with('/') && !path.starts_with("/memfd:"))
        .filter(|path| *path != format!("/proc/{pid}/task"))
        .collect()
}

isolated! {
    fn a_killed_parent_leaves_no_worker_and_no_file() {
        let note = Note::new();
        let inherited = leftovers(std::process::id());
        let parent = fork(|| load_for_ever(&note));
        let workers = note.read();
        assert_eq!((workers.len(), segments(parent.0 as u32).is_empty()), (3, false));
        for pid in workers.iter().copied().chain([parent.0 as u32]) {
            let mut files = leftovers(pid);
            files.retain(|file| !inherited.contains(file) && !file.starts_with(note.0.to_str().unwrap()));
            assert_eq!(files, [""; 0]);
        }
        send(parent.0 as u32, libc::SIGKILL);
        assert_eq!(parent.wait(), Ending::Signaled(libc::SIGKILL));
        await_deaths(&workers);
    }

    fn control_c_ends_the_parent_and_its_workers_with_no_trace() {
        if crate::support::gvisor_lacks("signals from a terminal") {
            return;
        }
        let (note, mut ends) = (Note::new(), [0; 2]);
        let [ours, theirs] = &mut ends;
        assert_eq!(unsafe { libc::openpty(ours, theirs, null_mut(), null_mut(), null_mut()) }, 0);
        let mut terminal = unsafe { std::fs::File::from_raw_fd(ends[0]) };
        let parent = fork(|| {
            assert_eq!(unsafe { libc::login_tty(ends[1]) }, 0);
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            load_for_ever(&note);
        });
        unsafe { libc::close(ends[1]) };
        let workers = note.read();
        terminal.write_all(b"\x03").unwrap();
        assert_eq!(parent.wait(), Ending::Signaled(libc::SIGINT));
        await_deaths(&workers);
        let mut screen = String::new();
        // It ends with an error, once all have closed it.
        let _ = terminal.read_to_string(&mut screen);
        assert_eq!(screen.replace("^C", ""), "");
    }

    fn a_forked_child_gets_its_own_workers_and_leaves_its_parents_alone() {
        let mut loader = plain(4).workers(2).persistent_workers(true).build().unwrap();
        let workers = pids(loader.epoch(0));
        in_child(|| {
            let own = pids(loader.epoch(1));
            assert!(own.iter().all(|pid| children().contains(pid)));
            in_child(|| assert_ne!(pids(loader.epoch(2)), own));
        });
        let mut loader = Some(loader);
        in_child(|| drop(loader.take()));
        assert_eq!(pids(loader.unwrap().epoch(1)), workers);
    }

    fn an_epoch_ends_in_a_forked_child_and_goes_on_in_the_parent() {
        for workers in [0, 2] {
            let mut loader = Loader::builder(filled, &(30, LARGE)).workers(workers).build().unwrap();
            let mut epoch = loader.epoch(0);
            let mut held = all(epoch.by_ref().take(2));
            in_child(|| {
                assert!(matches!(epoch.next(), Some(Err(LoadError::Forked))) && epoch.next().is_none());
                assert_filled(&held.pop().unwrap().0, 1);
            });
            held.extend(all(epoch));
            assert_eq!(held.len(), 30);
            held.iter().enumerate().for_each(|(index, batch)| assert_filled(&batch.0, index));
        }
    }

    fn a_child_forked_while_another_thread_loads_can_drop_batches_and_load() {
        let builder = || Loader::builder(filled, &(usize::MAX, LARGE)).workers(1);
        let (sender, receiver) = std::sync::mpsc::sync_channel(0);
        std::thread::spawn(move || {
            for batch in builder().build().unwrap().epoch(0) {
                let _ = sender.try_send(batch.unwrap());
            }
        });
        for _ in 0..50 {
            let mut batch = receiver.recv().ok();
            in_child(|| {
                let (array, _) = batch.take().unwrap();
                let value = array[0] as usize;
                assert_filled(&builder().build().unwrap().epoch(0).nth(9).unwrap().unwrap().0, 9);
                assert_filled(&array, value);
            });
        }
    }
}
