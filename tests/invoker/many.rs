//! Many calls over several workers.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use forkpool::invoke::{CallError, Invoker};

use crate::functions::*;
use crate::processes::{await_deaths, children, Note};
use crate::support::{in_child, isolated, wait_until};
use crate::{matched, AMPLE, BRIEF};

forkpool::timed_fn! {
    fn by_number(number: u32) -> Result<u32, u32> {
        match number % 5 {
            1 => Err(number),
            2 => die_of(libc::SIGILL),
            3 => panic!("{number}"),
            _ => Ok(number),
        }
    }

    fn await_note(note: Option<PathBuf>) -> Result<(), ()> {
        note.inspect(|note| wait_until("the note exists", || note.exists()));
        Ok(())
    }

    /// Returns only once all the notes exist, so only if the calls run at the same time.
    fn meet(own: usize, notes: Vec<PathBuf>) -> Result<u32, ()> {
        Note::write(&notes[own], &[]);
        wait_until("all have come", || notes.iter().all(|note| note.exists()));
        Ok(std::process::id())
    }
}

isolated! {
    fn outcomes_come_in_order_and_failures_disturb_no_other_call() {
        let mut invoker = silent();
        let outcomes: Vec<_> = invoker.call_many(by_number, 0..60, 3, AMPLE).collect();
        assert_eq!(outcomes.len(), 60);
        for (number, outcome) in (0..).zip(outcomes) {
            match number % 5 {
                1 => matched!(outcome, Err(CallError::Failed(error)) if error == number),
                2 => matched!(outcome, Err(CallError::Signaled { signal: libc::SIGILL, .. })),
                3 => matched!(outcome, Err(CallError::Panicked { message, .. }) if message == number.to_string()),
                _ => assert_eq!(outcome.unwrap().value, number),
            }
        }
        drop(invoker);
        assert_eq!(children(), []);
    }

    fn unordered_outcomes_pass_a_slow_call_and_name_their_inputs() {
        let (note, mut invoker) = (Note::new(), silent());
        // More than would fit behind the slow one in order.
        let inputs = (0..5000).map(|index| (index == 1).then(|| note.0.clone()));
        let mut calls = invoker.call_many(await_note, inputs, 2, None).unordered();
        let quick = calls.by_ref().take(4999).map(|(index, outcome)| outcome.map(|_| index).unwrap());
        assert!(quick.eq((0..5000).filter(|&index| index != 1)));
        Note::write(&note.0, &[]);
        matched!(calls.next(), Some((1, Ok(_))));
        assert!(calls.next().is_none());
        drop(calls);

        let mut outcomes: Vec<_> = invoker.call_many(by_number, 0..20, 3, AMPLE).unordered().collect();
        outcomes.sort_by_key(|(index, _)| *index);
        let values = outcomes.into_iter().map(|(index, outcome)| (index, outcome.ok().map(|it| it.value)));
        assert!(values.eq((0..20).map(|index| (index, [0, 4].contains(&(index % 5)).then_some(index as u32)))));
    }

    fn unordered_calls_can_be_cancelled_and_run_inline() {
        let mut invoker = Invoker::new();
        let canceller = invoker.canceller();
        let mut calls = invoker.call_many(sleep, [AMPLE, Duration::ZERO, AMPLE], 3, None).unordered();
        matched!(calls.next(), Some((1, Ok(_))));
        canceller.cancel();
        assert!(calls.map(|outcome| matched!(outcome, (index, Err(CallError::Cancelled)) => index)).eq([0, 2]));

        let mut inline = Invoker::builder().inline(true).build();
        assert!(inline.call_many(pid, [(); 3], 2, None).unordered().map(|(index, _)| index).eq(0..3));
    }

    fn as_many_calls_run_at_once_as_there_are_workers_and_no_more() {
        let notes = [(); 4].map(|()| Note::new());
        let paths: Vec<_> = notes.iter().map(|note| note.0.clone()).collect();
        let inputs: Vec<_> = (0..12).map(|index| (index % 4, paths.clone())).collect();
        let mut invoker = Invoker::new();
        let pids: BTreeSet<_> = invoker.call_many(meet, &inputs, 4, AMPLE).map(|each| each.unwrap().value).collect();
        assert_eq!(pids.len(), 4);
        assert!(pids.contains(&worker_of(&mut invoker)));
    }

    fn each_call_has_its_own_deadline() {
        let times = [AMPLE, Duration::ZERO, AMPLE, Duration::ZERO];
        let mut invoker = Invoker::new();
        let timed_out: Vec<_> = (invoker.call_many(sleep, times, 2, Duration::from_secs(2)))
            .map(|outcome| outcome.map_err(|error| matched!(error, CallError::Timeout)).is_err())
            .collect();
        assert_eq!(timed_out, [true, false, true, false]);
    }

    fn a_slow_consumer_changes_no_outcome() {
        let timeout = Duration::from_secs(1);
        let mut invoker = Invoker::new();
        let times = [Duration::ZERO, timeout / 4, timeout + BRIEF];
        assert_eq!(invoker.call_many(pid, [(); 3], 3, AMPLE).count(), 3);
        let mut calls = invoker.call_many(sleep, times, 3, timeout);
        assert!(calls.next().unwrap().is_ok());
        std::thread::sleep(timeout * 3);
        assert!(calls.next().unwrap().is_ok());
        matched!(calls.next(), Some(Err(CallError::Timeout)));
    }

    fn a_large_reply_that_waits_for_a_slow_consumer_is_not_late() {
        let (mut invoker, timeout) = (Invoker::new(), Duration::from_secs(2));
        assert_eq!(invoker.call_many(pid, [(); 2], 2, AMPLE).count(), 2);
        let mut calls = invoker.call_many(produce, [0, 32 << 20], 2, timeout);
        assert!(calls.next().unwrap().is_ok());
        std::thread::sleep(timeout);
        assert_eq!(calls.next().unwrap().unwrap().value.len(), 32 << 20);
    }

    fn a_large_reply_that_waits_for_a_slow_input_is_not_late() {
        let (mut invoker, timeout) = (Invoker::new(), Duration::from_secs(2));
        worker_of(&mut invoker);
        let slow = std::iter::once_with(|| {
            std::thread::sleep(timeout);
            0
        });
        let sizes: Vec<_> = (invoker.call_many(produce, [1 << 20].into_iter().chain(slow), 2, timeout))
            .map(|outcome| outcome.unwrap().value.len())
            .collect();
        assert_eq!(sizes, [1 << 20, 0]);
    }

    fn a_stream_of_quick_replies_does_not_put_off_another_calls_deadline() {
        let (mut invoker, taken) = (Invoker::new(), std::cell::Cell::new(0));
        assert_eq!(invoker.call_many(pid, [(); 4], 4, AMPLE).count(), 4);
        // Inputs come slowly, so that a reply is always waiting, and the first call is over by the
        // tenth. With no regard for its deadline, all would be taken.
        let quick = std::iter::repeat(Duration::ZERO).take(200).inspect(|_| {
            taken.set(taken.get() + 1);
            std::thread::sleep(BRIEF);
        });
        let mut calls = invoker.call_many(sleep, [AMPLE].into_iter().chain(quick), 4, BRIEF * 10);
        matched!(calls.next(), Some(Err(CallError::Timeout)));
        assert!(taken.get() < 20, "{taken:?}");
    }

    fn no_inputs_start_no_worker_and_endless_ones_are_taken_as_needed() {
        let mut invoker = Invoker::new();
        assert_eq!(invoker.call_many(pid, [(); 0], usize::MAX, None).count(), 0);
        assert_eq!(children(), []);
        assert_eq!(invoker.call_many(pid, std::iter::repeat(()), 0, None).take(100).flatten().count(), 100);
    }

    fn calls_left_in_flight_are_killed_and_their_replies_never_seen() {
        let mut invoker = Invoker::new();
        let mut calls = invoker.call_many(sleep, [Duration::ZERO, AMPLE], 2, None);
        assert!(calls.next().unwrap().is_ok());
        drop(calls);
        let idle = invoker.worker_pid();
        await_deaths(&children().into_iter().filter(|&pid| Some(pid) != idle).collect::<Vec<_>>());

        let mut calls = invoker.call_many(sleep, [Duration::ZERO, BRIEF], 2, None);
        calls.next();
        std::mem::forget(calls);
        assert!(invoker.call(sleep, &(BRIEF * 3), None).unwrap().elapsed >= BRIEF * 3);
    }

    fn a_cancellation_ends_the_calls_in_flight_and_starts_no_more() {
        let mut invoker = Invoker::new();
        let canceller = invoker.canceller();
        std::thread::spawn(move || {
            wait_until("all have started", || children().len() == 3);
            canceller.cancel();
        });
        let calls = invoker.call_many(hang, std::iter::repeat(()), 3, None);
        assert_eq!(calls.map(|outcome| matched!(outcome, Err(CallError::Cancelled))).count(), 3);
        worker_of(&mut invoker);
    }

    fn a_child_forked_midway_leaves_the_calls_to_its_parent() {
        let mut invoker = Invoker::new();
        let mut calls = invoker.call_many(sleep, [Duration::ZERO, BRIEF * 10, BRIEF, BRIEF], 2, AMPLE);
        assert!(calls.next().unwrap().is_ok());
        in_child(|| {
            calls.by_ref().for_each(|outcome| matched!(outcome, Ok(_) | Err(CallError::Cancelled)));
            assert_eq!(children(), []);
        });
        assert_eq!(calls.flatten().count(), 3);
    }

    fn inline_mode_runs_them_one_by_one() {
        let mut invoker = Invoker::builder().inline(true).build();
        let pids: Vec<_> = invoker.call_many(pid, [(); 3], 2, None).map(|each| each.unwrap().value).collect();
        assert_eq!(pids, [std::process::id(); 3]);
    }
}
