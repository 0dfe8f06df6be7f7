//! Models of single hand-overs. In a whole call, one ordering hides the lack of another.

use std::ptr;
use std::sync::Arc;

use super::fixtures::{in_thread, team, Counters};
use crate::runtime::deque::{Deque, Verdict};
use crate::runtime::frame::Frame;
use crate::runtime::job_table::{LoopJob, LoopSlot};
use crate::runtime::latch::Latch;
use crate::runtime::members::Members;
use crate::runtime::sleep::{Reason, Sleep};
use crate::runtime::Team;
use crate::schedule::{Cursor, Partition};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::{model, Parker};
use crate::sys::float::Mode;

/// Runs `first` and `second` on two threads, and then `check` with what they returned.
fn race<T: Send + Sync + 'static, A: 'static, B: Send + 'static>(
    build: fn() -> T,
    first: fn(&T) -> A,
    second: fn(&T) -> B,
    check: fn(&T, A, B),
) {
    model(3, move || {
        let ours = Arc::new((build(), std::sync::Mutex::new(None)));
        let theirs = ours.clone();
        let other = in_thread(move || {
            let result = second(&theirs.0);
            *theirs.1.lock().unwrap() = Some(result);
        });
        let result = first(&ours.0);
        other.join();
        let other_result = ours.1.lock().unwrap().take().unwrap();
        check(&ours.0, result, other_result);
    });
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

fn slot(team: &Team, index: usize) -> &LoopSlot {
    team.0.slots.get(index).loops.as_ref().unwrap()
}

fn open(slot: &LoopSlot, width: usize) {
    let items = 10 * width;
    let job = LoopJob {
        partition: Partition::new(slot.next_base(items).unwrap(), items, width),
        body: [ptr::null_mut(); 2],
        frame: ptr::null(),
        width,
        cost: None,
        float_mode: Mode::current(),
        nests: false,
        merges: false,
        sleep_after: false,
    };
    // SAFETY: only this thread opens jobs, and no thread runs them.
    unsafe { slot.open(&job, &(1..width)) };
}

fn with_a_job() -> Arc<Team> {
    let team = team(3, 3);
    open(slot(&team, 0), 2);
    team
}

fn latest(team: &Team) -> Option<LoopJob> {
    slot(team, 0).job(slot(team, 0).latest_job())
}

#[test]
fn a_descriptor_is_never_read_torn() {
    race(
        with_a_job,
        |team| latest(team),
        |team| open(slot(team, 0), 3),
        |_, job, ()| {
            if let Some(LoopJob {
                partition, width, ..
            }) = job
            {
                let expected = if partition.base == Partition::FIRST_BASE {
                    2
                } else {
                    3
                };
                assert_eq!(
                    (width, partition.shares, partition.items),
                    (expected, expected, 10 * expected)
                );
            }
        },
    );
}

#[test]
fn an_index_goes_to_its_own_worker_or_to_a_stand_in() {
    race(
        with_a_job,
        |team| slot(team, 0).take_index(&latest(team).unwrap(), 1, 1),
        |team| slot(team, 0).take_index(&latest(team).unwrap(), 2, 0),
        |_, own, stand_in| assert_eq!(own.xor(stand_in), Some(1)),
    );
}

#[test]
fn a_thief_never_pairs_one_fill_of_a_share_with_the_end_of_another() {
    fn partition() -> Partition {
        Partition::new(Partition::FIRST_BASE, 20, 2)
    }
    fn take_all(cursor: &Cursor) -> Vec<usize> {
        let run = cursor
            .claims(&partition(), 1)
            .claim(|unclaimed| unclaimed.len());
        run.into_iter().flatten().collect()
    }
    let owner = |cursor: &Cursor| {
        let mut items = take_all(cursor);
        cursor.refill(&partition(), 4..7);
        items.extend(take_all(cursor));
        items
    };
    race(Cursor::default, owner, take_all, |_, mut items, stolen| {
        items.extend(stolen);
        items.sort_unstable();
        assert_eq!(items, Vec::from_iter((4..7).chain(10..20)));
    });
}

#[test]
fn a_parked_thread_sees_what_its_waker_wrote() {
    hands_over(Parker::default, Parker::unpark, |parker| {
        parker.park(None);
        true
    });
}

fn one_listed() -> Sleep {
    let sleep = Sleep::new(2);
    sleep.enlist(1);
    sleep
}

#[test]
fn a_woken_worker_sees_what_its_waker_wrote() {
    let wake = |sleep: &Sleep| sleep.wake(1..2, 1, Reason::Work);
    hands_over(one_listed, wake, |sleep| sleep.receive(1).is_some());
}

#[test]
fn a_thread_that_takes_over_a_workers_place_sees_what_the_last_one_wrote() {
    hands_over(
        || Sleep::new(2),
        |sleep| sleep.enlist(1),
        |sleep| sleep.remove(1),
    );
}

#[test]
fn a_worker_that_sees_a_new_slot_open_finds_its_job() {
    hands_over(
        || team(2, 2),
        |team| open(slot(team, 1), 2),
        |team| {
            let open = team
                .0
                .slots
                .loops()
                .find_map(|slot| Some((slot, slot.open_job()?)));
            open.map(|(slot, base)| slot.job(base).unwrap()).is_some()
        },
    );
}

/// Opens a call as a caller does.
fn open_a_call(team: &Arc<Team>) {
    team.0.slots.get(0).place.has_tasks.store(true, Relaxed);
    fence(SeqCst);
    team.0.sleep.ensure_watcher();
}

fn assert_watched(team: &Arc<Team>, (): (), by_itself: bool) {
    assert!(by_itself != (team.0.sleep.receive(1) == Some(Reason::Watch)));
}

#[test]
fn a_call_that_races_with_a_worker_going_to_sleep_gets_one_watcher() {
    let go_to_sleep = |team: &Arc<Team>| {
        team.0.sleep.enlist(1);
        team.0.is_busy() && team.0.sleep.begin_watch()
    };
    race(|| team(2, 2), open_a_call, go_to_sleep, assert_watched);
}

#[test]
fn a_call_that_races_with_the_end_of_a_watch_gets_one_watcher() {
    let watched = || {
        let team = team(2, 2);
        team.0.sleep.enlist(1);
        assert!(team.0.sleep.begin_watch());
        team
    };
    let check = |team: &Arc<Team>| crate::runtime::watch::Watcher::new(&team.0).check();
    race(watched, open_a_call, check, assert_watched);
}

#[test]
fn a_caller_that_is_going_to_sleep_or_the_last_worker_sees_the_other() {
    let sleep = |team: &Arc<Team>| {
        let (completion, parker) = (&slot(team, 0).completion, &team.0.slots.get(0).place.parker);
        completion.wake_at(1);
        while completion.total() != 1 {
            parker.park(None);
        }
    };
    let report = |team: &Arc<Team>| {
        (slot(team, 0).completion).report(1, 1, &team.0.slots.get(0).place.parker)
    };
    race(|| team(2, 2), sleep, report, |_, (), ()| ());
}

#[test]
fn a_latch_wakes_its_waiter_who_sees_what_the_work_wrote() {
    let build = || {
        let latch = Latch::default();
        latch.increment();
        (latch, Parker::default())
    };
    // SAFETY: the piece was counted, and the model keeps both alive.
    let finish = |(latch, parker): &(Latch, Parker)| unsafe { Latch::decrement(latch, parker) };
    hands_over(build, finish, |(latch, _)| latch.is_done());
    hands_over(build, finish, |(latch, parker)| {
        latch.set_sleeping();
        while !latch.is_done() {
            parker.park(None);
        }
        true
    });
}

#[test]
fn no_thief_examines_a_frame_after_its_owner_has_popped_it() {
    let build = || {
        let deque = Deque::new(1, 1);
        // SAFETY: no one follows the pointer.
        unsafe { deque.push(ptr::null()) };
        (deque, Counters::new(1))
    };
    let pop = |(deque, frame): &(Deque, Counters)| {
        // SAFETY: this thread stands for the owner.
        unsafe { deque.pop(0) };
        frame.bump(0);
    };
    let examine =
        |(deque, frame): &(Deque, Counters)| deque.search(true, |_| Verdict::Found(frame.bump(0)));
    race(build, pop, examine, |_, (), seen| {
        assert!(matches!(seen, None | Some(0)))
    });
}

/// The owner pops the second of two frames, which is private, and with `PUSHES` pushes another.
fn race_for_a_private_frame<const PUSHES: bool>() {
    const FRAMES: [*const Frame; 3] = [1 as _, 2 as _, 3 as _];
    let build = || {
        let deque = Deque::new(2, 1);
        // SAFETY: no one follows the pointers.
        _ = unsafe { [deque.push(FRAMES[0]), deque.push(FRAMES[1])] };
        (deque, Counters::new(1))
    };
    let pop = |(deque, second): &(Deque, Counters)| {
        // SAFETY: this thread stands for the owner.
        unsafe { deque.pop(1) };
        second.bump(0);
        if PUSHES {
            // SAFETY: as above.
            unsafe { deque.push(FRAMES[2]) };
        }
    };
    let examine = |(deque, second): &(Deque, Counters)| {
        deque.search(true, |frame| match frame == FRAMES[1] {
            true => Verdict::Found(second.bump(0)),
            false => Verdict::Exhausted,
        })
    };
    race(build, pop, examine, |_, (), seen| {
        assert!(matches!(seen, None | Some(0)))
    });
}

#[test]
fn no_thief_examines_a_private_frame_after_its_owner_has_popped_it() {
    race_for_a_private_frame::<false>();
    race_for_a_private_frame::<true>();
}

#[test]
fn a_caps_last_vacancy_goes_to_one_thread() {
    race(
        || Members::new(None, 2, 0),
        |members| members.admit(1),
        |members| members.admit(2),
        |_, first, second| assert!(first != second),
    );
}

#[test]
fn a_thief_sees_a_frame_whole() {
    // SAFETY: no one follows the pointer.
    let push = |deque: &Deque| _ = unsafe { deque.push(ptr::null()) };
    hands_over(
        || Deque::new(1, 1),
        push,
        |deque| deque.search(true, |_| Verdict::Found(())).is_some(),
    );
}
