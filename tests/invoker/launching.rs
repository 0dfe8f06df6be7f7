//! Launchers, and starts that are slow or that fail.

use std::io::ErrorKind;
use std::time::Duration;

use forkpool::invoke::{serve_if_worker, CallError, Invoker, InvokerBuilder, Launcher, StartError};

use crate::functions::*;
use crate::processes::{await_deaths, children, send, Note};
use crate::support::{fork, isolated, Ending};
use crate::{matched, AMPLE, BRIEF};

/// Tells a launched copy of this binary what to do, in place of the `main` that tests lack.
const ROLE: &str = "FORKPOOL_TEST_ROLE";

#[used]
#[link_section = ".init_array"]
static ACT: extern "C" fn() = {
    extern "C" fn act() {
        match std::env::var(ROLE).as_deref() {
            Ok("serve") => serve_if_worker(),
            Ok("call") => {
                let outcome = launched("call", "exec \"$0\"")
                    .build()
                    .call(pid, &(), AMPLE);
                eprintln!("{outcome:?} with {} children", children().len());
            }
            _ => return,
        }
        std::process::exit(9);
    }
    act
};

/// Launches a shell script, in which `$0` is this binary.
pub fn launched(role: &str, script: &str) -> InvokerBuilder {
    let launcher = Launcher::new("sh")
        .args(["-c", script])
        .arg(std::env::current_exe().unwrap());
    Invoker::builder()
        .launcher(launcher)
        .env(ROLE, role)
        .forward_output(false)
}

fn start_error(builder: InvokerBuilder) -> StartError {
    let error =
        matched!(builder.build().call(pid, &(), BRIEF), Err(CallError::Start(error)) => error);
    assert_eq!(children(), []);
    error
}

isolated! {
    fn this_program_serves_from_where_it_chooses() {
        let mut invoker = Invoker::builder().launcher(Launcher::this_program()).env(ROLE, "serve").build();
        assert_eq!([worker_of(&mut invoker)], *children());
    }

    fn a_wrapper_may_stand_between_the_parent_and_the_worker() {
        let mut invoker = launched("serve", "\"$0\"; exit 7").build();
        let worker = worker_of(&mut invoker);
        assert_ne!(Some(worker), invoker.worker_pid());
        matched!(invoker.call(hang, &(), BRIEF), Err(CallError::Timeout));
        await_deaths(&[worker]);
        matched!(invoker.call(exit, &1, AMPLE), Err(CallError::Exited { code: 7, .. }));
    }

    fn a_slow_start_does_not_count_against_the_deadline() {
        let mut invoker = launched("serve", "sleep 3; exec \"$0\"").build();
        assert!(invoker.call(pid, &(), Duration::from_secs(2)).is_ok());
    }

    fn a_program_that_never_serves_is_killed_at_the_start_up_deadline() {
        let builder = launched("", "sleep 170").start_timeout(BRIEF);
        matched!(start_error(builder), StartError::Timeout { limit: BRIEF, .. });
    }

    fn a_start_can_be_cancelled() {
        let mut invoker = launched("", "sleep 170").start_timeout(Duration::MAX).build();
        let canceller = invoker.canceller();
        std::thread::spawn(move || {
            crate::support::wait_until("the launch", || !children().is_empty());
            canceller.cancel();
        });
        matched!(invoker.call(pid, &(), None), Err(CallError::Cancelled));
    }

    fn a_program_that_ends_early_is_reported_with_its_code_and_stderr() {
        let error = start_error(launched("", "echo no such module >&2; exit 4"));
        assert!(error.to_string().ends_with(
            "exited with code 4 before it entered the worker loop; its stderr ended with:\nno such module"
        ));
        matched!(error, StartError::Ended { code: Some(4), signal: None, .. });
    }

    fn a_launched_program_that_itself_makes_a_call_starts_no_process() {
        let error = start_error(launched("call", "exec \"$0\""));
        matched!(error, StartError::Ended { stderr, .. } if stderr == "Err(Start(Recursive)) with 0 children\n");
    }

    fn a_program_that_cannot_be_run_is_named() {
        for (program, kind) in [
            ("/no/such/program", ErrorKind::NotFound),
            ("python3 -c pass", ErrorKind::NotFound),
            ("", ErrorKind::NotFound),
            ("/dev/null", ErrorKind::PermissionDenied),
            ("a\0b", ErrorKind::InvalidInput),
        ] {
            let error = start_error(Invoker::builder().launcher(Launcher::new(program)));
            assert!(error.to_string().starts_with(&format!("cannot run {program:?}: ")), "{error}");
            matched!(error, StartError::Spawn { source, .. } if source.kind() == kind);
        }
    }

    fn a_bad_variable_name_is_refused() {
        for name in ["", "A=B", "A\0"] {
            matched!(start_error(Invoker::builder().env(name, "1")),
                StartError::Spawn { source, .. } if source.kind() == ErrorKind::InvalidInput);
        }
    }

    fn a_program_that_speaks_another_protocol_is_refused() {
        let builder = launched("", "echo this is not a frame at all >&3; sleep 170");
        matched!(start_error(builder), StartError::OtherBuild);
    }

    fn a_program_that_is_still_starting_ends_with_its_parent() {
        let note = Note::new();
        let parent = fork(|| {
            // The parent is ready for its own death once it has sent its hello.
            let script = "head -c 1 <&3 >/dev/null; echo $$ >\"$NOTE\"; exec sleep 170";
            let _ = launched("", script).env("NOTE", &note.0).build().call(pid, &(), None);
        });
        let pids = note.read();
        send(parent.0 as u32, libc::SIGKILL);
        assert_eq!(parent.wait(), Ending::Signaled(libc::SIGKILL));
        crate::processes::assert_prompt_deaths(&pids);
    }

    fn a_stray_ticket_makes_no_process_a_worker() {
        let output = std::process::Command::new(std::env::current_exe().unwrap())
            .envs([("FORKPOOL_WORKER", "true,1"), (ROLE, "serve")])
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(9));
    }
}
