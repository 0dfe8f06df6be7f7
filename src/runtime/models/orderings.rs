//! Models of single hand-overs. In a whole job, one ordering hides the lack of another.

use std::ops::Range;
use std::sync::Arc;

use super::{in_thread, team, Counters};
use crate::runtime::shared::Shared;
use crate::runtime::sleep::Sleepers;
use crate::runtime::slot::Slot;
use crate::runtime::{Request, Task, Thread};
use crate::schedule::{Outlook, Split};
use crate::sync::{model, Parker};

fn request(width: usize) -> Request<'static> {
    Request {
        task: Task::new(&|_: Range<usize>, _: Thread| ()),
        items: 10 * width,
        width,
        spin_after: true,
        merges: false,
    }
}

/// One thread writes and then calls `give`. Another reads if `took` says so.
fn hands_over<T: Send + Sync + 'static>(build: fn() -> T, give: fn(&T), took: fn(&T) -> bool) {
    model(3, move || {
        let ours = Arc::new((build(), Counters::new(1)));
        let theirs = ours.clone();
        let taker = in_thread(move || {
            if took(&theirs.0) {
                theirs.1.check();
            }
        });
        ours.1.bump(0);
        give(&ours.0);
        taker.join();
    });
}

fn post(slot: &Slot, width: usize) {
    let split = Split {
        shares: 2,
        callers: width,
    };
    // SAFETY: only this thread posts, and no thread runs the task.
    unsafe { slot.post(&request(width), split, Outlook::Unknown) };
}

#[test]
fn a_notice_is_never_read_torn() {
    model(3, || {
        let slot = Arc::new(Slot::new(3));
        post(&slot, 2);
        let (shared, first) = (slot.clone(), slot.base());
        let poster = in_thread(move || post(&shared, 3));
        if let Some(job) = slot.read(0) {
            let expected = if job.plan.base == first { 2 } else { 3 };
            assert_eq!(usize::from(job.width), expected);
            assert_eq!((job.plan.callers, job.plan.least), (expected, 9 * expected));
        }
        poster.join();
    });
}

#[test]
fn a_seat_goes_to_its_own_worker_or_to_a_stand_in() {
    model(3, || {
        let slot = Arc::new(Slot::new(3));
        post(&slot, 2);
        let seats = Arc::new(Counters::new(1));
        let shared = seats.clone();
        let sit = move |worker| {
            let seat = slot.take_seat(&slot.read(0).unwrap(), worker);
            seat.map(|seat| shared.bump(seat - 1))
        };
        let sit_too = sit.clone();
        let stand_in = in_thread(move || _ = sit_too(2));
        sit(1);
        stand_in.join();
        seats.check();
    });
}

#[test]
fn a_parked_thread_sees_what_its_waker_wrote() {
    hands_over(Parker::default, Parker::unpark, |parker| {
        parker.park(None);
        true
    });
}

#[test]
fn a_worker_that_is_off_the_list_sees_what_its_waker_wrote() {
    fn listed() -> Sleepers {
        let sleepers = Sleepers::new(2);
        sleepers.enlist(1);
        sleepers
    }
    let wake = |sleepers: &Sleepers| _ = sleepers.remove(1);
    hands_over(listed, wake, |sleepers| !sleepers.contains(1));
    hands_over(listed, wake, |sleepers| !sleepers.remove(1));
}

/// Worker 2 sleeps, and is wanted only once a job of `width` is posted and `change` is made.
fn one_of_two_threads_wants_the_sleeper(cores: usize, width: usize, change: fn(&Shared)) {
    model(3, move || {
        let team = team(3, cores);
        team.0.sleepers.enlist(2);
        let shared = team.0.clone();
        let wanted = Arc::new(std::sync::OnceLock::new());
        let theirs = wanted.clone();
        let other = in_thread(move || {
            change(&shared);
            theirs.get_or_init(|| shared.lowest_wanted());
        });
        open_job(&team.0, 0, width);
        let ours = team.0.lowest_wanted();
        other.join();
        assert_eq!(ours.or(*wanted.get().unwrap()), Some(2));
    });
}

fn open_job(shared: &Shared, slot: usize, width: usize) {
    let request = request(width);
    let place = shared.board.place(Some(slot), &request);
    // SAFETY: the slot is this thread's, and no thread runs the task.
    unsafe {
        shared.board.post(
            place,
            &request,
            Split::whole(request.items),
            Outlook::Unknown,
        )
    };
}

#[test]
fn a_worker_that_sees_the_demand_finds_the_job() {
    hands_over(
        || team(2, 2),
        |team| open_job(&team.0, 1, 2),
        |team| {
            let wanted = team.0.board.demand() > 0;
            assert!(!wanted || team.0.board.find(1, &mut Default::default()).is_some());
            wanted
        },
    );
}

#[test]
fn one_of_two_callers_sees_the_demand_of_both() {
    one_of_two_threads_wants_the_sleeper(3, 2, |shared| open_job(shared, 1, 2));
}

#[test]
fn a_job_that_races_with_a_refusal_reaches_past_it() {
    one_of_two_threads_wants_the_sleeper(3, 2, |shared| shared.board.excuse_worker());
}

#[test]
fn a_job_that_races_with_the_watcher_reaches_the_surplus() {
    one_of_two_threads_wants_the_sleeper(1, 3, |shared| shared.set_reach(true));
}
