//! Starting and joining the threads that are a team's own.

use std::sync::Arc;

use super::config::{Config, ThreadSource};
use super::context::{Context, Member};
use super::shared::Shared;
use super::worker::Worker;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{lock, spawn_worker, Thread};

/// Starts the workers, if no call has yet.
#[inline]
pub(super) fn ensure_started(shared: &Arc<Shared>) {
    // Relaxed, twice: a new worker looks for work, and then enlists like any other.
    if !shared.is_started.load(Relaxed) && !shared.is_started.swap(true, Relaxed) {
        start(shared);
    }
}

/// Workers with a core of their own start each other, as a tree, while the caller gets on with its
/// call. There is no idle core to start the oversubscribed ones, so the caller does.
#[cold]
fn start(shared: &Arc<Shared>) {
    let Config { threads, cores, .. } = shared.config;
    start_subtree(shared, 1);
    let first_refused = (cores..threads).find(|&worker| !start_worker(shared, worker));
    let refused = first_refused.map_or(0, |first| threads - first);
    shared.threads.refused.fetch_add(refused, Relaxed);
}

/// If `root` cannot be started, this thread tries its children.
fn start_subtree(shared: &Arc<Shared>, root: usize) {
    if root < shared.config.parallelism() && !start_worker(shared, root) {
        shared.threads.refused.fetch_add(1, Relaxed);
        start_children(shared, root);
    }
}

fn start_children(shared: &Arc<Shared>, parent: usize) {
    start_subtree(shared, 2 * parent);
    start_subtree(shared, 2 * parent + 1);
}

fn start_worker(shared: &Arc<Shared>, worker: usize) -> bool {
    let ThreadSource::Own(config) = &shared.config.source else {
        return false;
    };
    let theirs = shared.clone();
    let body = Box::new(move || run_thread(&theirs, worker));
    let thread = spawn_worker(Some(&numbered(&config.name, worker)), &config.options, body);
    thread
        .map(|thread| lock(&shared.threads.running).push(thread))
        .is_ok()
}

/// The whole life of a worker's own thread.
fn run_thread(shared: &Arc<Shared>, worker: usize) {
    // SAFETY: it points to nothing new, and holds for the thread's life, its destructors included.
    std::mem::forget(unsafe { Context::current().serial().enter() });
    // Children first: `prepare` may be slow, and they would inherit a pin.
    start_children(shared, worker);
    if let ThreadSource::Own(config) = &shared.config.source {
        (config.prepare)(worker);
    }
    shared.config.guard.check();
    Worker::new(&Member::new(shared, shared.sleep.place(worker), worker)).run();
}

/// Waits for the threads of a team that has stopped. One thread at a time calls it.
pub(super) fn join(shared: &Shared) {
    // A worker lists its children before it ends, so the list is empty only when all have.
    let next = || lock(&shared.threads.running).pop();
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
