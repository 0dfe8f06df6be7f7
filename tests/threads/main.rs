//! What a pool's threads start with: processors, stacks, signal masks and the floating-point mode.
#![cfg(all(target_os = "linux", not(loom)))]
#![allow(unsafe_code)]

#[path = "../support/mod.rs"]
mod support;

mod float_mode;
mod forks_and_std;
mod processors;
mod signals;
mod stacks;

use std::process::{Command, Output};
use std::sync::Mutex;

use forkpool::Pool;
use support::{meet_and, thread_id};

#[global_allocator]
static ALLOCATOR: forks_and_std::Stalling = forks_and_std::Stalling;

const ROLE: &str = "FORKPOOL_TEST_ROLE";

/// What `observe` gives on each worker of `pool`.
fn on_workers<T: Send>(pool: &Pool, observe: impl Fn() -> T + Sync) -> Vec<T> {
    let (caller, seen) = (thread_id(), Mutex::new(Vec::new()));
    meet_and(pool, pool.thread_count(), || {
        if thread_id() != caller {
            let value = observe();
            seen.lock().unwrap().push(value);
        }
    });
    seen.into_inner().unwrap()
}

/// The role that [`rerun`] gave this process, if it started it.
fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// Runs the current isolated test again in a new program, after the shell commands in `setup`.
fn rerun(role: &str, setup: &str) -> Output {
    let script = format!("ulimit -c 0 && {setup} exec \"$@\"");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, "sh"]).args(std::env::args_os());
    shell.env(ROLE, role).output().unwrap()
}

#[track_caller]
fn assert_rerun_passes(role: &str, setup: &str) {
    let output = rerun(role, setup);
    let has_run = String::from_utf8_lossy(&output.stdout).contains("1 passed");
    assert!(output.status.success() && has_run, "{setup}: {output:?}");
}
