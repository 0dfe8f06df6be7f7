//! Where the built library and the system's packages are.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The directory in which Cargo built the library for this test.
pub fn built() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().into()
}

pub fn our_library() -> PathBuf {
    built().join("libpthreadpool.so")
}

/// A file of this package.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The library that the C compiler finds under `name`, unless it is an installed copy of ours.
pub fn system_library(name: &str) -> Option<PathBuf> {
    let mut cc = Command::new("cc");
    let output = cc.arg(format!("-print-file-name={name}")).output().ok()?;
    let path = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim());
    let bytes = std::fs::read(path.is_absolute().then_some(&path)?).ok()?;
    let ours = b"forkpool_global";
    (!bytes.windows(ours.len()).any(|window| window == ours)).then_some(path)
}

/// Passes `found` on. If it is `None`, says that this test is skipped for want of `package`, or
/// fails where nothing may be skipped.
pub fn need<T>(package: &str, found: Option<T>) -> Option<T> {
    if found.is_none() {
        let strict = std::env::var_os("FORKPOOL_TEST_NO_SKIP").is_some_and(|value| value == "1");
        assert!(!strict, "{package} is missing, and FORKPOOL_TEST_NO_SKIP=1");
        let thread = std::thread::current();
        let test = thread.name().unwrap_or("a test");
        // Not `eprintln!`, which the harness captures.
        let line = format!("SKIPPED {test}: it needs {package}\n");
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    found
}
