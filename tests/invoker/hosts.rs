//! Other kinds of program: built with LTO and `panic = "abort"`, and a library inside Python.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use forkpool::invoke::{CallError, Invoker, Launcher, StartError};

use crate::functions::pid;
use crate::processes::Note;
use crate::support::run_isolated;
use crate::{matched, AMPLE};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/hosts");
const TARGET: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/hosts");

/// Runs cargo on the package in `SOURCES`, and returns what it printed.
fn cargo(arguments: &[&str]) -> String {
    let manifest = format!("{SOURCES}/Cargo.toml");
    let common = [
        "--offline",
        "--target-dir",
        TARGET,
        "--manifest-path",
        &manifest,
    ];
    run(env!("CARGO"), &[arguments, &common].concat())
}

/// One of the package's products.
fn fixture(name: &str) -> PathBuf {
    Path::new(TARGET).join("debug").join(name)
}

/// Runs a program that must succeed, and returns what it printed.
fn run(program: impl AsRef<OsStr>, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// A copy of `file` that differs in the byte after `marker`.
fn altered(file: &Path, marker: &[u8]) -> Note {
    let (copy, mut bytes) = (Note::new(), std::fs::read(file).unwrap());
    let start = bytes
        .windows(marker.len())
        .position(|window| window == marker)
        .unwrap();
    bytes[start + marker.len()] ^= 1;
    std::fs::copy(file, &copy.0).unwrap();
    std::fs::write(&copy.0, bytes).unwrap();
    copy
}

/// Has Python open the library and call into it, with a worker that opens `workers_library`.
fn from_python(workers_library: Option<&Path>) -> String {
    let (script, library) = (format!("{SOURCES}/host.py"), fixture("libhosted.so"));
    let mut arguments = vec![script.as_str(), "call", library.to_str().unwrap()];
    arguments.extend(workers_library.map(|path| path.to_str().unwrap()));
    run("python3", &arguments)
}

/// Like `isolated!`, but builds first, since a slow build is not a hang.
macro_rules! with_fixtures {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        fn $name() {
            cargo(&["build"]);
            cargo(&["test", "--bin", "program", "--no-run"]);
            run_isolated(concat!(module_path!(), "::", stringify!($name)), || $body);
        }
    )*};
}

with_fixtures! {
    fn a_program_built_with_lto_needs_no_change_to_main() {
        assert_eq!(run(fixture("program"), &["call"]), "Ok(42)");
    }

    fn a_unit_test_needs_no_change_either() {
        assert!(cargo(&["test", "--bin", "program"]).contains("ok. 1 passed"));
    }

    fn a_program_whose_file_was_replaced_still_starts_workers() {
        let copy = Note::new();
        std::fs::copy(fixture("program"), &copy.0).unwrap();
        assert_eq!(run(&copy.0, &["replace-self"]), "Ok(42)");
    }

    fn a_worker_may_start_inside_main_and_see_what_main_set_up() {
        let program = fixture("program");
        assert_eq!(run(&program, &["launch", program.to_str().unwrap()]), "Ok(1042)");
    }

    fn a_panic_that_aborts_still_has_its_message_and_place() {
        let printed = run(fixture("program"), &["panic"]);
        assert!(printed.contains(r#"Panicked { message: "no such tile", location: Some("program.rs:"#), "{printed}");
    }

    fn a_program_that_declares_nothing_has_no_constructor_of_ours() {
        let has_one = |name| {
            let bytes = std::fs::read(fixture(name)).unwrap();
            [&b"10__register"[..], b"11__take_over"].map(|symbol| bytes.windows(symbol.len()).any(|window| window == symbol))
        };
        assert_eq!((has_one("program"), has_one("plain")), ([true; 2], [false; 2]));
    }

    fn another_program_is_refused_at_the_handshake() {
        let launcher = Launcher::new(fixture("program")).arg("serve");
        let outcome = Invoker::builder().launcher(launcher).build().call(pid, &(), AMPLE);
        matched!(outcome, Err(CallError::Start(StartError::OtherBuild)));
    }

    fn a_build_that_differs_in_one_constant_is_refused_even_with_no_build_id() {
        let program = fixture("program");
        let other = altered(&program, b"a constant, version ");
        assert_eq!(run(&program, &["launch", other.0.to_str().unwrap()]), "Err(Start(OtherBuild))");
    }

    fn a_library_that_python_opened_runs_its_functions_through_a_launcher() {
        let printed = from_python(Some(&fixture("libhosted.so")));
        assert_eq!(printed, "elsewhere, timeout, signal 6, elsewhere");
    }

    fn a_library_with_another_build_id_is_refused() {
        let other = altered(&fixture("libhosted.so"), &[&3_u32.to_ne_bytes()[..], b"GNU\0"].concat());
        assert_eq!(from_python(Some(&other.0)), ["Start(OtherBuild)"; 4].join(", "));
    }

    fn a_library_with_no_launcher_is_told_that_it_needs_one() {
        assert_eq!(from_python(None), ["Start(NeedsLauncher)"; 4].join(", "));
    }
}
