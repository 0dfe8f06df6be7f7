//! Joining the threads of teams that have been let go.
//!
//! A loop never does it, even if it was its team's last: a worker's destructors may want a lock
//! that the loop's caller holds. A resize, a shutdown or the pool's drop does.

use std::sync::Arc;

use crate::runtime::{join_threads, Team};
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{lock, AtomicBool, Condvar, Mutex};

/// The end of one team's threads.
pub(super) struct Retirement {
    stage: Mutex<Stage>,
    stopped: Condvar,
    /// Read without the lock, which is held during the join.
    joined: AtomicBool,
}

enum Stage {
    Working(Arc<Team>),
    Stopped(Arc<Team>),
    Joined,
}

impl Retirement {
    pub(super) fn new(threads: Arc<Team>) -> Self {
        Self {
            stage: Mutex::new(Stage::Working(threads)),
            stopped: Condvar::new(),
            joined: AtomicBool::new(false),
        }
    }

    /// Notes that the team has stopped.
    pub(super) fn mark_stopped(&self) {
        let mut stage = lock(&self.stage);
        if let Stage::Working(threads) = std::mem::replace(&mut *stage, Stage::Joined) {
            *stage = Stage::Stopped(threads);
        }
        self.stopped.notify_all();
    }

    /// Joins the threads if the team has stopped, or, with `wait`, as soon as it has.
    pub(super) fn join(&self, wait: bool) {
        let mut stage = lock(&self.stage);
        while wait && matches!(*stage, Stage::Working(_)) {
            stage = self
                .stopped
                .wait(stage)
                .unwrap_or_else(|error| error.into_inner());
        }
        if let Stage::Stopped(threads) = &*stage {
            join_threads(threads);
            *stage = Stage::Joined;
            // Release: pairs with `is_joined`.
            self.joined.store(true, Release);
        }
    }

    pub(super) fn is_joined(&self) -> bool {
        // Acquire: pairs with the store in `join`.
        self.joined.load(Acquire)
    }
}
