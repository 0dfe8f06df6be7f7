//! Only a call's own work counts against its deadline.

use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::time::Duration;

use forkpool::invoke::{CallError, Invoker};

use crate::functions::*;
use crate::processes::{send, state, Note};
use crate::support::{fork, in_child, isolated, wait_until, Ending};
use crate::{matched, AMPLE, BRIEF};

const TIMEOUT: Duration = Duration::from_secs(1);
const LONGER: Duration = Duration::from_millis(1500);

/// Takes its time to drop, and then writes a note.
struct Device(Duration, Option<PathBuf>);

impl Drop for Device {
    fn drop(&mut self) {
        std::thread::sleep(self.0);
        self.1.iter().for_each(|note| Note::write(note, &[]));
    }
}

struct PanicsOnDrop;

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        panic!("in a destructor");
    }
}

/// Stops the caller, and has it go on after `time`.
fn stop_the_caller_for(time: Duration) {
    let caller = parent_id();
    send(caller, libc::SIGSTOP);
    wait_until("the caller stops", || state(caller) == Some('T'));
    std::thread::spawn(move || {
        std::thread::sleep(time);
        send(caller, libc::SIGCONT);
    });
}

/// Prints or logs lines of 100 bytes. Neither a pipe nor a socket holds `FLOOD` of them.
fn chatter(logs: bool, lines: u32) {
    // Padded beforehand, since `eprintln!` would make a system call for each space.
    for line in (0..lines).map(|number| format!("{number:99}")) {
        match logs {
            true => log::error!(target: "kernels", "{line}"),
            false => eprintln!("{line}"),
        }
    }
}

const FLOOD: u32 = 3000;

forkpool::timed_fn! {
    fn chatter_unheard(logs: bool, lines: u32, work: Duration) -> Result<(), ()> {
        stop_the_caller_for(LONGER);
        std::thread::sleep(work);
        chatter(logs, lines);
        Ok(())
    }

    /// Given a note, it waits for that first.
    fn chatter_after(note: Option<PathBuf>, logs: bool) -> Result<(), ()> {
        if let Some(note) = note {
            wait_until("the consumer is busy", || note.exists());
            chatter(logs, FLOOD);
        }
        Ok(())
    }

    fn on_a_device(drop_time: Duration, note: Option<PathBuf>, panics: bool) -> Result<u32, ()> {
        setup {
            let _device = Device(drop_time, note);
        }
        assert!(!panics, "in the body");
        Ok(std::process::id())
    }

    fn with_a_panicking_destructor() -> Result<(), ()> {
        setup {
            let _value = PanicsOnDrop;
        }
        Ok(())
    }

    /// Leaves a vector that is slow to free, in its argument or in its result.
    fn slow_to_free(bytes: Vec<u8>, result_capacity: usize) -> Result<Vec<u8>, ()> {
        crate::leaks::slow_down_frees_of(bytes.capacity().max(result_capacity), LONGER);
        Ok(Vec::with_capacity(result_capacity))
    }

    fn reply_unheard(size: usize, records: u32, work: Duration) -> Result<Vec<u8>, ()> {
        setup {
            let bytes = vec![0; size];
        }
        // The caller must have seen the set-up end, or its deadline would start after the stop.
        std::thread::sleep(BRIEF * 5);
        stop_the_caller_for(LONGER);
        std::thread::sleep(work);
        (0..records).for_each(|_| log::error!(target: "kernels", "a record"));
        Ok(bytes)
    }

    fn log_and_produce(records: u32, size: usize) -> Result<Vec<u8>, ()> {
        std::thread::sleep(BRIEF * 3);
        (0..records).for_each(|_| log::error!(target: "kernels", "a record"));
        Ok(vec![0; size])
    }

    fn note_and_sleep(note: PathBuf) -> Result<(), ()> {
        Note::write(&note, &[std::process::id()]);
        // In steps, so that some are still to come after a suspension.
        (0..10).for_each(|_| std::thread::sleep(BRIEF));
        Ok(())
    }
}

isolated! {
    fn dropping_the_set_up_is_not_timed_and_is_over_when_the_call_returns() {
        let (mut invoker, note) = (Invoker::new(), Note::new());
        let reply = invoker.call(on_a_device, &(LONGER, Some(note.0.clone()), false), TIMEOUT).unwrap();
        assert!(note.0.exists() && reply.elapsed < TIMEOUT);
        assert_eq!(worker_of(&mut invoker), reply.value);
    }

    fn dropping_the_set_up_after_a_panic_is_not_timed() {
        matched!(silent().call(on_a_device, &(LONGER, None, true), TIMEOUT),
            Err(CallError::Panicked { message, .. }) if message == "in the body");
    }

    fn a_tear_down_that_never_ends_costs_the_worker_and_not_the_result() {
        let mut invoker = Invoker::builder().setup_timeout(TIMEOUT).build();
        let reply = invoker.call(on_a_device, &(Duration::MAX, None, false), AMPLE).unwrap();
        assert_ne!(worker_of(&mut invoker), reply.value);
    }

    fn a_panic_in_the_tear_down_is_reported() {
        matched!(silent().call(with_a_panicking_destructor, &(), AMPLE),
            Err(CallError::Panicked { message, .. }) if message == "in a destructor");
    }

    fn dropping_an_argument_or_a_result_makes_neither_this_call_late_nor_the_next() {
        for input in [(vec![1; 70_001], 0), (vec![], 70_001)] {
            let mut invoker = Invoker::new();
            let worker = worker_of(&mut invoker);
            assert!(invoker.call(slow_to_free, &input, TIMEOUT).unwrap().elapsed < TIMEOUT);
            assert_eq!(invoker.call(pid, &(), TIMEOUT).unwrap().value, worker);
        }
    }

    fn a_stopped_caller_gets_a_timely_reply_of_any_size() {
        in_child(|| {
            log::set_max_level(log::LevelFilter::Error);
            for (size, records) in [(8, 3), (4 << 20, 0)] {
                let reply = Invoker::new().call(reply_unheard, &(size, records, Duration::ZERO), TIMEOUT);
                assert_eq!(reply.unwrap().value.len(), size);
            }
        });
    }

    fn a_stopped_caller_does_not_excuse_a_late_function() {
        in_child(|| {
            let outcome = Invoker::new().call(reply_unheard, &(8, 0, TIMEOUT + BRIEF * 5), TIMEOUT);
            matched!(outcome, Err(CallError::Timeout));
        });
    }

    fn a_job_that_is_suspended_as_a_whole_times_nothing_out() {
        let note = Note::new();
        let caller = fork(|| _ = Invoker::new().call(note_and_sleep, &note.0, TIMEOUT).unwrap());
        let both = [note.read()[0], caller.0 as u32];
        std::thread::sleep(BRIEF * 3);
        // The worker is gone if this process was held up for the whole call.
        _ = both.map(|pid| unsafe { libc::kill(pid as i32, libc::SIGSTOP) });
        std::thread::sleep(LONGER);
        _ = both.map(|pid| unsafe { libc::kill(pid as i32, libc::SIGCONT) });
        assert_eq!(caller.wait(), Ending::Exited(0));
    }

    fn a_slow_logger_makes_no_timely_reply_late() {
        struct Slow;
        impl log::Log for Slow {
            fn enabled(&self, _: &log::Metadata<'_>) -> bool { true }
            fn flush(&self) {}
            fn log(&self, _: &log::Record<'_>) { std::thread::sleep(LONGER / 2) }
        }
        log::set_logger(&Slow).unwrap();
        log::set_max_level(log::LevelFilter::Error);
        let mut invoker = Invoker::new();
        assert_eq!(invoker.call_many(pid, [(); 2], 2, AMPLE).count(), 2);
        let outcomes = invoker.call_many(log_and_produce, [(3, 8), (0, 4 << 20)], 2, TIMEOUT);
        let sizes: Vec<_> = outcomes.map(|outcome| outcome.unwrap().value.len()).collect();
        assert_eq!(sizes, [8, 4 << 20]);
    }

    fn waiting_for_a_stopped_caller_to_read_output_makes_no_call_late() {
        in_child(|| {
            log::set_max_level(log::LevelFilter::Error);
            for logs in [false, true] {
                let mut invoker = silent();
                worker_of(&mut invoker);
                invoker.call(chatter_unheard, &(logs, FLOOD, Duration::ZERO), TIMEOUT).unwrap();
                // Output that never had to wait excuses nothing, and nor does the last call's.
                let late = (logs, 50, TIMEOUT + BRIEF * 5);
                matched!(invoker.call(chatter_unheard, &late, TIMEOUT), Err(CallError::Timeout));
            }
        });
    }

    fn waiting_for_a_busy_consumer_to_read_output_makes_no_call_late() {
        log::set_max_level(log::LevelFilter::Error);
        for logs in [false, true] {
            let (mut invoker, note) = (silent(), Note::new());
            assert_eq!(invoker.call_many(pid, [(); 2], 2, AMPLE).count(), 2);
            let inputs = [(None, logs), (Some(note.0.clone()), logs)];
            let mut outcomes = invoker.call_many(chatter_after, inputs, 2, TIMEOUT);
            outcomes.next().unwrap().unwrap();
            Note::write(&note.0, &[]);
            std::thread::sleep(LONGER);
            outcomes.next().unwrap().unwrap();
        }
    }
}
