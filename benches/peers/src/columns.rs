//! The columns of the tables, and the program and library behind each.

use harness::{build, c_library, Pool, Request, Role, Side, PTHREADPOOL};
use std::process::Command;

pub const SERIAL: &str = "serial";
/// The serial loop in C++, which checks that a kernel costs the same in both languages.
pub const SERIAL_CPP: &str = "serial-c++";
/// A plain loop that calls a C task for each item, which is what a short C loop is held against.
pub const SERIAL_C: &str = "serial-c";
pub const FORKPOOL: &str = "forkpool";
/// Our C library, loaded like any other pthreadpool.
pub const FORKPOOL_C: &str = "forkpool-c";
/// The examples' kernels through raw pointers, which shows what the safe forms cost.
pub const FORKPOOL_RAW: &str = "forkpool-raw";
/// Nested loops without `Loop::nested`, so that the inner ones run inline.
pub const FORKPOOL_INLINE: &str = "forkpool-inline";
/// [`FORKPOOL`], in a build of this program with the last release.
pub const LAST_RELEASE: &str = "last-release";
pub const LAST_RELEASE_C: &str = "last-release-c";
pub const CHILI: &str = "chili";
pub const FORTE: &str = "forte";
pub const RAYON_INSIDE: &str = "rayon-inside";

/// The pools that can run any loop.
pub const USUAL: [&str; 15] = [
    SERIAL,
    SERIAL_CPP,
    FORKPOOL,
    FORKPOOL_C,
    LAST_RELEASE,
    LAST_RELEASE_C,
    PTHREADPOOL,
    "omp-static",
    "omp-dynamic",
    "tbb",
    "rayon",
    RAYON_INSIDE,
    "spindle",
    "fork_union",
    "paralight",
];

/// The variable that gives a sample's process the path of a library with pthreadpool's interface.
pub const LIBRARY: &str = "PEERS_LIBRARY";

pub fn all() -> Vec<Pool> {
    let peer = |name| Pool::new(name, Role::Peer);
    let with_schedules = |name| Pool {
        schedules: &["static", "dynamic"],
        ..peer(name)
    };
    vec![
        Pool::ours(FORKPOOL, &[LAST_RELEASE, FORKPOOL_RAW, FORKPOOL_INLINE]),
        Pool::new(LAST_RELEASE, Role::Release),
        Pool {
            serial: SERIAL_C,
            ..Pool::ours(FORKPOOL_C, &[LAST_RELEASE_C])
        },
        Pool::new(LAST_RELEASE_C, Role::Reference),
        Pool::new(FORKPOOL_RAW, Role::Reference),
        Pool::new(FORKPOOL_INLINE, Role::Reference),
        Pool::new(SERIAL, Role::Serial),
        Pool::new(SERIAL_CPP, Role::Serial).optional(),
        Pool::new(SERIAL_C, Role::Reference),
        peer(PTHREADPOOL),
        peer("omp-static"),
        peer("omp-dynamic"),
        peer("tbb"),
        peer("rayon"),
        peer(RAYON_INSIDE),
        with_schedules("spindle"),
        with_schedules("fork_union"),
        with_schedules("paralight"),
        peer(CHILI),
        peer(FORTE),
    ]
}

pub fn command(request: &Request) -> Result<Command, String> {
    let mut command = match &*request.pool {
        LAST_RELEASE => Command::new(build("peers", Side::LastRelease, "peers")?),
        // Unlike the program's path, this still names the same code after a rebuild.
        _ => Command::new("/proc/self/exe"),
    };
    let library = match &*request.pool {
        FORKPOOL_C => Some(c_library(Side::Ours)?),
        LAST_RELEASE_C => Some(c_library(Side::LastRelease)?),
        _ => request.library.clone(),
    };
    match library {
        Some(path) => command.env(LIBRARY, path),
        None => command.env_remove(LIBRARY),
    };
    Ok(command)
}
