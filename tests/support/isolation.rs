//! Runs a test in a process of its own, under a watchdog.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Names the test that a re-executed test binary is to run in place.
const SELECTED: &str = "FORKPOOL_TEST_SELECTED";
/// A program and arguments to put before the test binary: an emulator, or valgrind.
const RUNNER: &str = "FORKPOOL_TEST_RUNNER";
const SKIPPED: &str = "skipped: ";
/// Generous, because it only ever ends a hang.
const WATCHDOG: Duration = Duration::from_secs(180);

/// Declares `#[test]` functions that each get a process of their own.
macro_rules! isolated {
    ($($(#[$attribute:meta])* fn $name:ident() $body:block)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            $crate::support::run_isolated(concat!(module_path!(), "::", stringify!($name)), || $body);
        }
    )*};
}
pub(crate) use isolated;

/// Runs `body` in a fresh copy of this test binary. `path` is the test's full module path.
pub fn run_isolated(path: &str, body: impl FnOnce()) {
    let (_binary, name) = path.split_once("::").unwrap();
    if std::env::var(SELECTED).is_ok_and(|selected| selected == name) {
        return body();
    }

    let runner = std::env::var(RUNNER).unwrap_or_default();
    let mut words: Vec<std::ffi::OsString> = runner.split_whitespace().map(Into::into).collect();
    words.push(std::env::current_exe().unwrap().into());
    let mut child = Command::new(&words[0])
        .args(&words[1..])
        .args([name, "--exact", "--nocapture", "--include-ignored"])
        .env(SELECTED, name)
        .env("RUST_BACKTRACE", "0")
        .env_remove("FORKPOOL_NUM_THREADS")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap();
    let stdout = read_in_background(child.stdout.take().unwrap());
    let stderr = read_in_background(child.stderr.take().unwrap());

    let started = Instant::now();
    while child.try_wait().unwrap().is_none() && started.elapsed() < WATCHDOG {
        std::thread::sleep(Duration::from_millis(5));
    }
    let hung = child.try_wait().unwrap().is_none();
    // SAFETY: `kill` takes no pointers. The group holds only the test and its descendants.
    unsafe { libc::kill(-(child.id() as i32), libc::SIGKILL) };
    let status = child.wait().unwrap();

    let output = stdout.join().unwrap() + &stderr.join().unwrap();
    print!("{output}");
    let skipped = output.lines().filter_map(|line| line.split_once(SKIPPED));
    skipped.for_each(|(_, what)| note_skipped(what));
    assert!(!hung, "{name} hung");
    assert!(status.success(), "{name} ended with {status}");
    assert!(output.contains("1 passed"), "{name} did not run to its end");
}

fn read_in_background(mut pipe: impl Read + Send + 'static) -> std::thread::JoinHandle<String> {
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        pipe.read_to_end(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

/// Polls `condition` until it holds, and panics with `what` if it never does.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < WATCHDOG / 6, "never happened: {what}");
        // Ever more slowly, or many waiting threads starve the rest under an emulator.
        let pause = started.elapsed() / 8;
        std::thread::sleep(pause.clamp(Duration::from_micros(50), Duration::from_millis(50)));
    }
}

/// Says what could not be tested here, past the test harness's capture.
pub fn note_skipped(what: &str) {
    let line = format!("{SKIPPED}{what}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Whether this is gVisor, which lacks what the test needs. If so, the test is noted as skipped.
pub fn gvisor_lacks(what: &str) -> bool {
    // gVisor gives this date, whatever its version.
    let is_gvisor = std::fs::read_to_string("/proc/version")
        .is_ok_and(|text| text.contains("Sun Jan 10 15:06:54 PST 2016"));
    if is_gvisor {
        note_skipped(&format!("a test, since gVisor has no {what}"));
    }
    is_gvisor
}
