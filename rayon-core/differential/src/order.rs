//! Runs the steps under an [`Op::Order`]. On one thread, rayon's order of jobs is fixed.

use std::sync::{Arc, Mutex};

use rayon::{ThreadPoolBuilder, Yield};

use crate::program::{Node, Op, Step};
use crate::scope::AnyScope;

/// Each step's path from the `Order`, as digits, in the order in which the steps ran.
type Log = Arc<Mutex<Vec<u64>>>;

pub fn run_in_order(fifo: bool, steps: &'static [Node]) -> Vec<u64> {
    let pool = ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let log = Log::default();
    AnyScope::open(Some(&pool), fifo, false, |scope| {
        run_steps(steps, 0, Some(scope), &log);
        // The end of a scope would run detached jobs too on rayon, and by design does not on our core.
        if !tasks_only(steps) {
            while rayon::yield_local() == Some(Yield::Executed) {}
        }
    });
    let order = log.lock().unwrap();
    order.clone()
}

fn tasks_only(steps: &[Node]) -> bool {
    steps
        .iter()
        .all(|step| matches!(step.op, Op::Step(Step::Task)) && tasks_only(&step.children))
}

fn run_steps(steps: &'static [Node], parent: u64, scope: Option<AnyScope<'_>>, log: &Log) {
    for (path, node) in (10 * parent + 1..).zip(steps) {
        let Op::Step(step) = node.op else {
            unreachable!("only steps are under an Order")
        };
        let log = log.clone();
        let job = move |scope: Option<AnyScope<'_>>| {
            log.lock().unwrap().push(path);
            run_steps(&node.children, path, scope, &log);
        };
        match step {
            Step::Task => scope.unwrap().spawn(move |scope| job(Some(scope))),
            Step::Spawn => rayon::spawn(move || job(None)),
            Step::SpawnFifo => rayon::spawn_fifo(move || job(None)),
            Step::Broadcast => drop(rayon::broadcast(|_| job(None))),
            Step::YieldNow => {
                rayon::yield_now();
                job(None);
            }
            Step::YieldLocal => {
                rayon::yield_local();
                job(None);
            }
        }
    }
}
