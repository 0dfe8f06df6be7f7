//! Starting and joining the threads that are a team's own.

use std::sync::Arc;

use super::config::{Config, ThreadSource};
use super::context::{stay_serial, Member};
use super::team::Team;
use super::worker::run_worker;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{lock, spawn_worker, Thread};

/// Starts the workers, if no call has yet.
#[inline]
pub(super) fn ensure_started(team: &Arc<Team>) {
    // Relaxed, twice: a new worker looks for work, and then enlists like any other.
    if !team.is_started.load(Relaxed) && !team.is_started.swap(true, Relaxed) {
        start(team);
    }
}

/// Workers with a core of their own start each other, as a tree, while the caller gets on with its
/// call. There is no idle core to start the oversubscribed ones, so the caller does.
#[cold]
fn start(team: &Arc<Team>) {
    let Config { threads, cores, .. } = team.config;
    start_subtree(team, 1);
    let first_refused = (cores..threads).find(|&worker| !start_worker(team, worker));
    team.note_refused(first_refused.map_or(0, |first| threads - first));
}

/// If `root` cannot be started, this thread tries its children.
fn start_subtree(team: &Arc<Team>, root: usize) {
    if root < team.config.parallelism() && !start_worker(team, root) {
        team.note_refused(1);
        start_children(team, root);
    }
}

fn start_children(team: &Arc<Team>, parent: usize) {
    start_subtree(team, 2 * parent);
    start_subtree(team, 2 * parent + 1);
}

/// False if the system refuses the thread.
fn start_worker(team: &Arc<Team>, worker: usize) -> bool {
    let ThreadSource::Own(config) = &team.config.thread_source else {
        return false;
    };
    let theirs = team.clone();
    let body = Box::new(move || run_thread(&theirs, worker));
    let Ok(thread) = spawn_worker(Some(&numbered(&config.name, worker)), &config.options, body)
    else {
        return false;
    };
    lock(&team.threads).push(thread);
    true
}

/// The whole life of a worker's own thread.
fn run_thread(team: &Arc<Team>, worker: usize) {
    stay_serial();
    // Children first: `prepare` may be slow, and they would inherit a pin.
    start_children(team, worker);
    Member::as_worker(team, worker, |member| {
        if let ThreadSource::Own(config) = &team.config.thread_source {
            (config.prepare)(worker);
        }
        team.guard().check();
        run_worker(member, &|_| false);
    });
}

/// Waits for the threads of a team that has stopped. One thread at a time calls it.
pub(crate) fn join_threads(team: &Team) {
    // A worker lists its children before it ends, so the list is empty only when all have.
    let next = || lock(&team.threads).pop();
    std::iter::from_fn(next).for_each(Thread::join);
}

/// `format!("{name}-{id}")`, whose code a forked child would take several page faults to reach.
fn numbered(name: &str, id: usize) -> String {
    let digit = |place| char::from(b'0' + (id / 10_usize.pow(place) % 10) as u8);
    let digits = (0..=id.ilog10()).rev().map(digit);
    let mut numbered = String::with_capacity(name.len() + 8);
    numbered.extend(name.chars().chain(['-']).chain(digits));
    numbered
}
