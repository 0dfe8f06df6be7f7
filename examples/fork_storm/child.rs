//! What a forked child must get through.

use std::fmt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use forkpool::invoke::Invoker;
use forkpool::Pool;

use crate::activity::Landing;
use crate::form::Form;
use crate::random::Random;
use crate::traffic::{self, OWNED, OWNED_WIDTH};
use crate::{checks, sys};

const GENERATIONS: usize = 3;

/// What the forking thread owns, and so its child may use up.
pub struct Estate {
    pub pool: Option<Pool>,
    pub invoker: Invoker,
}

/// The state of one fork, in memory that the parent shares with its descendants.
#[derive(Default)]
pub struct Record {
    /// Seeds the child's choices.
    pub fork: AtomicU64,
    pub landing: AtomicU32,
    pub descendants: AtomicU32,
    /// The child's, the grandchild's and so on; zero where there is none.
    pub pids: [AtomicU32; GENERATIONS],
    /// One more than the youngest one's place in `STEPS`.
    pub step: AtomicU32,
}

impl fmt::Display for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fork, landing) = (self.fork.load(SeqCst), Landing(self.landing.load(SeqCst)));
        match (self.step.load(SeqCst) as usize).checked_sub(1) {
            None => write!(formatter, "fork {fork}, whose child has taken no step"),
            Some(step) => write!(
                formatter,
                "fork {fork} landed during {landing}; pids {:?}; last step: {}",
                self.pids, STEPS[step].0
            ),
        }
    }
}

struct Child<'a> {
    record: &'a Record,
    estate: &'a mut Estate,
    random: Random,
    generation: usize,
    global_width: usize,
}

/// A name, that one child in this many takes the step, and the step.
type Step = (&'static str, usize, fn(&mut Child<'_>));

const STEPS: &[Step] = &[
    ("read the thread count", 1, |child| {
        child.global_width = forkpool::thread_count();
        assert!(traffic::global_widths().contains(&child.global_width));
    }),
    ("race to rebuild", 32, |child| {
        let form = Form::any(&mut child.random);
        let run = || checks::each_index_runs_once(forkpool::global(), form, 100, |_| ());
        sys::on_two_threads(&run);
    }),
    ("use the global pool", 1, |child| {
        child.at_full_width(forkpool::global(), child.global_width);
    }),
    ("use an inherited pool", 1, |child| {
        child.at_full_width(
            traffic::newest_pool().as_deref().unwrap_or(&OWNED),
            OWNED_WIDTH,
        );
    }),
    #[cfg(storm_with_rayon)]
    ("use rayon's pools", 1, |child| {
        crate::rayon_mode::use_pools(&mut child.random);
    }),
    ("pass on a panic", 32, |child| {
        let (form, culprit) = (Form::any(&mut child.random), child.random.pick(0..=7));
        checks::panic_reaches_caller(forkpool::global(), form, culprit, checks::unwind);
    }),
    ("drop an inherited pool", 8, |child| {
        child.estate.pool = None
    }),
    ("use an inherited invoker", 256, |child| {
        checks::own_worker_answers(&mut child.estate.invoker, 21);
        child.estate.invoker.kill();
    }),
    ("fork again", 32, fork_again),
    ("fork inside a task", 32, fork_inside_a_task),
    ("resize to the default", 64, |child| {
        forkpool::set_thread_count(0).unwrap();
        child.at_full_width(forkpool::global(), forkpool::thread_count());
    }),
    ("shut down", 32, |_| {
        forkpool::shutdown();
        OWNED.shutdown();
        traffic::newest_pool().inspect(|pool| pool.shutdown());
        let named = |name: &str| name.starts_with("forkpool") || name.starts_with("owned");
        let threads = sys::describe_threads(std::process::id());
        assert!(!threads.iter().any(|line| named(line)), "{threads:#?}");
    }),
];

/// The whole life of a child of the storm's own process.
pub fn live(record: &Record, estate: &mut Estate) {
    record.landing.store(Landing::now().0, SeqCst);
    traffic::disown();
    take_steps(&mut Child {
        record,
        estate,
        random: Random::new(record.fork.load(SeqCst)),
        generation: 0,
        global_width: 0,
    });
}

fn take_steps(child: &mut Child<'_>) {
    for (number, &(_, rarity, step)) in (1..).zip(STEPS) {
        if child.random.one_in(rarity) {
            child.record.step.store(number, SeqCst);
            step(child);
        }
    }
}

impl Child<'_> {
    fn at_full_width(&mut self, pool: &Pool, width: usize) {
        checks::all_threads_meet(pool, Form::any(&mut self.random), width);
        checks::each_index_runs_once(pool, Form::any(&mut self.random), 256, |_| ());
    }
}

fn fork_again(child: &mut Child<'_>) {
    let record = child.record;
    let Some(pid) = record.pids.get(child.generation + 1) else {
        return;
    };
    record.descendants.fetch_add(1, SeqCst);
    let ending = sys::fork_and_wait(pid, || {
        child.generation += 1;
        take_steps(child);
    });
    assert!(ending.success(), "a descendant ended with {ending}");
}

/// The child of a task runs its own work inline, and exits without leaving the task.
fn fork_inside_a_task(child: &mut Child<'_>) {
    let record = child.record;
    let Some(pid) = record.pids.get(child.generation + 1) else {
        return;
    };
    record.descendants.fetch_add(1, SeqCst);
    let [outer, inner] = [(); 2].map(|()| Form::any(&mut child.random));
    let (pool, forker) = (forkpool::global(), child.random.pick(0..=15));
    let run_inline = || {
        let own = sys::thread_id();
        checks::each_index_runs_once(pool, inner, 64, |_| assert_eq!(sys::thread_id(), own));
    };
    checks::each_index_runs_once(pool, outer, 16, |index| {
        if index == forker {
            let ending = sys::fork_and_wait(pid, run_inline);
            assert!(ending.success(), "a task's child ended with {ending}");
        }
    });
}
