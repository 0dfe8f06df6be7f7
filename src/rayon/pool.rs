//! What a pool keeps across a fork, and how its threads are started.

use std::ffi::CStr;
use std::io;
use std::sync::{Arc, OnceLock, PoisonError};

use super::settings::RayonSettings;
use super::team::{RayonTeam, Spawner};
use super::thread::WorkerThread;
use crate::fork::{ForkLocal, Generation};
use crate::pool::{
    capped_as_child, chosen_count, default_count, spin_from_environment, stack_size_here, Creator,
};
use crate::runtime::context::has_forked;
use crate::sync::{lock, Condvar, Mutex};
use crate::sys::{self, cpus::CpuSet, thread};

/// One less than forkpool's limit, since workers are numbered from 1.
pub const MAX_THREADS: usize = crate::MAX_THREADS - 1;

/// The variable's value, if it is a number. This does without std's lock, which a forked child may have
/// inherited held.
pub fn environment_number(name: &CStr) -> Option<usize> {
    sys::env::number(name)
}

/// Where new threads get their team. Unless its count is fixed, that is built only when the system has
/// given all the threads that it will.
#[derive(Default)]
struct Gate {
    /// Locked by the builder until then.
    team: Mutex<Option<Arc<RayonTeam>>>,
    /// How many threads have come through.
    arrived: Mutex<usize>,
    has_arrived: Condvar,
}

/// One of a pool's threads, which is yet to be started.
pub struct ThreadStart {
    gate: Arc<Gate>,
    index: usize,
    name: Option<String>,
    stack_size: Option<usize>,
    options: thread::Options,
}

impl ThreadStart {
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
        let stack_size = self.stack_size.unwrap_or_else(thread::stack_size_of_std);
        self.run_with(stack_size);
    }

    fn run_with(self, stack_size: usize) {
        let Self { gate, index, .. } = self;
        let team = lock(&gate.team).clone();
        *lock(&gate.arrived) += 1;
        gate.has_arrived.notify_all();
        drop(gate);
        if let Some(team) = team {
            team.run_thread(index, stack_size);
        }
    }

    /// Works on a new thread.
    pub fn spawn(self) -> io::Result<()> {
        let (name, options) = (self.name.clone(), self.options.clone());
        let stack_size = options.stack_size;
        thread::spawn_worker(
            name.as_deref(),
            &options,
            Box::new(move || self.run_with(stack_size)),
        )
        .map(drop)
    }
}

/// A team, which is told to end when this is dropped.
struct OpenTeam(Arc<RayonTeam>);

impl Drop for OpenTeam {
    fn drop(&mut self) {
        self.0.close_handle();
    }
}

/// What a pool's threads are started from, in any process.
struct Blueprint {
    settings: Arc<RayonSettings>,
    creator: Creator,
    signal_mask: thread::SignalMask,
    spin: Option<u64>,
    stack_size: usize,
    /// One for each thread that was asked for, before any cap for children.
    names: Arc<[OnceLock<Option<String>>]>,
}

/// What becomes of a pool if the system refuses one of its threads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnRefusal {
    Fail,
    Shrink,
}

/// The processors that a pool's threads run on.
fn cpus(settings: &RayonSettings, creator: &Creator) -> CpuSet {
    if settings.is_global {
        CpuSet::of_process()
    } else {
        creator.cpus()
    }
}

/// The stack size for each of `count` threads. Our frames are not rayon's, so what fits on its stack gets
/// more room on ours, if the address space has that and as much again for the program.
fn choose_stack_size(requested: Option<usize>, count: usize) -> usize {
    let of_std = thread::stack_size_of_std();
    let with_more = |size: usize| size.saturating_add(size.min(of_std));
    let ample = requested.map_or_else(thread::default_stack_size, with_more);
    if thread::has_room_for(ample.saturating_mul(2 * count)) {
        ample
    } else {
        requested.unwrap_or(of_std)
    }
}

impl Blueprint {
    fn thread_options(&self) -> thread::Options {
        thread::Options {
            stack_size: stack_size_here(Some(self.stack_size)),
            cpus: cpus(&self.settings, &self.creator),
            signal_mask: self.signal_mask,
            is_joined: false,
        }
    }

    fn team(&self, count: usize, options: &thread::Options) -> OpenTeam {
        let (names, theirs) = (self.names.clone(), options.clone());
        let spawner: Spawner = Box::new(move |index, body| {
            let name = names[index].get().and_then(Option::as_deref);
            thread::spawn_worker(name, &theirs, body).map(drop)
        });
        let size = (count, options.cpus.simultaneous());
        OpenTeam(RayonTeam::new(
            self.settings.clone(),
            size,
            self.spin,
            (spawner, options.stack_size),
        ))
    }

    /// Starts a team with a thread for each of `indices`. Returns it with the gate, and any refusal.
    fn start(
        &self,
        indices: std::ops::Range<usize>,
        on_refusal: OnRefusal,
        name: &mut dyn FnMut(usize) -> Option<String>,
        spawn: &mut dyn FnMut(ThreadStart) -> io::Result<()>,
    ) -> (OpenTeam, Arc<Gate>, Option<io::Error>) {
        let (options, gate) = (self.thread_options(), Arc::new(Gate::default()));
        let publish = |count, mut closed: crate::sync::MutexGuard<'_, _>| {
            let team = self.team(count, &options);
            *closed = Some(team.0.clone());
            team
        };
        let mut closed = Some(lock(&gate.team));
        // A spawn handler may wait for its thread to start work.
        let fixed = closed.take_if(|_| on_refusal == OnRefusal::Fail);
        let fixed = fixed.map(|closed| publish(indices.end, closed));
        let refusal = indices.clone().find_map(|index| {
            let thread = ThreadStart {
                gate: gate.clone(),
                index,
                name: self.names[index].get_or_init(|| name(index)).clone(),
                stack_size: self.settings.stack_size,
                options: options.clone(),
            };
            Some((index, spawn(thread).err()?))
        });
        let count = refusal.as_ref().map_or(indices.end, |(index, _)| *index);
        let team = fixed.or_else(|| closed.take().map(|closed| publish(count, closed)));
        drop(closed);
        let team = team.expect("the gate is opened once");
        (team, gate, refusal.map(|(_, error)| error))
    }
}

/// A pool, whose threads each forked child starts anew.
pub struct RayonPool {
    blueprint: Blueprint,
    /// The team of the process that built the pool. In any other, its calls run inline.
    original: Arc<RayonTeam>,
    /// That team's gate, and how many threads are to come through it.
    gate: (Arc<Gate>, usize),
    /// A new lock in each process, so that racing threads start one team between them.
    current: ForkLocal<OnceLock<OpenTeam>>,
}

/// Whether this is a child of a raw `clone`, or of a fork inside a task. The first may not start
/// threads, and in the second they would be given stacks that the task still borrows from.
fn must_run_inline() -> bool {
    Generation::current().is_raw() || has_forked()
}

impl RayonPool {
    /// Builds a pool, whose threads `spawn` starts in the order of their indices.
    pub fn start(
        settings: RayonSettings,
        name: &mut dyn FnMut(usize) -> Option<String>,
        spawn: &mut dyn FnMut(ThreadStart) -> io::Result<()>,
    ) -> io::Result<Self> {
        let creator = Creator::this_thread();
        // A count that a child asks for itself is not capped.
        let count = match (settings.threads, settings.default_threads) {
            (0, 0) => capped_as_child(default_count(&cpus(&settings, &creator), None)),
            (0, count) => capped_as_child(count),
            (count, _) => count,
        };
        let count = count.min(MAX_THREADS);
        let is_chosen = settings.threads + settings.default_threads > 0 || chosen_count().is_some();
        let on_refusal = if is_chosen || settings.has_spawn_handler {
            OnRefusal::Fail
        } else {
            OnRefusal::Shrink
        };
        let first = usize::from(settings.use_current_thread);
        let blueprint = Blueprint {
            stack_size: choose_stack_size(settings.stack_size, count),
            settings: Arc::new(settings),
            creator,
            signal_mask: thread::SignalMask::of_this_thread(),
            spin: spin_from_environment(),
            names: (0..count).map(|_| OnceLock::new()).collect(),
        };
        if first == 1 {
            blueprint.names[0].get_or_init(|| name(0));
        }
        let (indices, on_refusal) = if must_run_inline() {
            (0..0, OnRefusal::Shrink)
        } else {
            (first..count, on_refusal)
        };
        let (team, gate, refusal) = blueprint.start(indices, on_refusal, name, spawn);
        let is_fatal = |error: &io::Error| {
            on_refusal == OnRefusal::Fail || error.kind() == io::ErrorKind::Unsupported
        };
        if let Some(error) = refusal.filter(is_fatal) {
            return Err(error);
        }
        // A child must not find a name half written, nor call the user's closure.
        for name in blueprint.names.iter() {
            name.get_or_init(|| None);
        }
        let original = team.0.clone();
        let started = if original.is_live() {
            original.count() - first
        } else {
            0
        };
        if first == 1 && original.is_live() {
            WorkerThread::settle_in(Box::leak(Box::new(original.clone())));
        }
        let current = ForkLocal::new();
        current.get_or_init(|| OnceLock::from(team));
        Ok(Self {
            blueprint,
            original,
            gate: (gate, started),
            current,
        })
    }

    /// Returns when all the threads that `start` asked for are running.
    pub fn wait_for_threads(&self) {
        let (gate, started) = &self.gate;
        let mut arrived = lock(&gate.arrived);
        while *arrived < *started {
            arrived = (gate.has_arrived.wait(arrived)).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// The pool's threads in this process.
    #[inline]
    pub fn team(&self) -> &RayonTeam {
        match self.current.get().and_then(OnceLock::get) {
            Some(team) => &team.0,
            None => self.start_in_child(),
        }
    }

    /// There is no one to report a refusal to, so the team has as many threads as the system gives.
    #[cold]
    fn start_in_child(&self) -> &RayonTeam {
        if must_run_inline() {
            return &self.original;
        }
        let start = || {
            let indices = 0..capped_as_child(self.blueprint.names.len());
            (self.blueprint)
                .start(
                    indices,
                    OnRefusal::Shrink,
                    &mut |_| None,
                    &mut ThreadStart::spawn,
                )
                .0
        };
        &self.current.get_or_init(OnceLock::new).get_or_init(start).0
    }
}
