//! Builds and ends a team, for the models and the tests on real threads.

use std::borrow::Borrow;
use std::sync::atomic::AtomicU32;

use super::{Config, ForkGuard, Spin, Team, ThreadConfig, ThreadSource};

pub(super) fn own_threads(name: &'static str) -> ThreadSource {
    ThreadSource::Own(ThreadConfig {
        name: name.into(),
        stack_size: 1 << 20,
        prepare: Box::new(|_| ()),
    })
}

/// Its threads always spin for `spin_nanos`, and it never sees a fork.
pub(super) fn new_team(
    threads: usize,
    cores: usize,
    spin_nanos: u64,
    staffing: ThreadSource,
) -> Team {
    static WORD: AtomicU32 = AtomicU32::new(0);
    Team::new(Config {
        threads,
        cores,
        spin: Spin {
            longest: spin_nanos,
            shortest: spin_nanos,
        },
        staffing,
        guard: ForkGuard {
            word: &WORD,
            value: 0,
        },
    })
}

/// `team` is its last handle.
pub(super) fn dismiss(team: impl Borrow<Team>) {
    let workers = team.borrow().workers();
    drop(team);
    workers.join();
}
