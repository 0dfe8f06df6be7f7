//! A running program's pools, and the checks of what a task can see of its thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::Mutex;
use std::thread::{self, ThreadId};

use rayon::{BroadcastContext, ThreadPool, ThreadPoolBuilder};

use crate::program::{Pool, PoolId, PoolKind, GLOBAL};

thread_local! {
    static IS_CALLER: Cell<bool> = const { Cell::new(false) };
    static SET_UP_FOR: Cell<Option<PoolId>> = const { Cell::new(None) };
    static LEAVES: Cell<u64> = const { Cell::new(0) };
}

/// Marks this thread as one that is outside every pool.
pub fn become_caller() {
    IS_CALLER.set(true);
}

/// Ends the program at once if a promise of rayon's is broken. A panic could be caught.
pub fn require(holds: bool, otherwise: &str) {
    if !holds {
        println!("{otherwise}");
        std::process::exit(1);
    }
}

/// Checks that this thread is a caller's.
pub fn require_outside() {
    require(IS_CALLER.get(), "a caller's code ran on another thread");
    require(
        rayon::current_thread_index().is_none(),
        "a caller has an index",
    );
}

pub struct RunningPool {
    id: PoolId,
    settings: Pool,
    /// The global pool has none.
    pub handle: Option<ThreadPool>,
    running_leaves: AtomicUsize,
    /// For each index, the thread that is using it, once for each use.
    holders: Vec<Mutex<Vec<ThreadId>>>,
}

impl RunningPool {
    pub fn start(id: PoolId, settings: Pool) -> Self {
        let mut builder = ThreadPoolBuilder::new().num_threads(settings.threads);
        if settings.kind == PoolKind::SetUpByHandler {
            builder = builder.start_handler(move |_| SET_UP_FOR.set(Some(id)));
        }
        let handle = if id == GLOBAL {
            builder.build_global().unwrap();
            None
        } else {
            Some(builder.build().unwrap())
        };
        let holders = Vec::from_iter((0..settings.threads).map(|_| Mutex::default()));
        let pool = Self {
            id,
            settings,
            handle,
            running_leaves: AtomicUsize::new(0),
            holders,
        };
        if settings.kind == PoolKind::SetUpByBroadcast {
            pool.broadcast_from_outside(|_| SET_UP_FOR.set(Some(id)));
        }
        pool
    }

    /// Runs a leaf, which must be on one of this pool's threads.
    pub fn run_leaf(&self, leaf: impl FnOnce()) {
        let Pool { threads, kind, .. } = self.settings;
        require(!IS_CALLER.get(), "a task saw a caller's thread-local");
        require(
            rayon::current_num_threads() == threads,
            "a task saw the wrong thread count",
        );
        let is_set_up = matches!(kind, PoolKind::SetUpByBroadcast | PoolKind::SetUpByHandler);
        require(
            SET_UP_FOR.get() == is_set_up.then_some(self.id),
            "a task's thread was not set up for its pool",
        );
        let others = self.running_leaves.fetch_add(1, SeqCst);
        require(
            others < threads,
            "more tasks ran at once than the pool has threads",
        );
        leaf();
        LEAVES.set(LEAVES.get() + 1);
        self.running_leaves.fetch_sub(1, SeqCst);
    }

    /// Runs `body`, during which this thread's index must be no other thread's.
    pub fn hold_index<R>(&self, body: impl FnOnce() -> R) -> R {
        let (index, this) = (rayon::current_thread_index(), thread::current().id());
        let holders = index.and_then(|index| self.holders.get(index));
        require(holders.is_some(), "a task had no index below the count");
        let holders = || holders.unwrap().lock().unwrap();
        holders().push(this);
        require(
            holders().iter().all(|&holder| holder == this),
            "two threads held one index",
        );
        let result = body();
        require(
            rayon::current_thread_index() == index,
            "a task's index changed",
        );
        holders().pop();
        result
    }

    /// The leaves that its threads have counted, if the program asks for that.
    pub fn gather(&self) -> Option<u64> {
        let counts = || self.broadcast_from_outside(|_| LEAVES.get());
        self.settings.gathers.then(|| counts().into_iter().sum())
    }

    fn broadcast_from_outside<R: Send>(
        &self,
        job: impl Fn(BroadcastContext<'_>) -> R + Sync,
    ) -> Vec<R> {
        match &self.handle {
            Some(pool) => pool.broadcast(job),
            None => rayon::broadcast(job),
        }
    }
}
