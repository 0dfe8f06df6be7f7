//! The parent's threads that fork, and the count of what came of it.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::activity::{self, Activity, Landing};
use crate::child::{self, Estate, Record};
use crate::form::Form;
use crate::watchdog::Watchdog;
use crate::{checks, sys, traffic};

#[derive(Default)]
pub struct Tally {
    wanted: u64,
    begun: AtomicU64,
    passed: AtomicU64,
    descendants: AtomicU64,
    landings: [AtomicU64; activity::COUNT],
}

impl Tally {
    pub fn new(wanted: u64) -> Self {
        Self {
            wanted,
            ..Self::default()
        }
    }

    pub fn passed(&self) -> u64 {
        self.passed.load(SeqCst)
    }

    pub fn descendants(&self) -> u64 {
        self.descendants.load(SeqCst)
    }

    pub fn landed_in(&self, activity: Activity) -> u64 {
        self.landings[activity as usize].load(SeqCst)
    }

    fn add(&self, record: &Record) {
        for activity in Landing(record.landing.load(SeqCst)).activities() {
            self.landings[activity as usize].fetch_add(1, SeqCst);
        }
        let descendants = record.descendants.swap(0, SeqCst);
        self.descendants.fetch_add(descendants.into(), SeqCst);
        self.passed.fetch_add(1, SeqCst);
    }
}

pub fn start(watchdog: &mut Watchdog, tally: &'static Tally) {
    let record: &Record = sys::shared_with_children();
    let pool = traffic::new_pool();
    checks::all_threads_meet(&pool, Form::Loop, traffic::OWNED_WIDTH);
    let mut invoker = checks::patient_invoker();
    checks::own_worker_answers(&mut invoker, 0);
    let mut estate = Estate {
        pool: Some(pool),
        invoker,
    };

    watchdog.repeat_forking(record, move |random| {
        let fork = tally.begun.fetch_add(1, SeqCst) + 1;
        if fork > tally.wanted {
            return random.nap(10_000);
        }
        record.fork.store(fork, SeqCst);
        record.step.store(0, SeqCst);
        let ending = sys::fork_and_wait(&record.pids[0], || child::live(record, &mut estate));
        if !ending.success() {
            sys::fail(&format!("a child ended with {ending}: {record}"));
        }
        // No child has killed this thread's worker, or talked to it.
        if fork % 256 == 0 || fork == tally.wanted {
            checks::own_worker_answers(&mut estate.invoker, fork);
        }
        tally.add(record);
    });
}
