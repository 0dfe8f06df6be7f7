//! One pool's threads in one process.

use std::io;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::{Arc, Weak};

use super::jobs::{JobKind, Jobs, Left};
use super::outside_wait::OutsideWait;
use super::settings::RayonSettings;
use super::standby::Standby;
use super::turns::{Event, ThreadHandle, Turns};
use crate::runtime::{run_task, Task, Team, ThreadKey};
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::SeqCst;
use crate::sync::{Mutex, Padded};
use crate::sys::float::Mode;

/// What the runtime's team reaches too, through its source of work.
pub(super) struct Queues {
    pub jobs: Jobs,
    pub turns: Turns,
}

/// Starts a thread for the pool, with the name that goes with an index.
pub(super) type Spawner =
    Box<dyn Fn(usize, Box<dyn FnOnce() + Send>) -> io::Result<()> + Send + Sync>;

/// How a pool's calls are run.
pub(super) enum Threads {
    /// On its own threads.
    Own,
    /// On those, and on one outside caller at a time.
    WithGuest(Padded<Standby>),
    /// The system gave none. The callers run them, and hold the one index in turn: the first lock is
    /// held meanwhile, and the second says by whom.
    None(Mutex<()>, Mutex<Option<ThreadKey>>),
}

/// A team of n workers. Worker n starts with index 0, and each other with its own number.
pub struct RayonTeam {
    pub(super) this: Weak<Self>,
    pub(super) settings: Arc<RayonSettings>,
    pub(super) team: Arc<Team>,
    pub(super) queues: Arc<Queues>,
    /// One for each worker, from worker 1.
    pub(super) handles: Box<[Arc<ThreadHandle>]>,
    pub(super) threads: Threads,
    pub(super) spawner: Spawner,
    /// The room on the stack of a thread from `spawner`.
    pub(super) stack_size: usize,
    pub(super) outside_wait: OutsideWait,
    /// The floating-point mode that the threads start in.
    pub(super) first_mode: Mode,
}

impl RayonTeam {
    /// The number of indices.
    #[inline]
    pub fn count(&self) -> usize {
        self.handles.len()
    }

    /// False if calls must run inline: this is a forked child of the team's process, or it has no
    /// threads. Nothing that the team's threads share may be touched then.
    #[inline]
    pub(super) fn is_live(&self) -> bool {
        !matches!(self.threads, Threads::None(..)) && self.team.guard().holds()
    }

    #[inline]
    pub(super) fn jobs(&self) -> &Jobs {
        &self.queues.jobs
    }

    #[inline]
    pub(super) fn turns(&self) -> &Turns {
        &self.queues.turns
    }

    #[inline]
    pub(super) fn standby(&self) -> Option<&Standby> {
        match &self.threads {
            Threads::WithGuest(standby) => Some(standby),
            _ => None,
        }
    }

    /// Queues a job from outside the pool. Something keeps the pool open until it has run.
    pub(super) fn inject(&self, job: Task, kind: JobKind) {
        self.jobs().injected.push(job, kind);
        self.announce(Event::Job);
    }

    /// Calls for a thread to deal with a new job, or to give its turn to one that is ready.
    pub(super) fn announce(&self, event: Event) {
        // This fences, also for the two below.
        self.team.announce_source();
        self.turns().notify(event);
        if let Some(standby) = self.standby() {
            standby.call();
        }
    }

    /// Queues the job that `job_for` makes for each index. Something keeps the pool open meanwhile.
    pub(super) fn inject_broadcast(&self, job_for: impl FnMut(usize) -> Task) {
        (self.jobs()).broadcast((0..self.count()).map(job_for).collect());
        // This fences, also for the two below.
        self.team.wake(1..self.count() + 1);
        self.turns().notify(Event::Request);
        if let Some(standby) = self.standby() {
            standby.call();
        }
    }

    /// Counts work that the pool's threads did not bring about, and that may offer tasks at once.
    #[inline]
    pub(super) fn open_from_outside(&self) {
        self.jobs().open();
        self.team.expect_tasks();
        // SeqCst: pairs with the fence of a worker that is going to sleep. Either it sees that the pool
        // is open and watches, or this thread's tasks find it asleep.
        fence(SeqCst);
    }

    /// Counts one call, job or spare thread as ended.
    #[inline]
    pub(super) fn close(&self) {
        self.settle(self.jobs().close());
    }

    /// Has the threads end once no job is left. It is called once, in the team's own process.
    pub(super) fn close_handle(&self) {
        self.settle(self.jobs().close_handle());
    }

    /// Acts on the end of some work: the threads stop if nothing at all is left.
    #[inline]
    fn settle(&self, left: Left) {
        if left == Left::Nothing {
            self.team.stop();
        }
        match (self.standby(), left) {
            (Some(standby), Left::Nothing) => standby.parker.unpark(),
            // If the standby sleeps in the place, it leaves that to the next guest.
            (Some(_), Left::OnlyTheHandle) => self.team.wake(self.count()..self.count() + 1),
            _ => (),
        }
    }

    /// Runs a task whose panic has no caller to reach.
    pub(super) fn catch(&self, task: impl FnOnce()) {
        let Err(panic) = self.run_guarded(task) else {
            return;
        };
        let handler = self.settings.panic_handler.as_deref();
        let outcome = handler.map(|handler| self.run_guarded(|| handler(panic)));
        if !matches!(outcome, Some(Ok(()))) {
            crate::sys::write_stderr(b"forkpool: no panic handler took a rayon job's panic\n");
            std::process::abort();
        }
    }

    /// Runs the user's code, and catches its panic. If it forks, the child may not return to a live pool.
    fn run_guarded(&self, task: impl FnOnce()) -> std::thread::Result<()> {
        if self.is_live() {
            run_task(self.team.guard(), task)
        } else {
            catch_unwind(AssertUnwindSafe(task))
        }
    }
}
