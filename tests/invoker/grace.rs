//! What is left of a call that timed out: its grace period, and its output.

use std::path::PathBuf;
use std::time::Duration;

use forkpool::cleanup::register;
use forkpool::invoke::{CallError, Invoker, InvokerBuilder};

use crate::functions::*;
use crate::processes::{await_deaths, Note};
use crate::support::{isolated, wait_until};
use crate::{matched, AMPLE, BRIEF};

forkpool::timed_fn! {
    /// Hangs. Its cleanup functions print, and one waits until `release` exists.
    fn tidy(release: Option<PathBuf>) -> Result<(), ()> {
        setup {
            register(|| eprint!("unlocked"), &[]).unwrap();
            let free = move || {
                release.inspect(|path| wait_until("it is released", || path.exists()));
                eprint!("freed, ");
            };
            register(free, &[libc::SIGINT]).unwrap();
        }
        stall()
    }

    /// Goes on, and returns, once its cleanup function has begun.
    fn roused() -> Result<(), ()> {
        setup {
            let (sender, receiver) = std::sync::mpsc::channel();
            register(move || (sender.send(()).unwrap(), std::thread::sleep(BRIEF * 5), eprint!("done")).2, &[]).unwrap();
        }
        receiver.recv().map_err(drop)
    }

    fn say(text: String, hangs: bool) -> Result<(), ()> {
        setup {
            println!("out");
            eprint!("{text}");
        }
        if hangs { stall() } else { Ok(()) }
    }

    fn leave_a_line_open() -> Result<(), ()> {
        setup {
            print!("half a line");
        }
        stall()
    }
}

fn quiet() -> InvokerBuilder {
    Invoker::builder().forward_output(false)
}

isolated! {
    fn every_cleanup_function_runs_and_the_call_ends_when_they_have() {
        let mut invoker = quiet().grace_period(Duration::MAX).build();
        for _ in 0..2 {
            matched!(invoker.call(tidy, &None, BRIEF), Err(CallError::Timeout));
            assert_eq!(invoker.timeout_output(), Some("freed, unlocked"));
        }
        let mut abrupt = quiet().build();
        matched!(abrupt.call(tidy, &None, BRIEF), Err(CallError::Timeout));
        assert_eq!(abrupt.timeout_output(), Some(""));
    }

    fn a_function_that_returns_in_its_grace_period_has_still_timed_out() {
        let mut invoker = quiet().grace_period(AMPLE).build();
        matched!(invoker.call(roused, &(), BRIEF), Err(CallError::Timeout));
        assert_eq!((invoker.timeout_output(), invoker.worker_pid()), (Some("done"), None));
    }

    fn a_group_that_outlasts_its_grace_period_is_killed() {
        let (note, mut invoker) = (Note::new(), quiet().grace_period(BRIEF).build());
        matched!(invoker.call(hang_with_a_child, &note.0, BRIEF), Err(CallError::Timeout));
        await_deaths(&note.read());
        matched!(invoker.call(raise, &libc::SIGSEGV, AMPLE), Err(CallError::Signaled { signal: libc::SIGSEGV, .. }));
    }

    fn a_grace_period_holds_up_no_other_call_and_can_be_cancelled() {
        let (release, never) = (Note::new(), Note::new());
        let mut invoker = quiet().grace_period(Duration::MAX).build();
        let canceller = invoker.canceller();
        let inputs = [Some(release.0.clone()), Some(never.0.clone()), None, None];
        let mut calls = invoker.call_many(tidy, inputs, 3, BRIEF).unordered();
        matched!(calls.next(), Some((2, Err(CallError::Timeout))));
        matched!(calls.next(), Some((3, Err(CallError::Timeout))));
        Note::write(&release.0, &[]);
        matched!(calls.next(), Some((0, Err(CallError::Timeout))));
        assert_eq!(calls.timeout_output(), Some("freed, unlocked"));
        canceller.cancel();
        matched!(calls.next(), Some((1, Err(CallError::Cancelled))));
    }

    fn the_output_is_the_end_of_that_calls_own() {
        let mut invoker = quiet().build();
        let long = "x".repeat(100_000) + "end";
        for (text, kept) in [("tile 24", "tile 24"), (&long, &long[long.len() - 8192..])] {
            invoker.call(say, &("earlier".into(), false), AMPLE).unwrap();
            assert_eq!(invoker.timeout_output(), None);
            matched!(invoker.call(say, &(text.into(), true), BRIEF * 10), Err(CallError::Timeout));
            assert_eq!(invoker.timeout_output(), Some(kept));
        }

        let inputs = [("a", true), ("b", false), ("c", true)].map(|(text, hangs)| (text.to_owned(), hangs));
        let mut calls = invoker.call_many(say, inputs, 3, BRIEF * 30);
        for expected in [Some("a"), None, Some("c")] {
            assert_eq!(calls.next().unwrap().is_err(), expected.is_some());
            assert_eq!(calls.timeout_output(), expected);
        }
    }

    fn standard_output_can_be_had_too_and_a_grace_period_flushes_it() {
        let mut invoker = quiet().merge_stdout(true).grace_period(AMPLE).build();
        matched!(invoker.call(say, &("err".into(), true), BRIEF), Err(CallError::Timeout));
        assert_eq!(invoker.timeout_output(), Some("out\nerr"));
        matched!(invoker.call(leave_a_line_open, &(), BRIEF), Err(CallError::Timeout));
        assert_eq!(invoker.timeout_output(), Some("half a line"));
    }
}
