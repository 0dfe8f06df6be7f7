//! The timed functions that several modules call.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use forkpool::invoke::Invoker;

use crate::processes::Note;
use crate::AMPLE;

forkpool::timed_fn! {
    pub fn pid() -> Result<u32, ()> {
        Ok(std::process::id())
    }

    pub fn echo(bytes: Vec<u8>) -> Result<Vec<u8>, ()> {
        Ok(bytes)
    }

    pub fn produce(size: usize) -> Result<Vec<u8>, ()> {
        Ok(vec![7; size])
    }

    pub fn sleep(time: Duration) -> Result<(), ()> {
        std::thread::sleep(time);
        Ok(())
    }

    pub fn hang() -> Result<(), ()> {
        stall()
    }

    pub fn raise(signal: i32) -> Result<(), ()> {
        die_of(signal)
    }

    pub fn exit(code: i32) -> Result<(), ()> {
        std::process::exit(code)
    }

    /// Ignores `SIGTERM`, starts a child, notes both process ids, and hangs.
    pub fn hang_with_a_child(note: PathBuf) -> Result<(), ()> {
        setup {
            start_child(note);
        }
        stall()
    }

    pub fn crash_with_a_child(note: PathBuf) -> Result<(), ()> {
        start_child(note);
        die_of(libc::SIGSEGV)
    }
}

fn start_child(note: PathBuf) {
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
    let child = Command::new("sleep")
        .arg("170")
        .spawn()
        .map(|child| child.id());
    Note::write(&note, &[std::process::id(), child.unwrap()]);
}

pub fn stall() -> ! {
    loop {
        std::thread::park();
    }
}

/// Keeps a crash from leaving a core file.
pub fn forbid_core_dumps() {
    let none = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &none) };
}

pub fn die_of(signal: i32) -> ! {
    forbid_core_dumps();
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    unreachable!()
}

/// Makes a call that must succeed, and returns the id of the process that ran it.
#[track_caller]
pub fn worker_of(invoker: &mut Invoker) -> u32 {
    invoker.call(pid, &(), AMPLE).unwrap().value
}

/// An invoker whose workers' panics and prints stay out of the test's output.
pub fn silent() -> Invoker {
    Invoker::builder().forward_output(false).build()
}
