//! The pools of the `rayon-core` package: what lasts across a fork, and how threads are started.
//! None of this is forkpool's public interface.
#![allow(missing_docs, missing_debug_implementations)]

use std::ffi::CStr;
use std::io;
use std::sync::{Arc, OnceLock};

pub use once_cell::race::OnceBox;

pub use crate::runtime::rayon::{join, Reach, Scope, Settings, Workers};
pub use crate::runtime::tasks::Order;

use crate::fork::{ForkLocal, Generation};
use crate::pool::{capped_as_child, default_count, stack_size_here, Creator};
use crate::runtime::context::Context;
use crate::sync::{lock, Mutex};
use crate::sys;
use crate::sys::cpus::CpuSet;
use crate::sys::thread;

/// One less than forkpool's limit, since a team also counts its caller.
pub const MAX_THREADS: usize = crate::MAX_THREADS - 1;

/// Reads a variable without std's lock, which a forked child may have inherited held.
pub fn environment_variable(name: &CStr) -> Option<Vec<u8>> {
    sys::env::get(name)
}

/// One of a pool's threads, which is yet to be started.
pub struct Worker {
    workers: Arc<Workers>,
    index: usize,
    name: Option<String>,
    stack_size: Option<usize>,
    options: thread::Options,
}

impl Worker {
    pub fn index(&self) -> usize {
        self.index
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The size that the pool's builder was given.
    pub fn stack_size(&self) -> Option<usize> {
        self.stack_size
    }

    /// Works on the calling thread, until the pool is dropped and has no jobs left.
    pub fn run(self) {
        self.workers.run_thread(self.index);
    }

    /// Works on a new thread.
    pub fn spawn(self) -> io::Result<()> {
        let Self {
            workers,
            index,
            name,
            options,
            ..
        } = self;
        let body = Box::new(move || workers.run_thread(index));
        thread::spawn_worker(name.as_deref(), &options, body).map(drop)
    }
}

/// A team, which is told to end when this is dropped.
struct Open(Arc<Workers>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// What a pool's threads are started from, in any process.
struct Blueprint {
    settings: Arc<Settings>,
    creator: Creator,
    signal_mask: thread::SignalMask,
}

impl Blueprint {
    fn cpus(&self) -> CpuSet {
        match self.settings.is_global {
            true => CpuSet::of_process(),
            false => self.creator.cpus(),
        }
    }

    /// The count for a new pool. One that a child asks for itself is not capped.
    fn count(&self) -> usize {
        let count = match (self.settings.threads, self.settings.default_threads) {
            (0, 0) => capped_as_child(default_count(&self.cpus(), None)),
            (0, count) => capped_as_child(count),
            (count, _) => count,
        };
        count.min(MAX_THREADS)
    }

    fn thread_options(&self) -> thread::Options {
        thread::Options {
            stack_size: stack_size_here(self.settings.stack_size),
            cpus: self.cpus(),
            signal_mask: self.signal_mask,
            is_joined: false,
        }
    }

    fn team(&self, count: usize, has_resident: bool, options: &thread::Options) -> Open {
        let (settings, cores) = (self.settings.clone(), options.cpus.simultaneous());
        Open(Arc::new(Workers::new(settings, count, cores, has_resident)))
    }

    /// Starts a team. If a thread is refused, the others end.
    fn start(
        &self,
        count: usize,
        has_resident: bool,
        name: &mut dyn FnMut(usize) -> Option<String>,
        spawn: &mut dyn FnMut(Worker) -> io::Result<()>,
    ) -> io::Result<Open> {
        let options = self.thread_options();
        let team = self.team(count, has_resident, &options);
        for index in usize::from(has_resident)..count {
            spawn(Worker {
                workers: team.0.clone(),
                index,
                name: name(index),
                stack_size: self.settings.stack_size,
                options: options.clone(),
            })?;
        }
        Ok(team)
    }

    /// Starts a team with a thread for each of `names`. There is no one to report a refusal to, so
    /// the threads come first, and wait for a team that has as many as the system gave.
    fn start_in_child(&self, names: &[Option<String>]) -> Open {
        let options = self.thread_options();
        let shared = Arc::new(Mutex::new(None::<Arc<Workers>>));
        let mut unpublished = lock(&shared);
        let start = |index: &usize| {
            let (shared, index) = (shared.clone(), *index);
            let body = Box::new(move || {
                let workers = lock(&shared).clone();
                workers.inspect(|workers| workers.run_thread(index));
            });
            thread::spawn_worker(names[index].as_deref(), &options, body).is_ok()
        };
        let team = match (0..names.len()).take_while(start).count() {
            0 => self.without_threads(),
            count => self.team(count, false, &options),
        };
        *unpublished = Some(team.0.clone());
        team
    }

    fn without_threads(&self) -> Open {
        Open(Arc::new(Workers::without_threads(self.settings.clone())))
    }
}

/// A pool, whose threads each forked child starts anew.
pub struct Pool {
    blueprint: Blueprint,
    /// One for each thread that was asked for, before any cap for children.
    names: Vec<Option<String>>,
    /// The team of the process that built the pool. In any other, its calls run inline.
    original: Arc<Workers>,
    /// A new lock in each process, so that racing threads start one team between them.
    current: ForkLocal<OnceLock<Open>>,
}

/// Whether this is a child of a raw `clone`, or of a fork inside a task. The first may not start
/// threads, and in the second they would be given stacks that the task still borrows from.
fn must_run_inline() -> bool {
    !sys::HAS_THREADS || Generation::current().is_raw() || Context::current().has_forked()
}

impl Pool {
    /// Builds a pool, whose threads `spawn` starts in the order of their indices.
    pub fn start(
        settings: Settings,
        name: &mut dyn FnMut(usize) -> Option<String>,
        spawn: &mut dyn FnMut(Worker) -> io::Result<()>,
    ) -> io::Result<Self> {
        let has_resident = settings.use_current_thread;
        let blueprint = Blueprint {
            settings: Arc::new(settings),
            creator: Creator::this_thread(),
            signal_mask: thread::SignalMask::of_this_thread(),
        };
        let count = blueprint.count();
        let mut names = vec![None; count];
        let mut name = |index: usize| {
            names[index] = name(index);
            names[index].clone()
        };
        let team = match must_run_inline() {
            true => blueprint.without_threads(),
            false => blueprint.start(count, has_resident, &mut name, spawn)?,
        };
        let original = team.0.clone();
        if has_resident {
            original.clone().adopt_this_thread();
        }
        let current = ForkLocal::new();
        current.get_or_init(|| OnceLock::from(team));
        Ok(Self {
            blueprint,
            names,
            original,
            current,
        })
    }

    /// The pool's threads in this process.
    #[inline]
    pub fn workers(&self) -> &Workers {
        match self.current.get().and_then(OnceLock::get) {
            Some(team) => &team.0,
            None => self.start_in_child(),
        }
    }

    #[cold]
    fn start_in_child(&self) -> &Workers {
        if must_run_inline() {
            return &self.original;
        }
        let start =
            || (self.blueprint).start_in_child(&self.names[..capped_as_child(self.names.len())]);
        &self.current.get_or_init(OnceLock::new).get_or_init(start).0
    }
}
