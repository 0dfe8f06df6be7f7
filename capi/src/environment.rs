//! The switches that a program which only preloads the library can set, read when it is loaded.
#![allow(unsafe_code)] // Only for the constructor's section.

use std::ffi::CStr;

use forkpool::__capi::{env, write_stderr};

use crate::boundary::no_unwind;
use crate::handle::set_lock_elision;

#[used]
#[link_section = ".init_array"]
static AT_LOAD: extern "C" fn() = read_switches;

extern "C" fn read_switches() {
    no_unwind(|| {
        if is_on(c"FORKPOOL_LOCK_ELISION") {
            set_lock_elision(true);
        }
        let name = c"FORKPOOL_PAUSE_OPENMP";
        if is_on(name) {
            if let Err(error) = forkpool::openmp::pause_before_fork() {
                warn_ignored(name, &format!("/proc/self/maps cannot be read: {error}"));
            }
        }
    });
}

/// A value that is not understood counts as off. It gets a warning, since its author expects more.
fn is_on(name: &CStr) -> bool {
    let Some(value) = env(name) else { return false };
    let value = String::from_utf8_lossy(&value).to_lowercase();
    // A byte-order mark comes along when the value is read from a file.
    match value.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}') {
        "1" | "true" | "yes" | "on" => true,
        "" | "0" | "false" | "no" | "off" => false,
        _ => {
            warn_ignored(name, "its value is neither 1 nor 0");
            false
        }
    }
}

fn warn_ignored(name: &CStr, reason: &str) {
    let name = name.to_string_lossy();
    write_stderr(format!("forkpool: {name} is ignored, because {reason}\n").as_bytes());
}
