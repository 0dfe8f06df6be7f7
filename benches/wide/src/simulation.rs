//! A machine in virtual time. Each thread is a coroutine with a clock, and the earliest one runs.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use corosensei::{Coroutine, CoroutineResult, Yielder};
use forkpool::__instrumented::{install, Access, Machine};

use crate::cache::{Cache, LineCount};
use crate::times::{HIT, LIMIT, MISS, PAUSE, SPAWN_CALL, WAKE_CALL, WAKE_LATENCY, YIELD};

/// The clock of a thread that has ended, or that sleeps with no timeout.
const NEVER: u64 = u64::MAX;

#[derive(Default)]
struct Thread {
    /// For a thread that is not running, when it goes on.
    clock: u64,
    coroutine: Option<Coroutine<(), (), ()>>,
    yielder: Option<*const Yielder<(), ()>>,
    /// The address at which it sleeps.
    waits_at: Option<usize>,
    has_ended: bool,
    has_worked: bool,
    wake_depth: usize,
}

/// What one thread has done since the counts were reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadCounts {
    pub lines: LineCount,
    pub has_worked: bool,
    /// 0 if no thread has woken it; otherwise one more than its waker's.
    pub wake_depth: usize,
    pub is_awake: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts {
    /// In the order in which the threads were started.
    pub threads: Vec<ThreadCounts>,
    pub most_writers: usize,
}

#[derive(Default)]
struct State {
    threads: Vec<Thread>,
    current: usize,
    /// The other threads by their clocks. An entry that no longer matches its clock is passed over.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    cache: Cache,
}

impl State {
    fn running(&mut self) -> &mut Thread {
        &mut self.threads[self.current]
    }

    /// Whether the running thread is more than `margin` ahead of some other.
    fn is_ahead(&self, margin: u64) -> bool {
        let clock = self.threads[self.current].clock;
        (self.queue.peek()).is_some_and(|&Reverse((earliest, _))| clock > earliest + margin)
    }

    fn schedule(&mut self, thread: usize, time: u64) {
        self.threads[thread].clock = time;
        if time != NEVER {
            self.queue.push(Reverse((time, thread)));
        }
    }

    /// Makes the earliest thread the running one.
    fn take_earliest(&mut self) -> Option<Coroutine<(), (), ()>> {
        loop {
            let Reverse((time, thread)) = self.queue.pop()?;
            if self.threads[thread].clock == time {
                assert!(time < LIMIT, "the simulated threads never finish");
                self.current = thread;
                return self.running().coroutine.take();
            }
        }
    }
}

pub struct Simulation {
    cores: usize,
    state: RefCell<State>,
}

impl Simulation {
    /// Runs `main` as the first thread of a new machine, and then its other threads to their ends.
    pub fn run<R: Send + 'static>(
        cores: usize,
        main: impl FnOnce() -> R + Send + 'static,
    ) -> std::thread::Result<R> {
        let simulate = move || {
            let state = RefCell::default();
            let this: &'static Self = Box::leak(Box::new(Self { cores, state }));
            install(this);
            CURRENT.set(Some(this));
            let (sender, result) = std::sync::mpsc::channel();
            this.start(0, Box::new(move || _ = sender.send(main())));
            this.run_threads();
            result.recv().expect("the first thread has ended")
        };
        std::thread::spawn(simulate).join()
    }

    /// The simulation in which this thread runs.
    pub fn current() -> &'static Self {
        CURRENT.get().expect("this thread is simulated")
    }

    fn run_threads(&self) {
        let take_earliest = || self.state.borrow_mut().take_earliest();
        while let Some(mut coroutine) = take_earliest() {
            let result = coroutine.resume(());
            let state = &mut *self.state.borrow_mut();
            state.running().has_ended = result == CoroutineResult::Return(());
            let thread = state.running();
            let time = if thread.has_ended {
                NEVER
            } else {
                thread.clock
            };
            thread.coroutine = (!thread.has_ended).then_some(coroutine);
            state.schedule(state.current, time);
        }
        let threads = &self.state.borrow().threads;
        let all_ended = threads.iter().all(|thread| thread.has_ended);
        assert!(all_ended, "a simulated thread sleeps for ever");
    }

    fn start(&self, time: u64, body: Box<dyn FnOnce()>) -> usize {
        let coroutine = Coroutine::new(|yielder, ()| {
            Self::current().state.borrow_mut().running().yielder = Some(yielder);
            body();
        });
        let state = &mut *self.state.borrow_mut();
        let thread = state.threads.len();
        state.threads.push(Thread {
            coroutine: Some(coroutine),
            ..Thread::default()
        });
        state.schedule(thread, time);
        thread
    }

    /// Returns when this thread's clock is the earliest.
    fn suspend(&self) {
        let yielder = self.state.borrow_mut().running().yielder;
        // SAFETY: it is the running coroutine's own, and lives as long as that does.
        unsafe { &*yielder.expect("the thread has started") }.suspend(());
    }

    /// Lets the others run if this thread is more than `margin` ahead of any.
    fn catch_up(&self, margin: u64) {
        if self.state.borrow().is_ahead(margin) {
            self.suspend();
        }
    }

    fn advance(&self, nanos: u64) {
        let state = &mut *self.state.borrow_mut();
        state.running().clock += nanos;
        assert!(state.running().clock < LIMIT, "a thread never finishes");
    }

    /// Spends `nanos` on an item or a task, which counts as taking part.
    pub fn work(&self, nanos: u64) {
        self.state.borrow_mut().running().has_worked = true;
        self.advance(nanos);
    }

    /// Spends `nanos` outside the pool, and returns when every other thread has got that far.
    pub fn idle(&self, nanos: u64) {
        self.advance(nanos);
        self.catch_up(0);
    }

    pub fn counts(&self) -> Counts {
        let state = self.state.borrow();
        let counts = |(number, thread): (usize, &Thread)| ThreadCounts {
            lines: state.cache.count(number),
            has_worked: thread.has_worked,
            wake_depth: thread.wake_depth,
            is_awake: thread.waits_at.is_none(),
        };
        Counts {
            threads: state.threads.iter().enumerate().map(counts).collect(),
            most_writers: state.cache.most_writers(),
        }
    }

    pub fn reset_counts(&self) {
        let state = &mut *self.state.borrow_mut();
        state.cache.reset_counts();
        for thread in &mut state.threads {
            (thread.has_worked, thread.wake_depth) = (false, 0);
        }
    }
}

thread_local! {
    static CURRENT: std::cell::Cell<Option<&'static Simulation>> = const { std::cell::Cell::new(None) };
}

impl Machine for Simulation {
    fn cores(&self) -> usize {
        self.cores
    }

    fn current_thread(&self) -> usize {
        self.state.borrow().current
    }

    fn now(&self) -> u64 {
        self.state.borrow_mut().running().clock
    }

    fn access(&self, address: usize, access: Access) {
        // A thread may run ahead on its own cache for as long as a line takes to travel. That saves
        // most of the switches, and lets the stores to one line leave together, as they do in hardware.
        self.catch_up(MISS);
        let mut state = self.state.borrow_mut();
        let (thread, now) = (state.current, state.running().clock);
        let line = state.cache.line(address);
        if line.hit(thread, access) {
            state.running().clock += HIT;
            return;
        }
        state.running().clock = line.request(now, access);
        drop(state);
        self.catch_up(0);
        let mut state = self.state.borrow_mut();
        state.cache.line(address).arrive(thread, access);
    }

    fn pause(&self) {
        self.advance(PAUSE);
    }

    fn yield_now(&self) {
        self.advance(YIELD);
    }

    fn wait(&self, address: usize, timeout: Option<Duration>) {
        {
            let mut state = self.state.borrow_mut();
            let thread = state.running();
            let after = |timeout: Duration| thread.clock + timeout.as_nanos() as u64 + WAKE_LATENCY;
            (thread.clock, thread.waits_at) = (timeout.map_or(NEVER, after), Some(address));
        }
        self.suspend();
        self.state.borrow_mut().running().waits_at = None;
    }

    fn wake(&self, address: usize) {
        let state = &mut *self.state.borrow_mut();
        let waits_here = |thread: &Thread| thread.waits_at == Some(address);
        let Some(number) = state.threads.iter().position(waits_here) else {
            return;
        };
        let waker = state.running();
        let (arrival, depth) = (waker.clock + WAKE_LATENCY, waker.wake_depth + 1);
        waker.clock += WAKE_CALL;
        let sleeper = &mut state.threads[number];
        (sleeper.waits_at, sleeper.wake_depth) = (None, depth.max(sleeper.wake_depth));
        if arrival < sleeper.clock {
            state.schedule(number, arrival);
        }
    }

    fn spawn(&self, body: Box<dyn FnOnce()>) -> usize {
        self.advance(SPAWN_CALL);
        self.start(self.now() + WAKE_LATENCY, body)
    }

    fn join(&self, thread: usize) {
        while !self.state.borrow().threads[thread].has_ended {
            self.idle(WAKE_LATENCY);
        }
    }
}

#[cfg(test)]
mod tests;
