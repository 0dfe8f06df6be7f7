//! Starting, waking and dismissing workers.

use std::sync::Arc;

use super::config::{Config, ThreadSource};
use super::executor::ExecutorTask;
use super::job_table::JobTable;
use super::sleep::Sleepers;
use super::worker::Worker;
use crate::sync::atomic::fence;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::{lock, spawn, AtomicBool, AtomicUsize, Mutex, Padded, Parker, Thread};

/// All that a team's callers and workers share.
pub(super) struct Shared {
    pub board: JobTable,
    pub sleepers: Sleepers,
    pub config: Config,
    pub parkers: Box<[Parker]>,
    /// The highest worker that may be woken: the first surplus one, until it finds that a job
    /// needs the rest.
    reach: AtomicUsize,
    started: AtomicBool,
    dismissed: AtomicBool,
    threads: Padded<Threads>,
}

#[derive(Default)]
struct Threads {
    running: Mutex<Vec<Thread>>,
    /// How many the system refused. Relaxed: it is only reported.
    missing: AtomicUsize,
}

impl Shared {
    pub(super) fn new(config: Config) -> Self {
        let sleepers = Sleepers::new(config.threads);
        let lent = matches!(config.staffing, ThreadSource::Lent(_));
        if lent {
            (1..config.threads).for_each(|worker| sleepers.enlist(worker));
        }
        Self {
            board: JobTable::new(config.threads),
            sleepers,
            parkers: (0..config.threads).map(|_| Parker::default()).collect(),
            reach: AtomicUsize::new(config.cores),
            started: AtomicBool::new(lent),
            dismissed: AtomicBool::new(false),
            threads: Default::default(),
            config,
        }
    }

    /// Sees to it that workers come to the job that this thread has just posted.
    #[inline]
    pub(super) fn call_for_help(this: &Arc<Self>) {
        // Relaxed, twice: a new worker looks for jobs, and then enlists like any other.
        if !this.started.load(Relaxed) && !this.started.swap(true, Relaxed) {
            Self::start(this);
        }
        Self::rouse(this, 1);
    }

    /// Wakes up to `count` of the workers that the open jobs have seats for. Each of them that
    /// finds work wakes more. Lent threads are all asked for at once, by callers only: the host's
    /// executor may be gone by the time that a worker would call it.
    #[inline]
    pub(super) fn rouse(this: &Arc<Self>, count: usize) {
        if this.lowest_wanted().is_some() {
            Self::wake(this, count);
        }
    }

    /// The sleeper to wake next.
    #[inline]
    pub(super) fn lowest_wanted(&self) -> Option<usize> {
        // Relaxed: the fences in `JobTable::post` and `set_reach` order it.
        let highest = self.board.demand().min(self.reach.load(Relaxed));
        self.sleepers.lowest(highest)
    }

    /// `rouse`, for a thread that has seen a sleeper wanted.
    #[cold]
    pub(super) fn wake(this: &Arc<Self>, count: usize) {
        let wanted = std::iter::from_fn(|| this.lowest_wanted());
        let woken = wanted.filter(|&worker| this.sleepers.remove(worker));
        match &this.config.staffing {
            ThreadSource::Own(_) => woken.take(count).for_each(|id| this.parkers[id].unpark()),
            // Counted, because an errand that is dropped on the spot enlists its worker again.
            ThreadSource::Lent(executor) => {
                let errands = woken.map(|id| ExecutorTask::new(this.clone(), id));
                errands.take(this.config.threads - 1).for_each(&**executor);
            }
        }
    }

    /// Whether the workers that a job of `width` would have at once are awake. It is only a hint.
    #[inline]
    pub(super) fn are_awake(&self, width: usize) -> bool {
        self.sleepers
            .lowest(width.min(self.config.cores) - 1)
            .is_none()
    }

    /// Lets calls for help reach the surplus workers, or stops them.
    pub(super) fn set_reach(&self, everyone: bool) {
        let reach = if everyone {
            usize::MAX
        } else {
            self.config.cores
        };
        self.reach.store(reach, Relaxed);
        // SeqCst: pairs with the fence in `JobTable::post`: either that caller sees the new reach, or
        // this thread sees its job.
        fence(SeqCst);
    }

    /// Workers with a core of their own start each other, as a tree, while the caller gets on with
    /// its job. There is no idle core to start the surplus ones, so the caller does.
    #[cold]
    fn start(this: &Arc<Self>) {
        let Config { threads, cores, .. } = this.config;
        Self::start_subtree(this, 1);
        let refused = (cores..threads).find(|&worker| !Self::start_worker(this, worker));
        let missing = refused.map_or(0, |first| threads - first);
        this.threads.missing.fetch_add(missing, Relaxed);
    }

    /// If `root` cannot be started, this thread tries its children.
    fn start_subtree(this: &Arc<Self>, root: usize) {
        if root < this.config.threads.min(this.config.cores) && !Self::start_worker(this, root) {
            this.threads.missing.fetch_add(1, Relaxed);
            this.board.excuse_worker();
            Self::rouse(this, 1);
            Self::start_children(this, root);
        }
    }

    fn start_children(this: &Arc<Self>, parent: usize) {
        Self::start_subtree(this, 2 * parent);
        Self::start_subtree(this, 2 * parent + 1);
    }

    fn start_worker(this: &Arc<Self>, id: usize) -> bool {
        let Some(recipe) = this.config.staffing.recipe() else {
            return false;
        };
        let shared = this.clone();
        let body = Box::new(move || Self::live(&shared, id));
        let thread = spawn(&numbered(&recipe.name, id), recipe.stack_size, body);
        thread
            .map(|thread| lock(&this.threads.running).push(thread))
            .is_ok()
    }

    /// The whole life of a worker's own thread.
    fn live(this: &Arc<Self>, id: usize) {
        // Children first: `prepare` may be slow, and they would inherit a pin.
        Self::start_children(this, id);
        if let Some(recipe) = this.config.staffing.recipe() {
            (recipe.prepare)(id);
        }
        this.config.guard.check();
        Worker::new(this, id).serve();
    }

    pub(super) fn missing(&self) -> usize {
        self.threads.missing.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_dismissed(&self) -> bool {
        // Relaxed: a worker that misses it parks, and the parker then orders it.
        self.dismissed.load(Relaxed)
    }

    /// Tells the workers to end. No job is open.
    pub(super) fn dismiss(&self) {
        self.dismissed.store(true, Relaxed);
        self.parkers[1..].iter().for_each(Parker::unpark);
    }

    /// Waits for the dismissed workers that are the team's own. One thread at a time calls it.
    pub(super) fn join(&self) {
        // A worker lists its children before it ends, so the list is empty only when all have.
        let next = || lock(&self.threads.running).pop();
        std::iter::from_fn(next).for_each(Thread::join);
    }
}

/// `format!("{name}-{id}")`, whose code a forked child would take several page faults to reach.
fn numbered(name: &str, id: usize) -> String {
    let digit = |place| char::from(b'0' + (id / 10_usize.pow(place) % 10) as u8);
    let digits = (0..=id.ilog10()).rev().map(digit);
    let mut numbered = String::with_capacity(name.len() + 8);
    numbered.extend(name.chars().chain(['-']).chain(digits));
    numbered
}
