//! A program that holds two copies of the crate, and a library that is opened late.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{fs, io};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/twins");

/// Writes a file unless that would change nothing but its time, which would cause a rebuild.
fn update(path: &Path, text: &str) -> io::Result<()> {
    match fs::read_to_string(path) {
        Ok(old) if old == text => Ok(()),
        _ => fs::write(path, text),
    }
}

/// Makes a package whose second dependency is this crate under another version.
fn write_package() -> io::Result<()> {
    let (folder, copy) = (Path::new(FOLDER), Path::new(FOLDER).join("copy"));
    fs::create_dir_all(&copy)?;
    for name in ["src", "docs", "examples", "benches", "tests", "README.md"] {
        let _ = std::os::unix::fs::symlink(Path::new(ROOT).join(name), copy.join(name));
    }
    let version = concat!("version = \"", env!("CARGO_PKG_VERSION"), "\"");
    let manifest = fs::read_to_string(Path::new(ROOT).join("Cargo.toml"))?;
    update(
        &copy.join("Cargo.toml"),
        &manifest.replacen(version, "version = \"999.0.0\"", 1),
    )?;
    let manifest = format!(
        r#"
        package = {{ name = "twins", version = "0.0.0", edition = "2021" }}
        lib = {{ path = "{ROOT}/tests/fixtures/twins/library.rs", crate-type = ["cdylib"] }}
        bin = [{{ name = "program", path = "{ROOT}/tests/fixtures/twins/program.rs" }}]
        profile.dev = {{ debug = false, incremental = false }}
        workspace = {{ exclude = ["copy"] }}
        [dependencies]
        first = {{ package = "forkpool", path = "{ROOT}" }}
        second = {{ package = "forkpool", path = "copy" }}
        libc = "0.2"
        "#
    );
    update(&folder.join("Cargo.toml"), &manifest)
}

/// One of the package's products.
fn fixture(name: &str) -> PathBuf {
    static BUILT: OnceLock<Output> = OnceLock::new();
    let built = BUILT.get_or_init(|| {
        write_package().unwrap();
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--offline", "--target-dir", "target"])
            .current_dir(FOLDER)
            .output()
            .unwrap()
    });
    assert!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );
    Path::new(FOLDER).join("target/debug").join(name)
}

/// Runs a program under a watchdog, and gives what it printed and the signal that ended it.
fn run(program: PathBuf, argument: impl AsRef<std::ffi::OsStr>) -> (String, Option<i32>) {
    let mut command = Command::new("timeout");
    let output = command
        .args(["-s", "KILL", "100"])
        .arg(program)
        .arg(argument)
        .output()
        .unwrap();
    (
        String::from_utf8(output.stdout).unwrap(),
        output.status.signal(),
    )
}

#[test]
fn each_copy_runs_its_own_functions() {
    assert_eq!(run(fixture("program"), "call").0, "Ok(1) Ok(2)\n");
}

#[test]
fn a_launcher_that_serves_the_other_copy_is_named_as_the_cause() {
    let (printed, _) = run(fixture("program"), "launch");
    assert!(printed.contains("two copies of forkpool"), "{printed}");
}

#[test]
fn a_signal_runs_the_cleanup_of_each_copy_and_then_the_earlier_handler_once() {
    for signal in [libc::SIGTERM, libc::SIGABRT] {
        let expected = ("second\nfirst\nearlier\n".to_owned(), Some(signal));
        assert_eq!(run(fixture("program"), signal.to_string()), expected);
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn an_abort_inside_free_ends_a_host_whose_library_has_a_cleanup() {
    let (library, host) = (fixture("libtwins.so"), fixture("double_free"));
    let source = format!("{ROOT}/tests/fixtures/twins/double_free.c");
    let mut compiler = Command::new("cc");
    assert!(compiler
        .args([&source, "-pthread", "-ldl", "-o"])
        .arg(&host)
        .status()
        .unwrap()
        .success());
    assert_eq!(
        run(host, library),
        ("cleaned".to_owned(), Some(libc::SIGABRT))
    );
}
