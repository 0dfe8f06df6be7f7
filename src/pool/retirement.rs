//! Joining the threads of teams that have been let go.
//!
//! A loop never does it, even if it was its team's last: a worker's destructors may want a lock
//! that the loop's caller holds. A resize, a shutdown or the pool's drop does.

use crate::runtime::Workers;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{lock, AtomicBool, Condvar, Mutex};

/// The end of one team's threads.
pub(super) struct Retirement {
    stage: Mutex<Stage>,
    dismissed: Condvar,
    /// Read without the lock, which is held during the join.
    joined: AtomicBool,
}

enum Stage {
    Working(Workers),
    Dismissed(Workers),
    Joined,
}

impl Retirement {
    pub(super) fn new(workers: Workers) -> Self {
        Self {
            stage: Mutex::new(Stage::Working(workers)),
            dismissed: Condvar::new(),
            joined: AtomicBool::new(false),
        }
    }

    /// Notes that the team has been dropped.
    pub(super) fn mark_dismissed(&self) {
        let mut stage = lock(&self.stage);
        if let Stage::Working(workers) = std::mem::replace(&mut *stage, Stage::Joined) {
            *stage = Stage::Dismissed(workers);
        }
        self.dismissed.notify_all();
    }

    /// Joins the threads if the team has been dropped, or, with `wait`, as soon as it has.
    pub(super) fn join(&self, wait: bool) {
        let mut stage = lock(&self.stage);
        while wait && matches!(*stage, Stage::Working(_)) {
            stage = self
                .dismissed
                .wait(stage)
                .unwrap_or_else(|error| error.into_inner());
        }
        if let Stage::Dismissed(workers) = &*stage {
            workers.join();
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
