//! Runs a program through rayon's public interface. A node's value is a hash of its children's.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;
use rayon::{BroadcastContext, ThreadPool, Yield};

use crate::order::run_in_order;
use crate::pools::{become_caller, require, require_outside, RunningPool};
use crate::program::{Loop, Node, Op, PoolId, Program, Queue, Wait, GLOBAL};
use crate::scope::AnyScope;

/// Describes the program's result. It can be called once in a process, as it builds the global pool.
pub fn interpret(program: &'static Program) -> String {
    become_caller();
    let start = |(id, &settings)| RunningPool::start(id, settings);
    let pools = Vec::from_iter(program.pools.iter().enumerate().map(start)).leak();
    let value = Context {
        pools,
        pool: None,
        scope: None,
    }
    .run(&program.root);
    let leaves = Vec::from_iter(pools.iter().filter_map(RunningPool::gather));
    format!("value {value:016x}, gathered {leaves:?}")
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Where a node is running.
#[derive(Clone, Copy)]
struct Context<'a> {
    pools: &'static [RunningPool],
    /// The pool that this thread should belong to.
    pool: Option<PoolId>,
    scope: Option<OpenScope<'a>>,
}

#[derive(Clone, Copy)]
struct OpenScope<'a> {
    scope: AnyScope<'a>,
    pool: Option<PoolId>,
    /// The sum of its tasks' values, which does not depend on their order.
    sum: &'static AtomicU64,
}

impl<'a> Context<'a> {
    fn run(self, node: &'static Node) -> u64 {
        let children = &node.children[..];
        match node.op {
            Op::Work(rounds) => self.leaf(rounds.into(), || {
                (0..rounds).for_each(|round| _ = black_box(round))
            }),
            Op::Sleep { micros } => {
                self.leaf(micros, || thread::sleep(Duration::from_micros(micros)))
            }
            Op::Sequence => self.run_all(children),
            Op::HoldIndex => self.pools[self.pool.unwrap()].hold_index(|| self.run_all(children)),
            Op::Callers => self.callers(children),
            Op::Install { pool } => {
                let inside = self.of_job_in(Some(pool));
                self.handle(Some(pool))
                    .unwrap()
                    .install(|| inside.run_all(children))
            }
            Op::Join => {
                let inside = self.of_part();
                hash(rayon::join(
                    || inside.run(&children[0]),
                    || inside.run(&children[1]),
                ))
            }
            Op::JoinWithPanic { panic_first } => {
                self.of_part().join_with_panic(panic_first, &children[0])
            }
            Op::Loop(kind) => self.of_part().run_loop(kind, children),
            Op::Scope {
                pool,
                fifo,
                in_place,
            } => self.open_scope(pool, fifo, in_place, children),
            Op::Task => {
                let (open, enter) = self.enclosing_scope();
                let sum = open.sum;
                open.scope
                    .spawn(move |scope| _ = sum.fetch_add(enter(scope).run_all(children), SeqCst));
                0
            }
            Op::BroadcastTask => {
                let (open, enter) = self.enclosing_scope();
                let sum = open.sum;
                open.scope.spawn_broadcast(move |scope, index| {
                    sum.fetch_add(hash((index, enter(scope).run_all(children))), SeqCst);
                });
                0
            }
            Op::Await { queue, wait } => {
                let answer = self.queue_job(queue, &children[0]);
                hash((self.run_all(&children[1..]), wait_for(answer, wait)))
            }
            Op::Broadcast { pool } => self.broadcast(pool, children),
            Op::Order { fifo } => hash(run_in_order(fifo, children)),
            Op::Step(_) => unreachable!("steps are only under an Order"),
        }
    }

    fn run_all(self, nodes: &'static [Node]) -> u64 {
        hash(Vec::from_iter(nodes.iter().map(|node| self.run(node))))
    }

    fn handle(self, pool: Option<PoolId>) -> Option<&'static ThreadPool> {
        self.pools[pool?].handle.as_ref()
    }

    /// The context of a job that is given to `pool`, or to a free function.
    fn of_job_in(self, pool: Option<PoolId>) -> Context<'static> {
        Context {
            pools: self.pools,
            pool: pool.or(self.pool).or(Some(GLOBAL)),
            scope: None,
        }
    }

    /// The context of a part of a join or a loop.
    fn of_part(self) -> Self {
        Self {
            pool: self.pool.or(Some(GLOBAL)),
            ..self
        }
    }

    /// Also returns a function that makes the context of one of the scope's tasks.
    fn enclosing_scope(
        self,
    ) -> (
        OpenScope<'a>,
        impl Fn(AnyScope<'_>) -> Context<'_> + 'static,
    ) {
        let open = self
            .scope
            .expect("the generator spawns only where a scope is open");
        (open, task_context(self.pools, open.pool, open.sum))
    }

    fn leaf(self, value: u64, body: impl FnOnce()) -> u64 {
        match self.pool {
            Some(pool) => self.pools[pool].run_leaf(body),
            None => {
                require_outside();
                body();
            }
        }
        hash(value)
    }

    fn callers(self, calls: &'static [Node]) -> u64 {
        let outside = Context {
            pools: self.pools,
            pool: None,
            scope: None,
        };
        let start = |call| {
            thread::spawn(move || {
                become_caller();
                outside.run(call)
            })
        };
        let callers = Vec::from_iter(calls.iter().map(start));
        hash(Vec::from_iter(
            callers.into_iter().map(|caller| caller.join().unwrap()),
        ))
    }

    fn join_with_panic(self, panic_first: bool, other: &'static Node) -> u64 {
        struct Planned;
        let mut value = 0;
        let panic = || resume_unwind(Box::new(Planned));
        let run_other = || value = self.run(other);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            if panic_first {
                rayon::join(panic, run_other)
            } else {
                rayon::join(run_other, panic)
            }
        }));
        require(
            outcome.is_err_and(|payload| payload.is::<Planned>()),
            "a join did not pass on its panic",
        );
        hash(value)
    }

    fn run_loop(self, kind: Loop, items: &'static [Node]) -> u64 {
        let run = |item| self.run(item);
        match kind {
            Loop::Collect => hash(items.par_iter().map(run).collect::<Vec<_>>()),
            Loop::CollectSingleItems => hash(
                items
                    .par_iter()
                    .with_max_len(1)
                    .map(run)
                    .collect::<Vec<_>>(),
            ),
            Loop::Sum => items.par_iter().map(run).reduce(|| 0, u64::wrapping_add),
            Loop::Bridge => items
                .iter()
                .par_bridge()
                .map(run)
                .reduce(|| 0, u64::wrapping_add),
        }
    }

    fn open_scope(
        self,
        pool: Option<PoolId>,
        fifo: bool,
        in_place: bool,
        body: &'static [Node],
    ) -> u64 {
        let (pools, inside) = (self.pools, self.of_job_in(pool).pool);
        let body_pool = if in_place { self.pool } else { inside };
        let sum = &*Box::leak(Box::new(AtomicU64::new(0)));
        let value = AnyScope::open(self.handle(pool), fifo, in_place, |scope| {
            let scope = Some(OpenScope {
                scope,
                pool: inside,
                sum,
            });
            Context {
                pools,
                pool: body_pool,
                scope,
            }
            .run_all(body)
        });
        hash((value, sum.load(SeqCst)))
    }

    fn queue_job(self, queue: Queue, node: &'static Node) -> Receiver<u64> {
        let (sender, answer) = mpsc::channel();
        let job = move |context: Context<'_>| sender.send(context.run(node)).unwrap();
        match queue {
            Queue::EnclosingScope => {
                let (open, enter) = self.enclosing_scope();
                open.scope.spawn(move |scope| job(enter(scope)));
            }
            Queue::Spawn { pool, fifo } => {
                let inside = self.of_job_in(pool);
                let job = move || job(inside);
                match (self.handle(pool), fifo) {
                    (None, false) => rayon::spawn(job),
                    (None, true) => rayon::spawn_fifo(job),
                    (Some(pool), false) => pool.spawn(job),
                    (Some(pool), true) => pool.spawn_fifo(job),
                }
            }
        }
        answer
    }

    fn broadcast(self, pool: Option<PoolId>, body: &'static [Node]) -> u64 {
        let inside = self.of_job_in(pool);
        let job = |at: BroadcastContext<'_>| {
            (
                at.index(),
                at.num_threads(),
                rayon::current_thread_index(),
                inside.run_all(body),
            )
        };
        hash(match self.handle(pool) {
            Some(pool) => pool.broadcast(job),
            None => rayon::broadcast(job),
        })
    }
}

fn task_context(
    pools: &'static [RunningPool],
    pool: Option<PoolId>,
    sum: &'static AtomicU64,
) -> impl Fn(AnyScope<'_>) -> Context<'_> {
    move |scope| Context {
        pools,
        pool,
        scope: Some(OpenScope { scope, pool, sum }),
    }
}

fn wait_for(answer: Receiver<u64>, wait: Wait) -> u64 {
    let take_job = match wait {
        Wait::Block => return answer.recv().unwrap(),
        Wait::YieldNow => rayon::yield_now,
        Wait::YieldLocal => rayon::yield_local,
    };
    loop {
        if let Ok(value) = answer.try_recv() {
            return value;
        }
        let outcome = take_job();
        require(
            outcome.is_some(),
            "a task was outside its pool when it yielded",
        );
        if outcome == Some(Yield::Idle) {
            thread::sleep(Duration::from_micros(50));
        }
    }
}
