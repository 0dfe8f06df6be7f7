//! The one hook through which a layer above the runtime gives a team further work.

use super::cap::ThreadKey;

/// Why a thread is free to run a task that it has taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// It has nothing else on its stack.
    Idle,
    /// It waits for one of the task's ancestors, so it cannot go on before the task has ended.
    Waiting,
    /// It is in the middle of an unrelated task, which may be able to go on at any moment.
    Interrupting,
}

/// Work that a team's threads do besides its loops and tasks.
///
/// Each method is called by a member of the team, about that thread, unless it says otherwise.
pub(crate) trait WorkSource: Send + Sync {
    /// Whether any of its work is queued or running, so that tasks may turn up at any moment.
    fn is_open(&self) -> bool;

    /// How many pieces of work it has that any idle worker could do. Any thread may ask.
    fn pending(&self) -> usize;

    /// Whether it has work for this idle worker. This is polled, so it has to be cheap.
    fn has_work_for_idle(&self) -> bool;

    /// Has an idle worker do one piece of work, if there still is any. The worker has already run the
    /// tasks that it spawned itself.
    fn help_while_idle(&self);

    /// Has a thread that waits do one piece, and says whether there was any. The wait `is_foreign` if it is for work in another team.
    fn help_while_waiting(&self, is_foreign: bool) -> bool;

    /// Puts a waiting thread to sleep for as long as it `is_stuck` and the source has
    /// no use for it. The first sleep has to be a nap: see `Waiter::sleep`.
    fn sleep(&self, is_foreign: bool, is_stuck: &dyn Fn() -> bool);

    /// Calls `task`, which this thread has taken from a deque or a queue, or got from the source. When
    /// it returns, its `owner` no longer waits for it.
    fn run(&self, occasion: Occasion, owner: Option<ThreadKey>, task: &mut dyn FnMut());

    /// Notes that the team has a new task, which no one waits for if it `is_detached`. Any thread may
    /// call it, and with no fence.
    fn note_task(&self, is_detached: bool);
}
