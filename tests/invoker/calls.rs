//! Calls that return: values, errors, panics, times, and the reuse of the worker.

use std::time::{Duration, Instant};

use forkpool::invoke::{CallError, Invoker, TimedFn};

use crate::functions::*;
use crate::processes::{children, is_reaped};
use crate::support::isolated;
use crate::{matched, AMPLE, BRIEF};

const PANIC_LINE: u32 = line!() + 3;
forkpool::timed_fn! {
    fn panics(text: String) -> Result<(), ()> {
        panic!("bad tile: {text}")
    }

    fn reverse(input: Vec<u8>) -> Result<Vec<u8>, String> {
        Ok(input.into_iter().rev().collect())
    }

    fn divide(a: i32, b: i32) -> Result<i32, (u16, String)> {
        a.checked_div(b).ok_or((22, format!("{a} / {b}")))
    }

    fn prepared(setup_time: Duration, fails: bool) -> Result<u32, String> {
        setup {
            std::thread::sleep(setup_time);
            let answer = if fails { Err("no input".to_owned()) } else { Ok(42) }?;
        }
        Ok(answer)
    }

    fn variable(name: String) -> Result<Option<String>, ()> {
        Ok(std::env::var(name).ok())
    }
}

isolated! {
    fn a_value_comes_back() {
        let reply = Invoker::new().call(reverse, &vec![1, 2, 3], AMPLE).unwrap();
        assert_eq!(reply.value, [3, 2, 1]);
    }

    fn the_worker_starts_on_first_use_and_is_reused() {
        let mut invoker = Invoker::new();
        assert_eq!((invoker.worker_pid(), children()), (None, vec![]));
        let pid = worker_of(&mut invoker);
        assert_eq!((invoker.worker_pid(), children()), (Some(pid), vec![pid]));
        assert_eq!(worker_of(&mut invoker), pid);
    }

    fn an_error_keeps_its_type_and_the_worker_lives_on() {
        let mut invoker = Invoker::new();
        let pid = worker_of(&mut invoker);
        let error = matched!(invoker.call(divide, &(1, 0), AMPLE), Err(CallError::Failed(error)) => error);
        assert_eq!(error, (22, "1 / 0".to_owned()));
        assert_eq!(invoker.call(divide, &(6, 3), AMPLE).unwrap().value, 2);
        assert_eq!(worker_of(&mut invoker), pid);
    }

    fn a_panic_has_its_message_and_place_and_the_worker_lives_on() {
        let mut invoker = silent();
        let pid = worker_of(&mut invoker);
        let error = invoker.call(panics, &"7".to_owned(), AMPLE).unwrap_err();
        let place = format!("{}:{PANIC_LINE}:9", file!());
        assert_eq!(error.to_string(), format!("the function panicked at {place}: bad tile: 7"));
        matched!(error, CallError::Panicked { message, location, .. }
            if message == "bad tile: 7" && location == Some(place.clone()));
        assert_eq!(worker_of(&mut invoker), pid);
    }

    fn a_huge_panic_message_is_cut_and_not_lost() {
        let outcome = silent().call(panics, &"é".repeat(1 << 20), AMPLE);
        matched!(outcome, Err(CallError::Panicked { message, location: Some(_), .. })
            if message.ends_with("éé…") && message.len() < 70_000);
    }

    fn elapsed_is_the_time_of_the_function() {
        let (mut invoker, started) = (Invoker::new(), Instant::now());
        let reply = invoker.call(sleep, &BRIEF, None).unwrap();
        assert!(BRIEF <= reply.elapsed && reply.elapsed < started.elapsed());
    }

    fn set_up_counts_neither_in_the_time_nor_against_the_deadline() {
        let (setup_time, timeout) = (Duration::from_secs(3), Duration::from_secs(2));
        let reply = Invoker::new().call(prepared, &(setup_time, false), timeout).unwrap();
        assert!(reply.value == 42 && reply.elapsed < timeout);
    }

    fn set_up_may_fail_and_has_a_limit_of_its_own() {
        let mut invoker = Invoker::new();
        let outcome = invoker.call(prepared, &(Duration::ZERO, true), AMPLE);
        matched!(outcome, Err(CallError::Failed(error)) if error == "no input");

        let mut invoker = Invoker::builder().setup_timeout(BRIEF).build();
        matched!(invoker.call(prepared, &(AMPLE / 2, false), AMPLE), Err(CallError::Timeout));
        assert!(invoker.call(prepared, &(BRIEF * 2, false), None).is_ok());
    }

    fn inline_mode_starts_no_process_and_enforces_no_deadline() {
        let mut invoker = Invoker::builder().inline(true).build();
        assert_eq!(worker_of(&mut invoker), std::process::id());
        assert!(invoker.call(sleep, &BRIEF, Duration::ZERO).unwrap().elapsed >= BRIEF);
        assert_eq!(invoker.call(prepared, &(BRIEF, false), None).unwrap().value, 42);
        matched!(invoker.call(divide, &(1, 0), None), Err(CallError::Failed((22, _))));
        matched!(invoker.call(panics, &"7".to_owned(), None),
            Err(CallError::Panicked { message, .. }) if message == "bad tile: 7");
        assert_eq!(children(), []);
    }

    fn kill_may_be_repeated_and_the_next_call_works() {
        let mut invoker = Invoker::new();
        invoker.kill();
        let pid = worker_of(&mut invoker);
        invoker.kill();
        assert!(is_reaped(pid) && invoker.worker_pid().is_none());
        invoker.kill();
        assert_ne!(worker_of(&mut invoker), pid);
    }

    fn workers_get_our_environment_with_changes_and_no_ticket() {
        std::env::set_var("KEPT", "ours");
        std::env::set_var("CHANGED", "ours");
        let mut invoker = Invoker::builder().env("CHANGED", "first").env("CHANGED", "a=b é").build();
        let mut read = |name: &str| invoker.call(variable, &name.to_owned(), AMPLE).unwrap().value;
        assert_eq!(read("KEPT").as_deref(), Some("ours"));
        assert_eq!(read("CHANGED").as_deref(), Some("a=b é"));
        assert_eq!(read("FORKPOOL_WORKER"), None);
    }

    fn functions_of_one_name_are_told_apart() {
        macro_rules! constant {
            ($value:literal) => {{
                forkpool::timed_fn! { fn same() -> Result<u8, ()> { Ok($value) } }
                same as TimedFn<(), u8, ()>
            }};
        }
        let mut invoker = Invoker::new();
        let values = [constant!(1), constant!(2)].map(|same| invoker.call(same, &(), AMPLE).unwrap().value);
        assert_eq!(values, [1, 2]);
    }

    fn a_declaration_reads_like_any_function() {
        type Fallible<T> = Result<T, String>;
        forkpool::timed_fn! {
            /// Patterns, `mut`, a trailing comma, an alias, an early return and recursion.
            #[allow(clippy::needless_return)]
            pub(crate) fn total(mut total_so_far: u64, (step, count): (u64, u8), _: (),) -> Fallible<u64> {
                if count == 0 {
                    return Ok(total_so_far);
                }
                total_so_far += step;
                return total(total_so_far, (step, count - 1), ());
            }

            #[cfg(any())]
            fn absent() -> Missing {}
        }
        let total = Invoker::new().call(total, &(1, (10, 3), ()), AMPLE).unwrap().value;
        assert_eq!(total, 31);
    }

    fn a_function_may_use_the_pool_at_full_width() {
        forkpool::timed_fn! {
            /// No task ends until all have begun, and then one of them may panic.
            fn meet(threads: usize, panics: bool) -> Result<(), ()> {
                forkpool::set_thread_count(threads).unwrap();
                let barrier = std::sync::Barrier::new(threads);
                forkpool::parallelize_1d(threads, |index| {
                    barrier.wait();
                    assert!(!panics || index != threads - 1, "in a task");
                });
                Ok(())
            }
        }
        let mut invoker = silent();
        invoker.call(meet, &(3, false), AMPLE).unwrap();
        matched!(invoker.call(meet, &(3, true), AMPLE), Err(CallError::Panicked { message, location, .. })
            if message == "in a task" && location.as_ref().unwrap().starts_with(file!()));
    }

    fn a_function_may_have_a_worker_of_its_own() {
        forkpool::timed_fn! {
            fn nested() -> Result<[u32; 2], ()> {
                Ok([std::process::id(), worker_of(&mut Invoker::new())])
            }
        }
        let [outer, inner] = Invoker::new().call(nested, &(), AMPLE).unwrap().value;
        assert_ne!(outer, inner);
    }

    fn a_child_that_the_function_forks_sends_no_second_reply() {
        forkpool::timed_fn! {
            fn forks() -> Result<bool, ()> {
                let child = unsafe { libc::fork() };
                if child != 0 {
                    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
                }
                Ok(child != 0)
            }
        }
        let mut invoker = Invoker::new();
        assert!(invoker.call(forks, &(), AMPLE).unwrap().value);
        assert_eq!(invoker.call(divide, &(6, 3), AMPLE).unwrap().value, 2);
    }
}

#[test]
fn handles_and_errors_cross_threads() {
    fn crosses<T: Send + Sync + 'static>(_: T) {}
    crosses(Invoker::new().canceller());
    crosses(Invoker::new());
    let error: Box<dyn std::error::Error + Send + Sync> = CallError::Failed(vec![1_u8]).into();
    assert_eq!(error.to_string(), "the function failed: [1]");
}
