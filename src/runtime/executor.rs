//! Workers on threads that the host lends.
//!
//! Only callers ask the executor for a thread, because it may be gone by the time that a worker would.
//! So a worker keeps its thread for as long as tasks could turn up.

use std::ops::Range;
use std::sync::Arc;

use super::config::Executor;
use super::context::{run_serially, Activity, Context, Member};
use super::loop_search::could_join_a_loop;
use super::team::Team;
use super::worker::run_worker;

/// Asks `executor` for a thread for each of `workers` that has none.
#[cold]
pub(super) fn request_threads(team: &Arc<Team>, executor: &Executor, workers: Range<usize>) {
    for worker in team.absent.among(workers) {
        if team.absent.remove(worker) {
            let team = Some(team.clone());
            let request = ThreadRequest { team, worker };
            run_serially(|| executor(Box::new(|| request.run())));
        }
    }
}

/// The duty to run a worker that has been taken out of `Team::absent`. Dropped without being run, it
/// puts the worker back, so that the next call asks again. In a forked child it does nothing.
struct ThreadRequest {
    /// `None` once it has run.
    team: Option<Arc<Team>>,
    worker: usize,
}

impl ThreadRequest {
    fn run(mut self) {
        // Run on the spot, by the caller that asked for it, it would only be in that call's way. Run
        // from a wait, it could stay for ever for the sake of the call that waits.
        let activity = Context::with(|context| context.activity);
        if !matches!(activity, Activity::Outside | Activity::Detached) {
            return;
        }
        let Some(team) = self.take_team() else {
            return;
        };
        loop {
            let should_leave = |is_idle: bool| is_idle && !team.has_tasks();
            Member::as_worker(&team, self.worker, |member| {
                run_worker(member, &should_leave)
            });
            team.absent.insert(self.worker);
            // A call that opened just before did not find this worker absent.
            let has_frames = team.slots.all().any(|slot| slot.place.has_pending());
            let is_needed = team.has_tasks() || has_frames || could_join_a_loop(&team);
            // If a caller was quicker to take it out of the set, another thread takes its place.
            if team.is_stopping() || !is_needed || !team.absent.remove(self.worker) {
                return;
            }
        }
    }

    fn take_team(&mut self) -> Option<Arc<Team>> {
        let team = self.team.take()?;
        if !team.guard().holds() {
            std::mem::forget(team);
            return None;
        }
        Some(team)
    }
}

impl Drop for ThreadRequest {
    fn drop(&mut self) {
        if let Some(team) = self.take_team() {
            team.absent.insert(self.worker);
        }
    }
}
