//! Gives the shared library the name that programs ask the loader for.

use std::path::{Path, PathBuf};

const SONAME: &str = "libpthreadpool.so.0";

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let linux = std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux");
    if linux {
        // Not `rustc-cdylib-link-arg`: Cargo passes that on to the libraries of dependent packages.
        println!("cargo:rustc-link-arg=-Wl,-soname,{SONAME}");
        if let Some(directory) = output_directory() {
            link_soname(&directory);
        }
    }
}

/// Where Cargo will put the library, if it lays its files out as `DIRECTORY/build/PACKAGE/out`.
fn output_directory() -> Option<PathBuf> {
    let out = PathBuf::from(std::env::var_os("OUT_DIR")?);
    let build = out.ancestors().nth(2)?;
    build.ends_with("build").then_some(build.parent()?.into())
}

/// Without this link, a loader that is pointed at `directory` silently takes the system's library.
/// It is only a convenience, and may be there already, so a failure is ignored.
fn link_soname(directory: &Path) {
    #[cfg(unix)]
    let _ = std::os::unix::fs::symlink("libpthreadpool.so", directory.join(SONAME));
    #[cfg(not(unix))]
    let _ = directory;
}
