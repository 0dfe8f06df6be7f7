//! Waiting for the next event of any of several workers.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::deadline::{suspension, SHORTEST_ABSENCE};
use super::worker::{Event, OutOfTime, WorkerProcess};
use crate::sys::process::poll::{poll, PollFd};

/// Once one round of reads has brought this many descriptors, the other workers wait for the next.
const MAX_RECEIVED_DESCRIPTORS: usize = 64;

/// Why [`wait`] returned.
#[derive(Debug)]
pub(crate) enum Wake {
    /// An event of the worker at this index.
    Event(usize, Event),
    /// The [timeout](WorkerProcess::set_timeout) of the worker at this index has run out, and is cleared.
    Overdue(usize),
    /// The deadline that was passed to [`wait`] is over.
    Deadline,
    /// The interrupting descriptor is, or may be, readable.
    Interrupted,
}

/// Sends what is queued, passes on logs and output, and returns the next event of any worker.
///
/// It looks at each worker at least once, even after the deadline, and reads from each in turn, so
/// that none starves another. Workers that have ended or been killed are passed over.
pub(crate) fn wait(
    workers: &mut [impl AsMut<WorkerProcess>],
    deadline: Option<Instant>,
    interrupt: Option<BorrowedFd<'_>>,
) -> Wake {
    try_wait(workers, deadline, interrupt).unwrap_or(Wake::Deadline)
}

/// The next event that needs no waiting, however many log records come before it.
#[cfg_attr(not(feature = "loader"), allow(dead_code))]
pub(crate) fn poll_event(workers: &mut [impl AsMut<WorkerProcess>]) -> Option<Wake> {
    match try_wait(workers, Some(Instant::now()), None) {
        Ok(Wake::Deadline) => None,
        Ok(wake) => Some(wake),
        // Records are passed on only up to an event that has come, since they may never end.
        Err(OutOfTime) => (0..workers.len()).find_map(|index| {
            if !workers[index].as_mut().has_event_behind_records() {
                return None;
            }
            let event = next_event(workers, index, None).ok()??;
            Some(Wake::Event(index, event))
        }),
    }
}

/// Like [`wait`], with an error if the deadline found it passing on log records.
fn try_wait(
    workers: &mut [impl AsMut<WorkerProcess>],
    deadline: Option<Instant>,
    interrupt: Option<BorrowedFd<'_>>,
) -> Result<Wake, OutOfTime> {
    let mut interests = Vec::new();
    let mut ending = None;
    loop {
        match handle_received(workers, deadline) {
            Ok(Some(wake)) => return Ok(wake),
            Ok(None) => {}
            Err(OutOfTime) if is_over(deadline) => return Err(OutOfTime),
            Err(OutOfTime) => continue,
        }
        if let Some(wake) = ending {
            return Ok(wake);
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

        let mut received = 0;
        for (worker, seen) in workers.iter_mut().zip(interests.chunks_exact(3)) {
            worker.as_mut().advance([seen[0], seen[1], seen[2]]);
            received += worker.as_mut().received_descriptors();
            if received >= MAX_RECEIVED_DESCRIPTORS {
                break;
            }
        }
        if let Some(time) = suspension(until.map(|until| until.max(now))) {
            (workers.iter_mut()).for_each(|worker| worker.as_mut().postpone(time));
        }
        if interests
            .last()
            .is_some_and(|interrupt| interrupt.is_ready())
        {
            ending = Some(Wake::Interrupted);
        } else if is_over(deadline) {
            ending = Some(Wake::Deadline);
        }
    }
}

fn is_over(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

/// Handles what has been read already. An error means that a deadline passed before all was done.
fn handle_received(
    workers: &mut [impl AsMut<WorkerProcess>],
    deadline: Option<Instant>,
) -> Result<Option<Wake>, OutOfTime> {
    let deadlines = workers.iter_mut().enumerate();
    let first =
        (deadlines.filter_map(|(index, worker)| Some((worker.as_mut().deadline()?, index)))).min();
    // An overdue worker comes first, or a stream of replies from the others would put it off.
    if let Some((_, index)) = first.filter(|&(first, _)| is_over(Some(first))) {
        if workers[index].as_mut().has_event_at_hand() {
            if let Some(event) = next_event(workers, index, None)? {
                return Ok(Some(Wake::Event(index, event)));
            }
        }
        workers[index].as_mut().set_timeout(None);
        return Ok(Some(Wake::Overdue(index)));
    }
    let until = first
        .map(|(first, _)| first)
        .into_iter()
        .chain(deadline)
        .min();
    let mut outcome = Ok(None);
    for index in 0..workers.len() {
        match next_event(workers, index, until) {
            Ok(Some(event)) => return Ok(Some(Wake::Event(index, event))),
            Ok(None) => {}
            Err(OutOfTime) => outcome = Err(OutOfTime),
        }
    }
    outcome
}

/// One worker's next event. The time that its log records take does not count against the others.
fn next_event(
    workers: &mut [impl AsMut<WorkerProcess>],
    index: usize,
    until: Option<Instant>,
) -> Result<Option<Event>, OutOfTime> {
    let since = (workers.len() > 1).then(Instant::now);
    let event = workers[index].as_mut().next_event(until);
    if let Some(since) = since {
        let others = (workers.iter_mut().enumerate()).filter(|(other, _)| *other != index);
        excuse_waiting(others.map(|(_, worker)| worker.as_mut()), since.elapsed());
    }
    event
}

/// Gives `time`, which we spent on something else, back to each worker that was kept waiting.
pub(crate) fn excuse_waiting<'a>(
    workers: impl Iterator<Item = &'a mut WorkerProcess>,
    time: Duration,
) {
    if time >= SHORTEST_ABSENCE {
        (workers.filter(|worker| worker.awaits_us())).for_each(|worker| worker.postpone(time));
    }
}

/// Spins, unless that has not paid for `first` of late, and then blocks.
fn sleep(interests: &mut [PollFd], first: Option<&mut WorkerProcess>, until: Option<Instant>) {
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
