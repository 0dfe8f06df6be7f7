//! One job for each of a pool's threads.

use std::marker::PhantomData;
use std::sync::Mutex;

use forkpool::__rayon::RayonTeam;

/// Tells a broadcast's closure which thread it runs on.
#[derive(Debug)]
pub struct BroadcastContext<'a> {
    index: usize,
    threads: usize,
    /// The answers hold only on this thread, during the call.
    not_send: PhantomData<&'a *mut ()>,
}

impl BroadcastContext<'_> {
    pub(crate) fn new(index: usize, threads: usize) -> Self {
        Self {
            index,
            threads,
            not_send: PhantomData,
        }
    }

    /// This thread's index, which is below [`num_threads`](Self::num_threads).
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The number of threads that the broadcast goes to.
    #[inline]
    pub fn num_threads(&self) -> usize {
        self.threads
    }
}

/// Runs `op` on every thread, and returns the results in the order of the indices.
pub(crate) fn run<R: Send>(
    team: &RayonTeam,
    op: impl Fn(BroadcastContext<'_>) -> R + Sync,
) -> Vec<R> {
    const UNPOISONED: &str = "nothing panics under the lock";
    let results = Vec::from_iter((0..team.count()).map(|_| Mutex::new(None)));
    team.broadcast(|index, threads| {
        let result = op(BroadcastContext::new(index, threads));
        *results[index].lock().expect(UNPOISONED) = Some(result);
    });
    let results = results
        .into_iter()
        .map(|slot| slot.into_inner().expect(UNPOISONED));
    results
        .map(|result| result.expect("every thread ran it"))
        .collect()
}

/// Queues `op` for every thread, and does not wait.
pub(crate) fn spawn(team: &RayonTeam, op: impl Fn(BroadcastContext<'_>) + Send + Sync + 'static) {
    team.spawn_broadcast(move |index, threads| op(BroadcastContext::new(index, threads)));
}
