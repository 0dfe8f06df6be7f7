//! The columns of a comparison whose programs use rayon, on its own core and on ours.

use crate::{build, Pool, Request, Role, Side};
use std::process::Command;

/// Our core, with the default settings.
pub const OURS: &str = "ours";
/// Our core, with the caller's part.
pub const OURS_CALLER: &str = "ours-caller";
pub const LAST_RELEASE: &str = "last-release";
pub const RAYON: &str = "rayon";
pub const NAMES: [&str; 4] = [OURS, OURS_CALLER, LAST_RELEASE, RAYON];

const CALLER_WORKS: &str = "FORKPOOL_CALLER_WORKS";

pub fn pools() -> Vec<Pool> {
    vec![
        Pool::ours(OURS, &[RAYON, LAST_RELEASE]),
        Pool::ours(OURS_CALLER, &[RAYON, LAST_RELEASE]),
        Pool::new(LAST_RELEASE, Role::Release),
        Pool::new(RAYON, Role::Peer),
    ]
}

/// A package of `benches/BENCH`, on the core that the pool's name starts with, or else on rayon's.
pub fn command(
    bench: &'static str,
    package: &'static str,
    request: &Request,
) -> Result<Command, String> {
    let side = match &request.pool {
        pool if pool.starts_with(OURS) => Side::Ours,
        pool if pool.starts_with(LAST_RELEASE) => Side::LastRelease,
        _ => Side::Rayon,
    };
    let mut command = Command::new(build(bench, side, package)?);
    command.env("RAYON_NUM_THREADS", request.threads.to_string());
    match &*request.pool {
        OURS_CALLER => command.env(CALLER_WORKS, "1"),
        _ => command.env_remove(CALLER_WORKS),
    };
    Ok(command)
}
