//! Forks at random moments, while other threads use the pool and the invoker and hold the
//! process's locks. Each child must finish checked loops and tasks on all of its threads. Linux only.
//!
//! Usage: `cargo run --release --example fork_storm -- [FORKS] [--keep]`
//!
//! Run from the folder `rayon-core`, the same command adds rayon's pools, on our core.
//!
//! Each child makes two calls on the global pool and two on an owned pool that it inherited, as loops,
//! joins, scopes or nested loops. One call ends only when all of the pool's threads are in it at once,
//! and the other checks that each index runs once. None of the parent's tasks may run in it. Some
//! children also race to rebuild the pool, pass on a panic, drop a pool, call an inherited invoker,
//! resize, shut down, or fork again, from inside a task too, up to three generations deep.
//!
//! At the end the storm prints how many forks landed during each activity. A run of 10,000 or more
//! fails if one got none. A hang is reported after a minute, with the system call that each thread
//! waits in.
//!
//! The first failure or hang ends the run, with a report and a non-zero status. `--keep` leaves
//! whatever hung alive, for a debugger. The run may be stopped and continued at any time.

mod activity;
mod checks;
mod child;
mod forker;
mod form;
mod locks;
mod random;
#[cfg(storm_with_rayon)]
mod rayon_mode;
mod sys;
mod traffic;
mod watchdog;

use std::process::ExitCode;
use std::time::Instant;

use activity::Activity;
use forker::Tally;
use watchdog::Watchdog;

const DEFAULT_FORKS: u64 = 10_000;
/// A run at least this long fails if no fork landed in one of the activities.
const FORKS_TO_COVER_ALL: u64 = 10_000;
/// Enough that one is ready to fork while the others wait for their children.
const FORKERS: usize = 3;
const PROGRESS_SECONDS: u64 = 30;

fn main() -> ExitCode {
    let (mut forks, mut keep) = (DEFAULT_FORKS, false);
    for argument in std::env::args().skip(1) {
        match argument.replace([',', '_'], "").parse() {
            Ok(count) => forks = count,
            Err(_) if argument == "--keep" => keep = true,
            Err(_) => {
                eprintln!("{argument:?} is not a count\nusage: fork_storm [FORKS] [--keep]");
                return ExitCode::from(2);
            }
        }
    }

    let tally: &Tally = Box::leak(Box::new(Tally::new(forks)));
    let mut watchdog = Watchdog::new(keep);
    locks::start(&mut watchdog);
    traffic::start(&mut watchdog);
    #[cfg(storm_with_rayon)]
    rayon_mode::start(&mut watchdog);
    (0..FORKERS).for_each(|_| forker::start(&mut watchdog, tally));

    let started = Instant::now();
    let mut reported = started;
    while tally.passed() < forks {
        watchdog.poll();
        if reported.elapsed().as_secs() >= PROGRESS_SECONDS {
            reported = Instant::now();
            let (passed, seconds) = (tally.passed(), started.elapsed().as_secs());
            sys::say(&format!("{passed} of {forks} forks passed in {seconds} s"));
        }
    }
    let seconds = started.elapsed().as_secs_f64();
    watchdog.finish();
    summarise(tally, seconds)
}

fn summarise(tally: &Tally, seconds: f64) -> ExitCode {
    let forks = tally.passed();
    sys::say(&format!("{:<34}{:>9}", "The fork landed during", "forks"));
    for &activity in Activity::ALL {
        let (name, count) = (activity.name(), tally.landed_in(activity));
        sys::say(&format!("  {name:<32}{count:>9}"));
    }
    sys::say(&format!(
        "{forks} children and {} of their descendants passed in {seconds:.1} s: {:.0} forks a second",
        tally.descendants(),
        forks as f64 / seconds,
    ));
    let missed = (Activity::ALL.iter()).find(|&&activity| tally.landed_in(activity) == 0);
    match missed.filter(|_| forks >= FORKS_TO_COVER_ALL) {
        Some(activity) => sys::fail(&format!("no fork landed during {}", activity.name())),
        None => ExitCode::SUCCESS,
    }
}
