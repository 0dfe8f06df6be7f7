//! Builds each C++ runtime's loops into a shared library of its own, so that a measuring process
//! loads only the runtime that it measures, and a runtime that is not installed is just left out.

use std::{env, fs, path::PathBuf};

/// Library name, source file, and the flags that follow it.
const RUNTIMES: [(&str, &str, &[&str]); 4] = [
    ("serial-c++", "serial", &[]),
    ("omp-static", "openmp", &["-fopenmp", "-DSCHEDULE=static"]),
    ("omp-dynamic", "openmp", &["-fopenmp", "-DSCHEDULE=dynamic"]),
    ("tbb", "tbb", &["-ltbb"]),
];

/// The x86 features that change the kernels' code. Rust and gcc spell them alike.
const FEATURES: [&str; 7] = [
    "sse4.2", "avx", "avx2", "fma", "bmi2", "avx512f", "avx512vl",
];

fn main() {
    println!("cargo:rerun-if-changed=native");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let enabled = env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    let features = enabled.split(',').filter(|name| FEATURES.contains(name));
    let features: Vec<_> = features.map(|name| format!("-m{name}")).collect();
    let compiler = cc::Build::new().cpp(true).opt_level(3).get_compiler();

    for (name, source, flags) in RUNTIMES {
        let library = out.join(format!("{name}.so"));
        let _ = fs::remove_file(&library);
        let built = compiler
            .to_command()
            // Like rustc, never fuse a multiply with an add.
            .arg("-ffp-contract=off")
            .args(["-std=c++17", "-DNDEBUG", "-shared", "-fvisibility=hidden"])
            // A short loop that straddles a cache line can take twice as long.
            .arg("-falign-loops=64")
            .args(&features)
            .arg(format!("native/{source}.cpp"))
            .args(flags)
            .arg("-o")
            .arg(&library)
            .output()
            .expect("a C++ compiler is needed");
        if !built.status.success() {
            let errors = String::from_utf8_lossy(&built.stderr);
            let cause = errors.lines().find(|line| line.contains("error"));
            println!("cargo:warning={name} is left out: {}", cause.unwrap_or(""));
        }
    }
}
