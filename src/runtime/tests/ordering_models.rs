//! Models of single hand-overs. In a whole call, one ordering hides the lack of another.

use std::ptr;
use std::sync::Arc;

use super::fixtures::{hands_over, in_parallel, race, team, Counters, ModelTeam};
use crate::fork::ForkGuard;
use crate::runtime::cap::{Cap, ThreadKey};
use crate::runtime::context::Member;
use crate::runtime::deque::{Deque, Verdict};
use crate::runtime::frame::{Env, Frame, Header, Owner, Work};
use crate::runtime::latch::Latch;
use crate::runtime::loop_slot::{LoopJob, LoopSlot};
use crate::runtime::sleep::{Reason, Sleep};
use crate::runtime::watch::Watcher;
use crate::runtime::Team;
use crate::schedule::{Cursor, Partition};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::{model, use_heavy_fences, AtomicBool, Parker};
use crate::sys::float::Mode;

fn slot(team: &Team, index: usize) -> &LoopSlot {
    team.slots.get(index).loops.as_ref().unwrap()
}

fn open(slot: &LoopSlot, width: usize) {
    let items = 10 * width;
    let job = LoopJob {
        partition: Partition::new(slot.next_base(items).unwrap(), items, width),
        body: [ptr::null_mut(); 2],
        frame: ptr::null_mut(),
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

fn with_a_job() -> Arc<ModelTeam> {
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
    sleep.sleepers.insert(1);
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
        |sleep| sleep.sleepers.insert(1),
        |sleep| sleep.sleepers.remove(1),
    );
}

#[test]
fn a_worker_that_sees_a_new_slot_open_finds_its_job() {
    hands_over(
        || team(2, 2),
        |team| open(slot(team, team.new_lease().index()), 2),
        |team| {
            let open = team
                .slots
                .loops()
                .find_map(|slot| Some((slot, slot.open_job()?)));
            open.map(|(slot, base)| slot.job(base).unwrap()).is_some()
        },
    );
}

/// Opens a call as a caller does.
fn open_a_call(team: &Arc<ModelTeam>) {
    team.slots.get(0).place.has_tasks.store(true, Relaxed);
    fence(SeqCst);
    team.sleep.ensure_watcher();
}

fn assert_watched(team: &Arc<ModelTeam>, (): (), by_itself: bool) {
    assert!(by_itself != (team.sleep.receive(1) == Some(Reason::Watch)));
}

#[test]
fn a_call_that_races_with_a_worker_going_to_sleep_gets_one_watcher() {
    let go_to_sleep = |team: &Arc<ModelTeam>| {
        team.sleep.sleepers.insert(1);
        team.is_busy() && team.sleep.begin_watch()
    };
    race(|| team(2, 2), open_a_call, go_to_sleep, assert_watched);
}

#[test]
fn a_call_that_races_with_the_end_of_a_watch_gets_one_watcher() {
    let watched = || {
        let team = team(2, 2);
        team.sleep.sleepers.insert(1);
        assert!(team.sleep.begin_watch());
        team
    };
    let check = |team: &Arc<ModelTeam>| Watcher::new(team).check();
    race(watched, open_a_call, check, assert_watched);
}

#[test]
fn a_caller_that_is_going_to_sleep_or_the_last_worker_sees_the_other() {
    let sleep = |team: &Arc<ModelTeam>| {
        let (completion, parker) = (
            &slot(team, 0).completion,
            &team.slots.get(0).place.thread.parker,
        );
        completion.wake_at(1);
        while completion.total() != 1 {
            parker.park(None);
        }
    };
    let report = |team: &Arc<ModelTeam>| {
        if slot(team, 0).completion.report(1, 1) {
            team.slots.get(0).place.thread.parker.unpark();
        }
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
    let finish = |(latch, parker): &(Latch, Parker)| {
        if Latch::decrement(latch.word()) {
            parker.unpark();
        }
    };
    hands_over(build, finish, |(latch, _)| latch.is_done());
    hands_over(build, finish, |(latch, parker)| {
        latch.set_sleeping(true);
        while !latch.is_done() {
            parker.park(None);
        }
        true
    });
}

/// A frame's work, which says only whether there is any.
struct Offer(bool);

impl Work for Offer {
    fn has_work(&self, header: &Header<'_>) -> bool {
        self.0 && !header.was_visited()
    }

    fn run(&self, _: &Header<'_>) {}
}

/// Pushes a new frame, which is never freed. The thread stands for the deque's owner.
fn push(deque: &Deque, offer: Offer) {
    let owner = Box::leak(Box::new(Owner {
        key: ThreadKey::of(deque),
        parker: Box::leak(Box::default()),
        team: 0,
        guard: ForkGuard::inert(),
    }));
    let frame = Frame::new(owner, (&Env::DEFAULT, None), 0, Mode::current(), offer);
    // SAFETY: one thread at a time pushes, and the frame stays for ever.
    unsafe { deque.push(Box::leak(Box::new(frame)).share()) };
}

/// The owner pops the frame at position `AT`, below which none has work. With `PUSHES` it pushes another.
/// If there are `HEAVY_FENCES`, only position 0 is public.
fn race_for_a_frame<const AT: usize, const PUSHES: bool, const HEAVY_FENCES: bool>() {
    let build = || {
        use_heavy_fences(HEAVY_FENCES);
        let deque = Deque::new(AT + 1, 1);
        (0..=AT).for_each(|position| push(&deque, Offer(position == AT)));
        (deque, Counters::new(1))
    };
    let pop = |(deque, frame): &(Deque, Counters)| {
        // SAFETY: this thread stands for the owner.
        unsafe { deque.pop(AT) };
        frame.bump(0);
        if PUSHES {
            push(deque, Offer(false));
        }
    };
    let examine =
        |(deque, frame): &(Deque, Counters)| deque.search(true, |_| Verdict::Found(frame.bump(0)));
    race(build, pop, examine, |_, (), seen| {
        assert!(matches!(seen, None | Some(0)))
    });
}

#[test]
fn no_thief_examines_a_frame_after_its_owner_has_popped_it() {
    race_for_a_frame::<0, false, true>();
}

#[test]
fn no_thief_examines_a_popped_frame_on_a_system_without_heavy_fences() {
    race_for_a_frame::<0, false, false>();
    race_for_a_frame::<1, true, false>();
}

#[test]
fn no_thief_examines_a_private_frame_after_its_owner_has_popped_it() {
    race_for_a_frame::<1, false, true>();
    race_for_a_frame::<1, true, true>();
}

#[test]
fn no_thief_examines_a_private_frame_whose_position_has_since_become_public() {
    let build = || {
        let deque = Deque::new(2, 1);
        (0..2).for_each(|_| push(&deque, Offer(true)));
        deque.search(true, |frame| Verdict::Found(frame.steal()));
        (deque, Counters::new(1))
    };
    let replace = |(deque, frame): &(Deque, Counters)| {
        // SAFETY: this thread stands for the owner.
        unsafe { deque.pop(1) };
        frame.bump(0);
        push(deque, Offer(false));
    };
    let examine =
        |(deque, frame): &(Deque, Counters)| deque.search(true, |_| Verdict::Found(frame.bump(0)));
    race(build, replace, examine, |_, (), seen| {
        assert!(matches!(seen, None | Some(0)))
    });
}

#[test]
fn an_owner_sees_a_visit_although_a_later_search_has_begun() {
    let build = || {
        let deque = Deque::new(2, 2);
        (0..2).for_each(|_| push(&deque, Offer(true)));
        (deque, Counters::new(1))
    };
    let pop = |(deque, frame): &(Deque, Counters)| {
        // SAFETY: this thread stands for the owner.
        unsafe { deque.pop(1) };
        frame.bump(0);
    };
    let search_twice = |(deque, frame): &(Deque, Counters)| {
        let mut is_first = true;
        let seen = deque.search(true, |_| {
            if std::mem::take(&mut is_first) {
                Verdict::Skip
            } else {
                Verdict::Found(frame.bump(0))
            }
        });
        deque.search(true, |_| Verdict::Found(()));
        seen
    };
    race(build, pop, search_twice, |_, (), seen| {
        assert!(matches!(seen, None | Some(0)))
    });
}

#[test]
fn a_caps_last_vacancy_goes_to_one_thread() {
    model(3, || {
        let threads = [0_u8; 3];
        let [owner, first, second] = threads.each_ref().map(ThreadKey::of);
        Cap::with(None, 2, owner, &mut |cap| {
            let admit = |thread| cap.admit(thread);
            let admitted = in_parallel(|| admit(first), || admit(second));
            assert!(admitted.0 != admitted.1);
        });
    });
}

#[test]
fn a_thief_sees_a_frame_whole() {
    let finds = |deque: &Deque| deque.search(true, |_| Verdict::Found(())).is_some();
    hands_over(|| Deque::new(1, 1), |deque| push(deque, Offer(true)), finds);
    let push_two_and_pop = |deque: &Deque| {
        push(deque, Offer(true));
        push(deque, Offer(false));
        // SAFETY: this thread stands for the owner.
        unsafe { deque.pop(1) };
    };
    hands_over(|| Deque::new(2, 1), push_two_and_pop, finds);
}

#[test]
fn a_place_passes_from_one_member_to_the_next_with_what_that_wrote() {
    // The flag orders nothing.
    let build = || (team(2, 2), Counters::new(1), AtomicBool::new(false));
    let enter = |(team, written, has_left): &(Arc<ModelTeam>, Counters, AtomicBool)| {
        Member::as_worker(team, 1, |_| written.bump(0));
        has_left.store(true, Relaxed);
    };
    model(3, move || {
        let shared = build();
        in_parallel(
            || enter(&shared),
            || shared.2.load(Relaxed).then(|| enter(&shared)),
        );
    });
}

/// One thread sets a flag and then calls `notify`, while a worker enlists and then reads the flag.
fn a_worker_sees_the_flag_or_is_woken(notify: fn(&ModelTeam)) {
    model(3, move || {
        let (team, flag) = (team(2, 2), AtomicBool::new(false));
        team.is_started.store(true, Relaxed);
        let ((), is_seen) = in_parallel(
            || {
                flag.store(true, Relaxed);
                notify(&team);
            },
            || {
                team.sleep.sleepers.insert(1);
                flag.load(Relaxed)
            },
        );
        assert!(is_seen || team.sleep.receive(1).is_some());
    });
}

#[test]
fn a_worker_that_enlists_sees_new_work_or_is_woken_for_it() {
    a_worker_sees_the_flag_or_is_woken(|team| team.wake(1..2));
    a_worker_sees_the_flag_or_is_woken(|team| team.announce_source());
    a_worker_sees_the_flag_or_is_woken(|team| {
        (team.first_lease()).enter(|caller| caller.call_for_help(1..2, 2));
    });
}

#[test]
fn a_call_that_races_with_a_watcher_that_is_woken_for_work_gets_another() {
    let watched = || {
        let team = team(3, 3);
        team.sleep.sleepers.insert(1);
        assert!(team.sleep.begin_watch());
        // The watcher has been asked to stay, so the call only reads its word.
        team.sleep.ensure_watcher();
        team
    };
    let leave = |team: &Arc<ModelTeam>| {
        team.sleep.end_watch();
        if team.is_busy() {
            team.sleep.ensure_watcher();
        }
        false
    };
    race(watched, open_a_call, leave, assert_watched);
}
