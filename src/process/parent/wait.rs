//! Waiting for the next event of any of several workers.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::worker::{Event, Overdue, Worker};
use crate::sys::process::poll::{poll, PollFd};

/// Why [`wait`] returned.
#[derive(Debug)]
pub(crate) enum Wake {
    /// An event of the worker at this index.
    Event(usize, Event),
    /// The deadline has passed.
    Deadline,
    /// The interrupting descriptor is, or may be, readable.
    Interrupted,
}

/// Sends what is queued, passes on logs and output, and returns the next event of any worker.
///
/// It looks at each worker at least once, even after the deadline, and reads from each in turn, so
/// that none starves another. Workers that have ended or been killed are passed over.
pub(crate) fn wait(
    workers: &mut [impl AsMut<Worker>],
    deadline: Option<Instant>,
    interrupt: Option<BorrowedFd<'_>>,
) -> Wake {
    let mut interests = Vec::new();
    let mut ending = None;
    loop {
        for (index, worker) in workers.iter_mut().enumerate() {
            match worker.as_mut().next_event(deadline) {
                Ok(Some(event)) => return Wake::Event(index, event),
                Ok(None) => {}
                Err(Overdue) => ending = Some(Wake::Deadline),
            }
        }
        if let Some(wake) = ending {
            return wake;
        }

        let now = Instant::now();
        let checks = workers
            .iter_mut()
            .filter_map(|worker| worker.as_mut().next_check(now));
        let until = checks.chain(deadline).min();
        interests.clear();
        interests.extend(
            workers
                .iter_mut()
                .flat_map(|worker| worker.as_mut().interests()),
        );
        interests.push(interrupt.map_or(PollFd::NONE, PollFd::read));
        sleep(
            &mut interests,
            workers.first_mut().map(AsMut::as_mut),
            until,
        );

        for (worker, seen) in workers.iter_mut().zip(interests.chunks_exact(3)) {
            worker.as_mut().advance([seen[0], seen[1], seen[2]]);
        }
        if interests
            .last()
            .is_some_and(|interrupt| interrupt.is_ready())
        {
            ending = Some(Wake::Interrupted);
        } else if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            ending = Some(Wake::Deadline);
        }
    }
}

/// Spins, on the account of `first`, and then blocks.
fn sleep(interests: &mut [PollFd], first: Option<&mut Worker>, until: Option<Instant>) {
    let timeout = || until.map(|until| until.saturating_duration_since(Instant::now()));
    let spun = first
        .filter(|worker| !worker.is_starting() && timeout() != Some(Duration::ZERO))
        .and_then(|worker| {
            worker
                .spinner
                .spin(|| match poll(interests, Some(Duration::ZERO)) {
                    Ok(false) => None,
                    result => Some(result),
                })
        });
    if spun.unwrap_or_else(|| poll(interests, timeout())).is_err() {
        // The kernel is out of memory, or a sandbox forbids the call. Nothing that follows
        // blocks, so try it all, a little later.
        std::thread::sleep(Duration::from_micros(200));
        interests.iter_mut().for_each(PollFd::assume_ready);
    }
}
