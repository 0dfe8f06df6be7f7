//! Real programs in C, C++, Rust and Python, on the built and the installed library.
#![cfg(target_os = "linux")]

mod support;

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use support::machine::{built, need, our_library, source, system_library};

/// A command under a watchdog, without the search path in which Cargo offers our library.
fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", "180"]).arg(program);
    command
        .env_remove("LD_LIBRARY_PATH")
        .env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// What a command that must succeed prints.
#[track_caller]
fn printed(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    stdout
}

/// `program`, if it runs with these arguments.
fn working<'a>(program: &'a str, arguments: &[&str]) -> Option<&'a str> {
    let output = command(program).args(arguments).output().ok()?;
    output.status.success().then_some(program)
}

/// A directory for one test, which a drop removes.
struct TestDirectory(PathBuf);

impl TestDirectory {
    fn new(name: &str) -> Self {
        let name = format!("capi-{name}-{}", std::process::id());
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::create_dir_all(&directory).unwrap();
        Self(directory)
    }

    /// Builds one of `tests/programs`, in place of the last.
    #[track_caller]
    fn compile(&self, compiler: &str, file: &str, flags: &[&str]) -> PathBuf {
        let program = self.0.join("program");
        let mut compiler = command(compiler);
        compiler.arg(source("tests/programs").join(file));
        printed(compiler.arg("-o").arg(&program).args(flags));
        program
    }

    /// Installs the library under this directory, and returns its `lib`.
    fn install(&self) -> PathBuf {
        let mut install = command(source("install.sh"));
        printed(
            install
                .env_remove("DESTDIR")
                .arg("--from")
                .args([&built(), &self.0]),
        );
        self.0.join("lib")
    }
}

impl Drop for TestDirectory {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

fn xnnpack() -> Option<PathBuf> {
    need("libpthreadpool-dev", system_library("libpthreadpool.so"))?;
    need("libxnnpack-dev", system_library("libXNNPACK.so"))
}

#[test]
fn xnnpack_hangs_in_a_child_with_debians_library_and_matches_to_the_bit_with_ours() {
    if xnnpack().is_none() {
        return;
    }
    let directory = TestDirectory::new("xnnpack");
    let program = directory.compile("cc", "xnnpack_fork.c", &["-lXNNPACK", "-lpthreadpool"]);
    let debians = system_library("libpthreadpool.so").unwrap();
    let theirs = printed(command(&program).arg("1").env("LD_PRELOAD", debians));
    let (parent, child) = theirs.split_once('\n').unwrap();
    assert_eq!(child, "child: hung\n");

    let expected = format!(
        "{parent}\n\
         child: layer 0 matches\n\
         child: layer 1 matches\n\
         child: layer 0 matches, from 4 threads\n\
         child: layer 1 matches, from 4 threads\n\
         child: done\n"
    );
    let run = |variable, path| printed(command(&program).arg("60").env(variable, path));
    assert_eq!(run("LD_PRELOAD", our_library()), expected);
    assert_eq!(run("LD_LIBRARY_PATH", directory.install()), expected);

    let archive = built().join("libpthreadpool.a");
    let flags = [
        "-lXNNPACK",
        archive.to_str().unwrap(),
        "-lpthread",
        "-ldl",
        "-lm",
    ];
    let program = directory.compile("cc", "xnnpack_fork.c", &flags);
    assert_eq!(printed(command(program).arg("60")), expected);
}

#[test]
fn a_rust_program_runs_the_systems_xnnpack_on_the_global_pool() {
    if xnnpack().is_none() {
        return;
    }
    let directory = TestDirectory::new("rust");
    let deps = built().into_os_string().into_string().unwrap();
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
    let flags = [
        "--edition=2021",
        "--allow=improper_ctypes",
        &format!("-Ldependency={deps}"),
        &format!("--extern=pthreadpool={deps}/libpthreadpool.rlib"),
    ];
    let program = directory.compile(rustc.to_str().unwrap(), "rust_and_xnnpack.rs", &flags);
    let output = printed(command(program).env("FORKPOOL_NUM_THREADS", "2"));
    assert_eq!(output, "50000 on 2 threads\n");
}

#[test]
fn the_installed_library_links_through_pkg_config_shared_and_static() {
    let Some(pkg_config) = need("pkg-config", working("pkg-config", &["--version"])) else {
        return;
    };
    let directory = TestDirectory::new("install");
    directory.install();
    let lib = directory.install();
    let build = |options: &[&str]| {
        let mut query = command(pkg_config);
        query
            .env("PKG_CONFIG_PATH", lib.join("pkgconfig"))
            .args(options);
        let flags = printed(query.args(["--cflags", "--libs", "pthreadpool"]));
        // The flags are quoted for a shell.
        let script = format!("cc -std=c89 -Wall -Wextra -Werror \"$0\" -o \"$1\" {flags}");
        let (file, program) = (
            source("tests/programs/installed.c"),
            directory.0.join("program"),
        );
        printed(command("sh").args(["-c", &script]).args([&file, &program]));
        program
    };

    let program = build(&[]);
    let dynamic = printed(command("readelf").arg("-d").arg(&program));
    assert!(dynamic.contains("[libpthreadpool.so.0]"), "{dynamic}");
    assert_eq!(
        printed(command(&program).env("LD_LIBRARY_PATH", &lib)),
        "499500\n"
    );

    std::fs::remove_file(lib.join("libpthreadpool.so")).unwrap();
    assert_eq!(printed(&mut command(build(&["--static"]))), "499500\n");
}

#[test]
fn the_build_directory_has_the_link_that_the_loader_asks_for() {
    let link = built().with_file_name("libpthreadpool.so.0");
    assert_eq!(link.read_link().unwrap(), Path::new("libpthreadpool.so"));
}

#[test]
fn a_staged_install_names_the_final_prefix() {
    let directory = TestDirectory::new("stage");
    let mut install = command(source("install.sh"));
    install
        .env("DESTDIR", &directory.0)
        .arg("--from")
        .arg(built());
    printed(install.args(["--libdir", "lib64", "/opt/my pool"]));
    let lib = directory.0.join("opt/my pool/lib64");
    assert!(lib.join("libpthreadpool.so").is_file());
    let description = std::fs::read_to_string(lib.join("pkgconfig/pthreadpool.pc")).unwrap();
    assert!(description.starts_with("prefix=/opt/my\\ pool\nlibdir=/opt/my\\ pool/lib64\n"));
}

#[test]
fn the_library_stays_after_dlclose_only_if_its_code_may_still_run() {
    let directory = TestDirectory::new("unload");
    let program = directory.compile("cc", "unload.c", &["-ldl"]);
    let unload = |state| printed(command(&program).arg(our_library()).arg(state));
    assert_eq!(unload("live-workers"), "kept\n");
    assert_eq!(unload("late-task"), "kept\n");
    assert_eq!(unload("no-threads"), "unloaded\n");
}

#[test]
fn a_plugin_may_destroy_a_handle_while_it_is_loaded_and_unloaded() {
    let directories = ["plugin-host", "plugin"].map(TestDirectory::new);
    let host = directories[0].compile("cc", "plugin.c", &["-DHOST", "-ldl"]);
    let plugin = directories[1].compile("cc", "plugin.c", &["-shared", "-fPIC"]);
    let printed = printed(command(&host).arg(our_library()).arg(plugin));
    assert_eq!(printed, "destroyed\nunloaded\n");
}

#[test]
fn a_plugins_constructor_may_use_a_handle_during_another_threads_first_call() {
    let directories = ["race-host", "race-plugin"].map(TestDirectory::new);
    let host = directories[0].compile("cc", "plugin_race.c", &["-DHOST", "-ldl", "-pthread"]);
    let plugin = directories[1].compile("cc", "plugin_race.c", &["-shared", "-fPIC"]);
    let printed = printed(command(&host).arg(our_library()).arg(plugin));
    assert_eq!(printed, "done\n");
}

#[test]
fn an_exception_that_leaves_a_task_aborts_with_a_message() {
    let Some(compiler) = need("g++", working("c++", &["--version"])) else {
        return;
    };
    let directory = TestDirectory::new("exception");
    let lib = directory.install();
    let [search, include] = [("-L", &lib), ("-I", &directory.0.join("include"))]
        .map(|(flag, directory)| format!("{flag}{}", directory.display()));
    let flags = [&search, &include, "-lpthreadpool"];
    let run = |program: &Path, place| {
        let mut command = command(program);
        command
            .arg(place)
            .env("LD_LIBRARY_PATH", &lib)
            .current_dir(&directory.0);
        command
    };

    let program = directory.compile(compiler, "exception.cpp", &flags);
    assert_eq!(printed(&mut run(&program, "caught")), "returned\n");
    for place in ["null", "caller", "worker"] {
        let output = run(&program, place).output().unwrap();
        assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output:?}");
        assert!(
            output.stderr.starts_with(b"forkpool: an exception"),
            "{output:?}"
        );
    }

    // `forkpool.h` suits C++ too.
    let program = directory.compile(compiler, "installed.c", &flags);
    assert_eq!(printed(&mut run(&program, "")), "499500\n");
}

#[test]
fn python_workers_use_their_parents_handles_at_full_width() {
    let Some(python) = need("python3", working("python3", &["-c", "import ctypes"])) else {
        return;
    };
    let script = source("tests/programs/multiprocessing_fork.py");
    let output = printed(command(python).args([script, our_library()]));
    assert_eq!(output, "8 {(4950, 3)}\n");
}

#[test]
fn threadpoolctl_reports_limits_and_restores_the_global_count() {
    // The first may be a virtual environment's, with another version than the system's.
    let pythons = ["python3", "/usr/bin/python3"].into_iter();
    let pythons = pythons.filter_map(|python| working(python, &["-c", "import threadpoolctl"]));
    let pythons = Some(Vec::from_iter(pythons)).filter(|pythons| !pythons.is_empty());
    for python in need("python3-threadpoolctl", pythons).unwrap_or_default() {
        let inherited = std::env::var_os("PYTHONPATH").unwrap_or_default();
        let path = std::env::split_paths(&inherited).chain([source("python")]);
        let mut python = command(python);
        python.env("PYTHONPATH", std::env::join_paths(path).unwrap());
        python.env("FORKPOOL_NUM_THREADS", "5");
        python.args([
            source("tests/programs/threadpoolctl_limits.py"),
            our_library(),
        ]);
        python.args(system_library("libpthreadpool.so.0"));
        assert_eq!(printed(&mut python), "[5] 5\n[2] 2\n[1] 1\n[5] 5\n");
    }
}

#[test]
fn a_preloaded_library_pauses_openmp_only_if_the_variable_asks() {
    let directory = TestDirectory::new("openmp");
    let program = directory.compile("cc", "openmp_fork.c", &["-fopenmp"]);
    let run = |value, seconds| {
        let mut program = command(&program);
        program.arg(seconds).env("LD_PRELOAD", our_library());
        printed(program.env("FORKPOOL_PAUSE_OPENMP", value))
    };
    for off in ["", "0"] {
        assert_eq!(run(off, "1"), "parent: 3\nchild: hung\n");
    }
    for on in ["1", " TRUE\r\n"] {
        assert_eq!(run(on, "60"), "parent: 3\nchild: 3\n");
    }
    let mut mistyped = command("true");
    mistyped.env("LD_PRELOAD", our_library());
    let output = mistyped
        .env("FORKPOOL_PAUSE_OPENMP", "ye")
        .output()
        .unwrap();
    let warning = b"forkpool: FORKPOOL_PAUSE_OPENMP is ignored";
    assert!(output.stderr.starts_with(warning), "{output:?}");
}
