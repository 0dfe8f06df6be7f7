//! Models of single hand-overs. In a whole call, one ordering hides the lack of another.

use std::sync::Arc;

use super::jobs::{Jobs, Left};
use super::standby::Standby;
use super::turns::{Event, ThreadHandle, Turns};
use crate::runtime::context::thread_key;
use crate::runtime::tests::fixtures::{hands_over, race, Counters};
use crate::runtime::Task;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::{AtomicBool, Parker};

fn handle(index: Option<usize>) -> Arc<ThreadHandle> {
    ThreadHandle::new(thread_key(), Arc::default(), index)
}

#[test]
fn a_turn_passes_with_what_its_last_holder_wrote() {
    let build = || (Turns::default(), handle(Some(0)), handle(None));
    let lend =
        |(turns, lender, spare): &(Turns, _, _)| _ = turns.add_spare(spare, Some(lender), || true);
    hands_over(build, lend, |(_, _, spare)| spare.index().is_some());
    hands_over(build, lend, |(_, _, spare)| spare.pin().is_some());
}

#[test]
fn a_turn_is_taken_only_while_its_index_is_not_pinned() {
    type Shared = (Turns, [Arc<ThreadHandle>; 2], Counters);
    fn use_index(thread: &ThreadHandle, index: &Counters) -> bool {
        thread
            .pin()
            .map(|_| (index.bump(0), thread.unpin()))
            .is_some()
    }
    let build = || {
        let (turns, threads) = (Turns::default(), [handle(Some(0)), handle(None)]);
        turns.add_spare(&threads[1], None, || true);
        (turns, threads, Counters::new(1))
    };
    race(
        build,
        |(_, [worker, _], index): &Shared| use_index(worker, index),
        |(turns, threads, index)| {
            turns.take(&threads[1], &threads[..1]);
            use_index(&threads[1], index)
        },
        |(_, [worker, spare], _), by_worker, by_spare| {
            assert!(by_worker || by_spare);
            assert_eq!(worker.index().xor(spare.index()), Some(0));
        },
    );
}

#[test]
fn a_waiter_that_starts_to_listen_sees_a_job_or_hears_of_it() {
    race(
        || (Turns::default(), handle(Some(0)), AtomicBool::new(false)),
        |(turns, _, has_job)| {
            has_job.store(true, Relaxed);
            fence(SeqCst);
            turns.notify(Event::Job);
        },
        |(turns, waiter, has_job)| {
            turns.listen(waiter, Event::Job as u32);
            has_job.load(Relaxed)
        },
        |(_, waiter, _), (), is_seen| assert!(is_seen || !waiter.awaits(Event::Job)),
    );
}

#[test]
fn the_last_place_passes_with_what_its_last_holder_wrote() {
    let taken = || Standby::new(true);
    hands_over(taken, Standby::leave_place, Standby::try_take_place);
}

#[test]
fn a_guest_that_leaves_sees_a_job_or_the_standby_is_called() {
    race(
        || (Standby::new(true), AtomicBool::new(false)),
        |(standby, has_job)| {
            has_job.store(true, Relaxed);
            fence(SeqCst);
            standby.call();
        },
        |(standby, has_job)| {
            standby.leave_place();
            has_job.load(Relaxed)
        },
        |(standby, _), (), is_seen| assert!(is_seen || standby.parker.park(None)),
    );
}

#[test]
fn a_guest_sees_what_the_standby_wrote_in_its_broadcast() {
    race(
        || (Standby::new(true), Parker::default(), Counters::new(1)),
        |(standby, guest, written)| {
            standby.delegate(Task::detached(|| ()), 0, guest);
            written.check();
        },
        |(standby, guest, written)| {
            standby.parker.park(None);
            standby.serve(guest, |_, _| _ = written.bump(0));
        },
        |_, (), ()| (),
    );
}

#[test]
fn the_thread_that_closes_a_pool_sees_what_its_last_job_wrote() {
    let with_a_job = || {
        let jobs = Jobs::new(1);
        jobs.open();
        jobs
    };
    hands_over(
        with_a_job,
        |jobs| _ = jobs.close(),
        |jobs| jobs.close_handle() == Left::Nothing,
    );
}
