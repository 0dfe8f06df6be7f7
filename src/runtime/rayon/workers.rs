//! One rayon pool's team in one process, and the life of its threads.

use std::any::Any;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::Arc;

use super::attachment::Attachment;
use super::stand_in::StandIn;
use crate::fork::ForkGuard;
use crate::runtime::config::{Config, SpinTime, ThreadSource};
use crate::runtime::context::{run_serially, Member};
use crate::runtime::job_queues::JobQueues;
use crate::runtime::panic::run_task;
use crate::runtime::shared::Shared;
use crate::runtime::worker::Worker;
use crate::schedule::tuning::{SHORT_SPIN_TIME, SPIN_TIME};
use crate::sync::atomic::{fence, Ordering::SeqCst};
use crate::sys::float::Mode;

type Handler<T> = Option<Box<dyn Fn(T) + Send + Sync>>;

/// What a pool is told when it is built. A forked child keeps it.
#[derive(Default)]
pub struct Settings {
    /// 0 for the default.
    pub threads: usize,
    /// 0 for the default of forkpool's own pools.
    pub default_threads: usize,
    pub stack_size: Option<usize>,
    pub is_global: bool,
    /// Whether an outside caller may take index 0 while it is free.
    pub caller_works: bool,
    /// Whether the building thread keeps index 0.
    pub use_current_thread: bool,
    /// Whether spawns that ask for the newest job first get the oldest.
    pub always_fifo: bool,
    pub start_handler: Handler<usize>,
    pub exit_handler: Handler<usize>,
    pub panic_handler: Handler<Box<dyn Any + Send>>,
}

/// The threads of one pool in one process.
pub struct Workers {
    pub(super) settings: Arc<Settings>,
    pub(super) shared: Arc<Shared>,
    count: usize,
    /// Set in a pool that could have no threads.
    pub(super) without_threads: Option<StandIn>,
    /// The floating-point mode that the threads start in.
    pub(super) first_mode: Mode,
}

impl Workers {
    /// A team of `count` indices, on processors that can run `cores` threads at once. The caller
    /// starts a thread for each index, except index 0 if it `has_resident`.
    pub(crate) fn new(
        settings: Arc<Settings>,
        count: usize,
        cores: usize,
        has_resident: bool,
    ) -> Self {
        let config = Config {
            threads: count + usize::from(!has_resident),
            // The team counts one core as a caller's. If callers only wait, that one is a worker's too.
            cores: match settings.caller_works || has_resident {
                true => cores.min(count),
                false => cores + 1,
            },
            spin: SpinTime {
                // Rayon's users expect its idle threads to cost as little as rayon's own.
                longest: SPIN_TIME / 8,
                shortest: SHORT_SPIN_TIME,
            },
            source: ThreadSource::Started,
            guard: ForkGuard::new(),
        };
        // Slot 0 has one user at a time, and a resident never lets go of it.
        let shares_first_index = settings.caller_works && !has_resident;
        let mut shared = Shared::new(config);
        shared.queues = Some(Box::new(JobQueues::new(count, shares_first_index)));
        Self {
            settings,
            shared: Arc::new(shared),
            count,
            without_threads: None,
            first_mode: Mode::current(),
        }
    }

    /// A pool whose calls all run on their callers, one at a time.
    pub(crate) fn without_threads(settings: Arc<Settings>) -> Self {
        Self {
            without_threads: Some(StandIn::default()),
            ..Self::new(settings, 1, 1, false)
        }
    }

    /// The number of indices.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub(super) fn guard(&self) -> ForkGuard {
        self.shared.config.guard
    }

    /// False if calls must run inline: this is a forked child of the team's process, or it has no
    /// threads. Nothing that the team's threads share may be touched then.
    #[inline]
    pub(super) fn is_live(&self) -> bool {
        self.without_threads.is_none() && self.guard().holds()
    }

    #[inline]
    pub(super) fn queues(&self) -> &JobQueues {
        (self.shared.queues.as_deref()).expect("a rayon pool's team has queues")
    }

    /// Works as the thread with `index`, until the pool is closed and has no jobs left.
    pub(crate) fn run_thread(&self, index: usize) {
        let worker = if index == 0 { self.count } else { index };
        let member = Member::new(&self.shared, self.shared.sleep.place(worker), worker);
        let call = |handler: &Handler<usize>| {
            if let Some(handler) = handler {
                self.queues().open_job();
                // SeqCst: as in `call_for_worker`. The handler may start tasks that need the watcher.
                fence(SeqCst);
                self.shared.sleep.ensure_watcher();
                Attachment::run_job(None, |workers| workers.catch(|| handler(index)));
            }
        };
        Attachment::new(self, Some(&member)).during(|| {
            run_serially(|| {
                call(&self.settings.start_handler);
                Worker::new(&member).run();
                call(&self.settings.exit_handler);
            });
        });
    }

    /// Gives this thread index 0 for the rest of its life.
    pub(crate) fn adopt_this_thread(self: Arc<Self>) {
        Attachment::make_resident(Box::leak(Box::new(self)));
    }

    /// Has the threads end once no job is left. It is called once, in the team's own process.
    pub(crate) fn close(&self) {
        if self.queues().close_handle() {
            self.shared.stop();
        }
    }

    /// Runs a task whose panic has no caller to reach.
    pub(super) fn catch(&self, task: impl FnOnce()) {
        let result = match self.is_live() {
            true => run_task(self.guard(), task),
            false => catch_unwind(AssertUnwindSafe(task)),
        };
        let Err(panic) = result else { return };
        let handle = |handler: &dyn Fn(_)| catch_unwind(AssertUnwindSafe(|| handler(panic)));
        let outcome = self
            .settings
            .panic_handler
            .as_deref()
            .map(|handler| handle(handler));
        if !matches!(outcome, Some(Ok(()))) {
            crate::sys::write_stderr(b"forkpool: no panic handler took a rayon job's panic\n");
            std::process::abort();
        }
    }
}
